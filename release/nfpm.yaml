name: slipway
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: The Slipway project
license: Apache-2.0
homepage: https://github.com/slipway-k8s/slipway
description: Run Kubernetes on your own machines, over SSH
rpm: {buildhost: localhost}
contents:
  - {src: LICENSE, dst: /usr/share/doc/slipway/LICENSE, file_info: {mode: 0644}}
  - {src: dist/THIRD-PARTY-LICENSES.txt, dst: /usr/share/doc/slipway/THIRD-PARTY-LICENSES.txt, file_info: {mode: 0644}}
  - {src: "dist/slipway_linux-${ARCH}", dst: /usr/bin/slipway, expand: true, file_info: {mode: 0755}}
  - {src: dist/slipway.1.gz, dst: /usr/share/man/man1/slipway.1.gz, file_info: {mode: 0644}}
  - {src: dist/slipway.bash, dst: /usr/share/bash-completion/completions/slipway, file_info: {mode: 0644}}
  - {src: dist/slipway.fish, dst: /usr/share/fish/vendor_completions.d/slipway.fish, file_info: {mode: 0644}}
  - {src: dist/slipway.zsh, dst: /usr/share/zsh/vendor-completions/_slipway, packager: deb, file_info: {mode: 0644}}
  - {src: dist/slipway.zsh, dst: /usr/share/zsh/site-functions/_slipway, packager: rpm, file_info: {mode: 0644}}
