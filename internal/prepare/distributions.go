package prepare

import (
	"slices"
	"strconv"
	"strings"
)

// A distribution says where a host gets what it lacks. A package that the distribution does not have is empty.
type distribution struct {
	manager string
	docker  []string
	// dockerRepository is Docker's own, for a distribution that ships no Docker.
	dockerRepository string
	iptables         string
	extraModules     []string // for the running kernel
	containerPolicy  string
}

const dockerDownloads = "https://download.docker.com/linux/"

// distributionOf is false for a host that Slipway cannot install packages on.
func distributionOf(f *Facts) (distribution, bool) {
	s := f.System
	is := func(id string) bool { return s.ID == id || slices.Contains(s.Like, id) }
	// Docker's package only recommends these. Without them, it runs no container under AppArmor, and pulls no image.
	debianDocker := []string{"docker.io", "apparmor", "ca-certificates"}
	redHat := distribution{
		manager: "dnf", iptables: "iptables-nft", extraModules: []string{"kernel-modules-extra-" + s.Kernel},
		containerPolicy: "container-selinux",
	}
	var d distribution
	switch {
	case is("ubuntu"):
		d = distribution{
			manager: "apt-get", docker: debianDocker, iptables: "iptables",
			extraModules: []string{"linux-modules-extra-" + s.Kernel},
		}
	case is("debian"):
		d = distribution{manager: "apt-get", docker: debianDocker, iptables: "iptables"}
		// From Debian 13, the client is a package of its own. Testing and unstable have no number.
		if major := majorOf(s.DebianVersion); major == 0 || major >= 13 {
			d.docker = slices.Insert(d.docker, 1, "docker-cli")
		}
	case s.ID == "fedora":
		d = redHat
		d.docker = []string{"moby-engine"}
	case s.ID == "amzn":
		d = redHat
		d.manager, d.docker, d.extraModules = "yum", []string{"docker"}, nil
		if s.Version == "2" {
			d.iptables = "iptables"
		}
	case is("rhel") || is("centos") || s.ID == "ol":
		d = enterpriseLinux(redHat, s)
	case is("suse"):
		d = distribution{
			manager: "zypper", docker: []string{"docker"}, iptables: "iptables", containerPolicy: "container-selinux",
		}
	}
	return d, f.Programs[d.manager] && !f.Traits[isImmutable]
}

func enterpriseLinux(d distribution, s System) distribution {
	d.docker, d.dockerRepository = []string{"docker-ce", "docker-ce-cli", "containerd.io"}, dockerDownloads+"centos"
	if s.ID == "rhel" {
		d.dockerRepository = dockerDownloads + "rhel"
	}
	if majorOf(s.Version) <= 8 {
		d.iptables = "iptables"
	}
	if strings.Contains(s.Kernel, "uek") {
		d.extraModules = oracleExtraModules(s.Kernel)
	}
	return d
}

// oracleExtraModules names the packages of Oracle's own kernel. Its releases are based on Linux 5.4, 5.15 and 6.12.
func oracleExtraModules(kernel string) []string {
	switch {
	case majorOf(kernel) >= 6:
		return []string{"kernel-uek-modules-extra-" + kernel, "kernel-uek-modules-extra-netfilter-" + kernel}
	case strings.HasPrefix(kernel, "5.15."):
		return []string{"kernel-uek-modules-extra-" + kernel}
	}
	return nil
}

// majorOf is 0 for a version that does not begin with a number.
func majorOf(version string) int {
	first, _, _ := strings.Cut(version, ".")
	major, err := strconv.Atoi(first)
	if err != nil {
		return 0
	}
	return major
}
