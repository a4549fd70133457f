package config

// The versions of the manifests that are downloaded, and of their images.
const (
	CalicoVersion     = "v3.32.1"
	MetalLBVersion    = "v0.16.2"
	GatewayAPIVersion = "v1.6.3"
)

// A Manifest is a file that its makers publish.
type Manifest struct {
	URL, SHA256 string
}

const onGitHub = "https://raw.githubusercontent.com/"

// CalicoManifest returns where Calico publishes a plugin's manifest, and its SHA-256. Both are empty for another
// plugin.
func CalicoManifest(plugin string) (url, sha256 string) {
	sha256 = map[string]string{
		Calico: "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744",
		Canal:  "aa58a7b245586a90d75d969b9184326f6218acea7e4951ce2931113cd8e91e39",
	}[plugin]
	if sha256 == "" {
		return "", ""
	}
	return onGitHub + "projectcalico/calico/" + CalicoVersion + "/manifests/" + plugin + ".yaml", sha256
}

// MetalLBManifest is MetalLB without its BGP daemon.
func MetalLBManifest() Manifest {
	return Manifest{
		onGitHub + "metallb/metallb/" + MetalLBVersion + "/config/manifests/metallb-native.yaml",
		"e5f7c268f114c446dc60aaad71b7cabf861f637743e033e354d7d48592807c6d",
	}
}

// GatewayAPIManifests lists those definitions of the Gateway API's standard channel that Traefik implements.
func GatewayAPIManifests() []Manifest {
	const folder = onGitHub + "kubernetes-sigs/gateway-api/" + GatewayAPIVersion + "/config/crd/standard/"
	of := func(resource, sha256 string) Manifest {
		return Manifest{folder + "gateway.networking.k8s.io_" + resource + ".yaml", sha256}
	}
	return []Manifest{
		of("backendtlspolicies", "d9824b82db284bdea67d2eb0297952be51e0e7a394f02daef0d6f3fefa5d01c0"),
		of("gatewayclasses", "d32070cb6930273a07c5ca183135712b1918cc140c6d9b6cef441cdf0e562345"),
		of("gateways", "905c89d8fefaab9088bf9d0a8d47ebd7ec4e653a914d4bfaa575a7716f07a828"),
		of("grpcroutes", "a96b307008290c194ad346f9bb9346dd560c12e4d4e7dfbdbe7d2fb5e812d62e"),
		of("httproutes", "a89d17ff5ed060fa0eac015524f9252bb291f616412c13ac8cb952ed9c25c5ad"),
		of("referencegrants", "ff8db85aaacc91fb4096975afb5782540572bf2f04842a258094cd7f50c7f38a"),
		of("tlsroutes", "b9277b755ee0f33dd245d3497ba842922ff2e2efe5070b0911e58d072d55ed9c"),
	}
}
