#!/bin/sh
# Brings up a cluster on three lab hosts, and leaves it running to be explored.
set -eu
if ! why=$(test/can-run-lab.sh); then
	echo "The demo cannot run here: $why" >&2
	exit 1
fi
# NetworkPolicy, ingress and metrics take minutes more to build.
export LAB_ADDONS="${LAB_ADDONS:-0}"
step() { printf '\n== %s\n' "$1"; }
kubectl() { bin/lab run kubectl --kubeconfig demo/kube_config_cluster.yml "$@"; }

step "Building Slipway and the lab"
make --no-print-directory build
# Files left by a demo whose lab is gone describe a cluster that is gone too.
bin/lab on 1 true 2>/dev/null || rm -rf demo
bin/lab up 3

step "slipway up"
mkdir -p demo
[ -e demo/cluster.yml ] || bin/lab config ecw w w >demo/cluster.yml
bin/lab run slipway up --config demo/cluster.yml

step "kubectl get nodes"
kubectl get nodes

step "A pod on h2, asked from a pod on h3"
kubectl apply -f test/demo.yaml
kubectl wait --for=condition=Ready --timeout=3m pod/hello pod/visitor
kubectl exec visitor -- timeout 60 sh -c 'until wget -q -T 2 -O - http://hello 2>/dev/null; do sleep 1; done'

cat <<'END'

The cluster is running. To explore it:
  bin/lab run kubectl --kubeconfig demo/kube_config_cluster.yml get pods -A -o wide
  bin/lab on 1 docker ps
  $EDITOR demo/cluster.yml; bin/lab run slipway plan --config demo/cluster.yml
To clean up:
  bin/lab down && rm -r demo
END
