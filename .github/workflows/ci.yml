name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # a test builds the last release
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - name: Build, lint and test
        # The lab needs root, and git would refuse another user's checkout.
        run: |
          sudo git config --global --add safe.directory "$PWD"
          sudo env "PATH=$RUNNER_TEMP/bin:$PATH" .ci/run
