package prepare

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

//go:embed scripts/install.sh
var installScript string

const dockerRepositoryFile = "/etc/yum.repos.d/docker-ce.repo"

// planPackages installs what the host lacks, in one step. It upgrades nothing that the host has.
func planPackages(h hostPlan) error {
	d, known := distributionOf(h.Facts)
	var packages, lacks []string
	need := func(what string, names ...string) {
		packages, lacks = append(packages, names...), append(lacks, what)
	}
	installsDocker := h.lacksDocker() && checkDocker(h) == nil
	if installsDocker {
		need("Docker", d.docker...)
	}
	if !h.Programs["iptables"] {
		need("iptables", d.iptables)
	}
	if !known && lacks != nil {
		return fmt.Errorf("the host has no %s, and Slipway cannot install packages on %s\n"+
			"install %[1]s on the host, and run this command again",
			strings.Join(lacks, " and "), cmp.Or(h.System.Name, "this distribution"))
	}
	fix := "check that the host can reach its package repositories, and that no installed package conflicts"
	if modules := h.modulesIn(missing); modules != nil && h.canGetModules() {
		need(strings.Join(modules, ", "), h.modulePackagesToInstall()...)
		fix += "; if the running kernel's modules are no longer offered, update the kernel and reboot"
	}
	lacksPolicy := h.SELinux.Enabled && !h.SELinux.ContainerPolicy
	if lacksPolicy && known && d.containerPolicy != "" {
		need("SELinux policy for containers", d.containerPolicy)
	}
	if packages == nil {
		return nil
	}
	if installsDocker && d.dockerRepository != "" && !h.Traits[hasDockerRepository] {
		h.add(repositoryStage, repositoryStep(h.System, d.dockerRepository))
	}
	h.add(packageStage, newStep("install", strings.Join(packages, ", "), "it has no "+strings.Join(lacks, ", "), fix,
		installScript, slices.Concat([]string{d.manager}, packages)...))
	return nil
}

func repositoryStep(s System, url string) Step {
	return newStep("add", "Docker's repository "+url, s.Name+" ships no Docker",
		"check that the host's /etc can be written to", writeScript, dockerRepositoryFile,
		"[docker-ce-stable]",
		"name=Docker CE Stable",
		fmt.Sprintf("baseurl=%s/%d/$basearch/stable", url, majorOf(s.Version)),
		"enabled=1",
		"gpgcheck=1",
		"gpgkey="+url+"/gpg",
	)
}
