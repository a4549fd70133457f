//go:build linux

package main

import (
	"fmt"
	"strings"
)

// commands create a host's containers with the names, labels, binds and flags that RKE 1.6 gives them.
func (r *rkeCluster) commands(h host) (commands []string) {
	tools, kubernetes := r.images["kubernetes_services_sidecar"], registryName+"/"+hyperkube
	service := func(name, options, image, command string) {
		commands = append(commands, fmt.Sprintf("docker run -d --name %s -l io.rancher.rke.container.name=%[1]s --restart always --network host %s %s %s", name, options, image, command))
	}
	component := func(name, options, flags string) {
		service(name, "-v /etc/kubernetes:/etc/kubernetes --volumes-from service-sidekick --entrypoint /opt/rke-tools/entrypoint.sh "+options, kubernetes, name+" "+flags)
	}
	list := func(role string, one func(host) string) string {
		var all []string
		for _, other := range r.with(role) {
			all = append(all, one(other))
		}
		return strings.Join(all, ",")
	}
	commands = append(commands, "docker pull "+r.images["pod_infra_container"],
		"docker create --name service-sidekick -l io.rancher.rke.container.name=service-sidekick --network none "+tools+" /bin/sh")
	if r.is(h, "e") {
		service("etcd", "-v /var/lib/etcd:/var/lib/rancher/etcd/ -v /etc/kubernetes:/etc/kubernetes", r.images["etcd"], fmt.Sprintf(rkeEtcd,
			h.name(), h.ip4(), ssl+h.etcdCertificate(), list("e", func(m host) string { return "etcd-" + m.name() + "=https://" + m.ip4() + ":2380" })))
		commands = append(commands, "docker run -d --init --name etcd-rolling-snapshots --restart always --network host -v /opt/rke/etcd-snapshots/:/backup "+tools+" sleep 2147483647")
	}
	if r.is(h, "c") {
		component("kube-apiserver", "-v /var/log/kube-audit:/var/log/kube-audit", fmt.Sprintf(rkeAPIServer, h.ip4(), list("e", func(m host) string { return "https://" + m.ip4() + ":2379" })))
		component("kube-controller-manager", "", fmt.Sprintf(rkeController, "kube-controller-manager")+rkeControllerManager)
		component("kube-scheduler", "", fmt.Sprintf(rkeController, "kube-scheduler"))
	} else {
		service("nginx-proxy", "-e CP_HOSTS="+list("c", host.ip4), tools, "nginx-proxy")
	}
	const privileged = "--privileged --pid host --cgroupns host "
	component("kubelet", privileged+"-e PAUSE="+r.images["pod_infra_container"]+rkeKubeletBinds, fmt.Sprintf(rkeKubelet, h.name()))
	component("kube-proxy", privileged+"-v /run:/run -v /lib/modules:/lib/modules:ro", fmt.Sprintf(rkeKubeProxy, h.name()))
	return commands
}

// In these, @ stands for the folder of keys.
const (
	rkeEtcd = `/usr/local/bin/etcd --name=etcd-%[1]s --data-dir=/var/lib/rancher/etcd/ --election-timeout=5000 --heartbeat-interval=500
		--listen-client-urls=https://%[2]s:2379 --advertise-client-urls=https://%[2]s:2379
		--listen-peer-urls=https://%[2]s:2380 --initial-advertise-peer-urls=https://%[2]s:2380
		--initial-cluster=%[4]s --initial-cluster-token=etcd-cluster-1 --initial-cluster-state=new
		--client-cert-auth=true --trusted-ca-file=@kube-ca.pem --cert-file=%[3]s.pem --key-file=%[3]s-key.pem
		--peer-client-cert-auth=true --peer-trusted-ca-file=@kube-ca.pem --peer-cert-file=%[3]s.pem --peer-key-file=%[3]s-key.pem
		--cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384`
	rkeAPIServer = `--advertise-address=%s --bind-address=0.0.0.0 --secure-port=6443 --cloud-provider= --allow-privileged=true --profiling=false
		--etcd-servers=%s --etcd-prefix=/registry --storage-backend=etcd3 --etcd-cafile=@kube-ca.pem --etcd-certfile=@kube-node.pem --etcd-keyfile=@kube-node-key.pem
		--anonymous-auth=false --authorization-mode=Node,RBAC --client-ca-file=@kube-ca.pem
		--tls-cert-file=@kube-apiserver.pem --tls-private-key-file=@kube-apiserver-key.pem
		--kubelet-client-certificate=@kube-apiserver.pem --kubelet-client-key=@kube-apiserver-key.pem --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
		--service-account-issuer=rke --api-audiences=unknown --service-account-lookup=true
		--service-account-key-file=@kube-service-account-token-key.pem --service-account-signing-key-file=@kube-service-account-token-key.pem
		--requestheader-client-ca-file=@kube-apiserver-requestheader-ca.pem --requestheader-allowed-names=kube-apiserver-proxy-client
		--requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra-
		--proxy-client-cert-file=@kube-apiserver-proxy-client.pem --proxy-client-key-file=@kube-apiserver-proxy-client-key.pem
		--service-cluster-ip-range=10.43.0.0/16 --service-node-port-range=30000-32767 --encryption-provider-config=@encryption.yaml
		--audit-policy-file=/etc/kubernetes/audit-policy.yaml --audit-log-path=/var/log/kube-audit/audit-log.json --audit-log-format=json
		--admission-control-config-file=/etc/kubernetes/admission.yaml --enable-admission-plugins=NodeRestriction`
	rkeController = `--kubeconfig=@kubecfg-%[1]s.yaml --authentication-kubeconfig=@kubecfg-%[1]s.yaml --authorization-kubeconfig=@kubecfg-%[1]s.yaml
		--leader-elect=true --profiling=false `
	rkeControllerManager = `--allocate-node-cidrs=true --cluster-cidr=10.42.0.0/16 --service-cluster-ip-range=10.43.0.0/16 --configure-cloud-routes=false
		--root-ca-file=@kube-ca.pem --service-account-private-key-file=@kube-service-account-token-key.pem --use-service-account-credentials=true
		--node-monitor-grace-period=40s --terminated-pod-gc-threshold=1000`
	// The last line is for hosts that share one disk.
	rkeKubelet = `--hostname-override=%s --kubeconfig=@kubecfg-kube-node.yaml --root-dir=/var/lib/kubelet --container-runtime-endpoint=unix:///var/run/cri-dockerd.sock
		--address=0.0.0.0 --read-only-port=0 --anonymous-auth=false --authentication-token-webhook=true --authorization-mode=Webhook --client-ca-file=@kube-ca.pem
		--cluster-dns=10.43.0.10 --cluster-domain=cluster.local --resolv-conf=/etc/resolv.conf --volume-plugin-dir=/var/lib/kubelet/volumeplugins
		--fail-swap-on=false --cgroups-per-qos=True --make-iptables-util-chains=true --event-qps=0 --cloud-provider=
		--image-gc-high-threshold=100 --eviction-hard=memory.available<100Mi`
	rkeKubeletBinds = ` -v /var/lib/cri-dockerd:/var/lib/cri-dockerd -v /etc/cni:/etc/cni:rw -v /opt/cni:/opt/cni:rw -v /var/lib/cni:/var/lib/cni
		-v /etc/resolv.conf:/etc/resolv.conf -v /sys:/sys:rprivate -v /var/lib/docker:/var/lib/docker:rw,rslave -v /var/lib/kubelet:/var/lib/kubelet:shared
		-v /var/run:/var/run:rw,rprivate -v /run:/run:rprivate -v /dev:/host/dev:rprivate -v /usr:/host/usr:ro -v /etc:/host/etc:ro
		-v /var/log/containers:/var/log/containers -v /var/log/pods:/var/log/pods`
	rkeKubeProxy = `--hostname-override=%s --kubeconfig=@kubecfg-kube-proxy.yaml --cluster-cidr=10.42.0.0/16 --healthz-bind-address=127.0.0.1 --conntrack-max-per-core=0`
)
