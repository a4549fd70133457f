package prepare

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/test/phasetest"
)

// recorded takes the sysctls and the modules from a written sample, since the recordings have none.
func recorded(t *testing.T, host string) *Facts {
	t.Helper()
	facts := fresh(t, "recorded/"+host)
	sample := fresh(t, "alma-9")
	facts.Sysctls, facts.Modules = sample.Sysctls, sample.Modules
	return facts
}

func TestRecordedHostsOfTheRedHatFamily(t *testing.T) {
	const dockerCE, policy = "dnf docker-ce docker-ce-cli containerd.io", " container-selinux"
	const extra, uekExtra = "kernel-modules-extra", "kernel-uek-modules-extra"
	// modules is the package that a host without br_netfilter gets. If it is empty, such a host is refused.
	hosts := map[string]struct{ install, repository, modules, refusal string }{
		"alma-8.5":        {install: dockerCE + policy, repository: "centos/8", modules: extra},
		"alma-9.1":        {install: dockerCE + policy, repository: "centos/9", modules: extra},
		"alma-10.0":       {install: dockerCE + policy, repository: "centos/10"},
		"rocky-8.5":       {install: dockerCE + policy, repository: "centos/8", modules: extra},
		"rocky-9.1":       {install: dockerCE + policy, repository: "centos/9", modules: extra},
		"centos-stream-8": {install: dockerCE + policy, repository: "centos/8", modules: extra},
		"centos-stream-9": {install: dockerCE + policy, repository: "centos/9", modules: extra},
		"rhel-7.9":        {refusal: "the host has no Docker, and Slipway cannot install packages"},
		"rhel-8.4":        {install: dockerCE + " iptables" + policy, repository: "rhel/8", modules: extra},
		"rhel-9.3":        {install: dockerCE + " iptables-nft" + policy, repository: "rhel/9", modules: extra},
		"oracle-8.6":      {install: dockerCE + policy, repository: "centos/8"},
		"oracle-9.1":      {install: dockerCE + policy, repository: "centos/9", modules: uekExtra},
		"oracle-10.0":     {install: dockerCE + policy, repository: "centos/10", modules: uekExtra},
		"amazon-2":        {install: "yum docker" + policy},
		"amazon-2023":     {install: "yum docker iptables-nft" + policy},
		"fedora-32":       {install: "dnf moby-engine iptables-nft" + policy, modules: extra},
	}
	files, err := filepath.Glob("testdata/recorded/*.facts")
	if err != nil || len(files) != len(hosts) {
		t.Fatalf("%d recordings for %d cases: %v", len(files), len(hosts), err)
	}
	for name, want := range hosts {
		t.Run(name, func(t *testing.T) {
			facts := recorded(t, name)
			p, err := planOne(t, facts, "")
			phasetest.WantError(t, err, want.refusal)
			if want.refusal != "" {
				return
			}
			same(t, "the packages", commands(p, installScript), want.install)
			_, address, _ := strings.Cut(commands(p, writeScript), "baseurl="+dockerDownloads)
			repository, _, _ := strings.Cut(address, "/$basearch/stable")
			same(t, "the repository", repository, want.repository)

			facts.Modules["br_netfilter"] = missing
			p, err = planOne(t, facts, "")
			if want.modules == "" {
				phasetest.WantError(t, err, "lacks the modules br_netfilter")
				return
			}
			phasetest.WantError(t, err, "")
			withModules := strings.TrimSuffix(want.install, policy) + " " + want.modules + "-" + facts.System.Kernel + policy
			same(t, "the packages without br_netfilter", commands(p, installScript), withModules)
		})
	}
}

func TestOraclesKernelHasNetfilterInAPackageOfItsOwn(t *testing.T) {
	facts := recorded(t, "oracle-10.0")
	clear(facts.Packages)
	facts.Modules["xt_mark"] = missing
	p, err := planOne(t, facts, "")
	phasetest.WantError(t, err, "")
	const want = "kernel-uek-modules-extra-netfilter-6.12.0-100.28.2.el10uek.x86_64"
	if got := commands(p, installScript); !strings.Contains(got, want) {
		t.Errorf("%s lacks %s", got, want)
	}
}
