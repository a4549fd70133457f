package prepare

import (
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/kernel"
	"github.com/slipway-k8s/slipway/internal/selinux"
	"github.com/slipway-k8s/slipway/services"
)

//go:embed scripts/facts.sh
var factsScript string

const readTimeout = 2 * time.Minute

// Facts describe a host, as root sees it.
type Facts struct {
	User    string
	System  System
	Traits  map[Trait]bool
	SELinux selinux.Status
	// Programs are those of a few programs that the host has.
	Programs map[string]bool
	// Packages are the installed packages of extra modules for the running kernel.
	Packages map[string]bool
	// DockerUnit is what systemd says of docker.service, such as enabled or masked.
	DockerUnit string
	// SocketGroup is the group of Docker's socket. It is empty if there is no socket.
	SocketGroup string
	Groups      []string // the user's
	Modules     map[string]ModuleState
	// Sysctls are the kernel's values now. Configured are the values that other files than Slipway's set at boot.
	Sysctls, Configured map[string]int
	Files               map[string]string // Slipway's own
	Addresses           []Address
	Resolved            []netip.Addr // what internal_address resolves to, if it is a name
	DefaultDevices      []string
	Routes              []hosts.Route
	AcceptRA            []string // the devices that take IPv6 router advertisements
	Marker              services.Marker
	State               []byte // the host's copy
	Firewalls           []firewall.Settings
}

// A System is a host's distribution and kernel.
type System struct {
	Name, ID, Version string
	Like              []string
	DebianVersion     string
	Kernel            string
}

// A Trait is something that is true or false of a host.
type Trait string

// The traits, as the script names them.
const (
	hasSystemd          Trait = "systemd"
	isImmutable         Trait = "immutable" // its package manager cannot change the running system
	dockerRuns          Trait = "docker-runs"
	dockerStartsAtBoot  Trait = "docker-at-boot"
	hasSnapDocker       Trait = "snap-docker"
	hasPodmanDocker     Trait = "podman-docker"
	hasDockerRepository Trait = "docker-repository"
	hasNetworkManager   Trait = "NetworkManager"
	hasWicked           Trait = "wicked"
)

// A ModuleState says whether the running kernel has a module.
type ModuleState string

// The states, as the script names them.
const (
	builtIn   ModuleState = "built-in"
	loaded    ModuleState = "loaded"
	notLoaded ModuleState = "not-loaded"
	missing   ModuleState = "missing"
	// unlisted is a module of a kernel whose modules are not installed on the host, or that has no modules at all.
	unlisted ModuleState = "unlisted"
)

// An Address is one of a host's own.
type Address struct {
	IP     netip.Addr
	Device string
}

func (f *Facts) isNode(clusterID, name string) bool {
	return f.Marker.ClusterID == clusterID && (f.Marker.Node == "" || f.Marker.Node == name)
}

func readFacts(ctx context.Context, run firewall.Shell, c *config.Config, n config.Node, user string) (*Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	args := []string{n.DockerSocket, user, sysctlFile, dockerRepositoryFile}
	files := []string{modulesFile, sysctlFile, networkManagerFile, services.MarkerPath, services.StatePath}
	for _, path := range files {
		args = append(args, "read", path)
	}
	for _, module := range kernel.Modules(c, n) {
		args = append(args, "module", module.Name)
	}
	for _, setting := range append(kernel.Sysctls(c), wickedSysctls(c)...) {
		args = append(args, "sysctl", setting.Name)
	}
	if _, err := netip.ParseAddr(n.InternalAddress); err != nil {
		args = append(args, "resolve", n.InternalAddress)
	}
	out, err := run(ctx, selinux.Script+factsScript, args...)
	if err != nil {
		return nil, fmt.Errorf("gather facts about the host: %w", err)
	}
	facts, err := parseFacts(out)
	if err != nil {
		return nil, err
	}
	facts.User = user
	facts.Firewalls, err = firewall.ReadSettings(ctx, run)
	return facts, err
}

func parseFacts(out string) (*Facts, error) {
	f := &Facts{
		Traits: map[Trait]bool{}, Programs: map[string]bool{}, Modules: map[string]ModuleState{},
		Sysctls: map[string]int{}, Configured: map[string]int{}, Files: map[string]string{},
		Packages: map[string]bool{}, SELinux: selinux.Parse(out),
	}
	texts := map[string]*string{
		"name": &f.System.Name, "id": &f.System.ID, "version": &f.System.Version, "kernel": &f.System.Kernel,
		"debian": &f.System.DebianVersion, "docker-unit": &f.DockerUnit, "socket-group": &f.SocketGroup,
	}
	numbers := map[string]map[string]int{"sysctl": f.Sysctls, "configured": f.Configured}
	for line := range strings.Lines(out) {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		subject, value, _ := strings.Cut(rest, " ")
		switch kind {
		case "like":
			f.System.Like = strings.Fields(rest)
		case "groups":
			f.Groups = strings.Fields(rest)
		case "has":
			f.Traits[Trait(rest)] = true
		case "program":
			f.Programs[rest] = true
		case "package":
			f.Packages[rest] = true
		case "module":
			f.Modules[subject] = ModuleState(value)
		case "sysctl", "configured":
			if number, err := strconv.Atoi(value); err == nil {
				numbers[kind][subject] = number
			}
		case "address":
			if ip, err := netip.ParseAddr(subject); err == nil && ip.IsGlobalUnicast() {
				f.Addresses = append(f.Addresses, Address{ip, value})
			}
		case "resolved":
			if ip, err := netip.ParseAddr(subject); err == nil && ip.IsGlobalUnicast() {
				f.Resolved = append(f.Resolved, ip)
			}
		case "default":
			f.DefaultDevices = append(f.DefaultDevices, rest)
		case "route":
			if route, ok := hosts.ParseRoute(rest); ok {
				f.Routes = append(f.Routes, route)
			}
		case "accepts-ra":
			f.AcceptRA = append(f.AcceptRA, rest)
		case "content":
			if err := f.addFile(subject, value); err != nil {
				return nil, fmt.Errorf("read %s: %w", subject, err)
			}
		default:
			if text := texts[kind]; text != nil {
				*text = rest
			}
		}
	}
	return f, nil
}

func (f *Facts) addFile(path, encoded string) error {
	content, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return err
	}
	switch path {
	case services.MarkerPath:
		return json.Unmarshal(content, &f.Marker)
	case services.StatePath:
		f.State = content
	default:
		f.Files[path] = string(content)
	}
	return nil
}
