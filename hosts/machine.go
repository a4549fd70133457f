package hosts

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

//go:embed scripts/machine.sh
var machineScript string

// A MachineQuery says what to ask about, besides what is always gathered.
type MachineQuery struct {
	Modules  []string
	Programs []string
	Folders  []string // they need not exist
	Units    []string // of systemd
}

// A Machine describes a host that is about to become a node. It is slower to gather than [Facts].
type Machine struct {
	Vendor          string   // of the hardware, or of the hypervisor
	Cgroups         []string // the controllers that are turned on
	MissingModules  []string
	DisabledModules map[string]string // the file in /etc/modprobe.d that keeps each from loading
	MissingPrograms []string
	Folders         map[string]Mount
	Units           map[string]Unit // empty on a host without systemd
	Routes          []Route
	LegacyIptables  bool
	// ForwardsAtBoot is true if a file of sysctl settings turns IPv4 forwarding on.
	ForwardsAtBoot bool
	// UnmanagedDevices are the lists of devices that NetworkManager has been told to leave alone.
	UnmanagedDevices []string
}

// A Mount is the file system that holds a folder, or would hold it.
type Mount struct {
	Point            string
	Size, Free       int64 // bytes; Free leaves out what is reserved for root
	NoExec, ReadOnly bool
}

// A Unit is the state of a systemd unit, in systemctl's words.
type Unit struct {
	Enabled string // such as "enabled", "disabled" or "static"
	Active  string // such as "active"
}

// A Route is a route of the main table, other than the default route.
type Route struct {
	To      netip.Prefix
	Device  string
	Gateway netip.Addr // not valid if the range is on the device's own link
}

// Machine describes the host, with one command. The helper must be running.
func (h *Host) Machine(ctx context.Context, q MachineQuery) (Machine, error) {
	out, err := h.Docker.Script(ctx, machineScript, q.arguments("")...)
	if err != nil {
		return Machine{}, fmt.Errorf("examine the machine: %w", err)
	}
	return parseMachine(out)
}

func (q MachineQuery) arguments(root string) []string {
	args := []string{root}
	ask := func(question string, subjects []string) {
		for _, subject := range subjects {
			args = append(args, question, subject)
		}
	}
	ask("module", q.Modules)
	ask("program", q.Programs)
	ask("folder", q.Folders)
	ask("unit", q.Units)
	return args
}

func parseMachine(out string) (Machine, error) {
	m := Machine{DisabledModules: map[string]string{}, Folders: map[string]Mount{}, Units: map[string]Unit{}}
	var mounts []Mount
	for line := range strings.Lines(out) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		first, second, _ := strings.Cut(rest, " ")
		switch kind {
		case "vendor":
			m.Vendor = rest
		case "cgroup":
			m.Cgroups = append(m.Cgroups, rest)
		case "missing-module":
			m.MissingModules = append(m.MissingModules, rest)
		case "disabled-module":
			m.DisabledModules[first] = second
		case "missing-program":
			m.MissingPrograms = append(m.MissingPrograms, rest)
		case "unit":
			enabled, active, _ := strings.Cut(second, " ")
			m.Units[first] = Unit{Enabled: enabled, Active: active}
		case "route":
			if route, ok := ParseRoute(rest); ok {
				m.Routes = append(m.Routes, route)
			}
		case "legacy-iptables":
			m.LegacyIptables = true
		case "forwards-at-boot":
			m.ForwardsAtBoot = true
		case "unmanaged":
			m.UnmanagedDevices = append(m.UnmanagedDevices, rest)
		case "mount":
			options := strings.Split(first, ",")
			mounts = append(mounts, Mount{
				Point: second, NoExec: slices.Contains(options, "noexec"), ReadOnly: slices.Contains(options, "ro"),
			})
		case "folder":
			folder, mount, err := parseFolder(rest, mounts)
			if err != nil {
				return Machine{}, err
			}
			m.Folders[folder] = mount
		}
	}
	return m, nil
}

// parseFolder reads "BLOCKS FREE-BLOCKS BLOCK-SIZE", the real path of what exists of the folder, and the folder.
func parseFolder(line string, mounts []Mount) (folder string, holder Mount, err error) {
	sizes, paths, _ := strings.Cut(line, "\t")
	realPath, folder, _ := strings.Cut(paths, "\t")
	// Of two mounts on one point, the later one hides the earlier one.
	for _, m := range mounts {
		holds := strings.HasPrefix(realPath+"/", strings.TrimSuffix(m.Point, "/")+"/")
		if holds && len(m.Point) >= len(holder.Point) {
			holder = m
		}
	}
	var blocks, freeBlocks, blockSize int64
	if _, err := fmt.Sscan(sizes, &blocks, &freeBlocks, &blockSize); err != nil {
		return "", Mount{}, fmt.Errorf("read the size of the disk under %s: %w", folder, err)
	}
	holder.Size, holder.Free = blocks*blockSize, freeBlocks*blockSize
	return folder, holder, nil
}

// OfPodNetwork reports whether a pod network has made the route: on one of its devices, or through another node.
func (r Route) OfPodNetwork(nodes []netip.Addr) bool {
	for _, prefix := range []string{"cni0", "flannel", "cali", "tunl", "vxlan.calico", "vxlan-v6.calico"} {
		if strings.HasPrefix(r.Device, prefix) {
			return true
		}
	}
	return slices.Contains(nodes, r.Gateway)
}

// ParseRoute reads a line of `ip route`. It is false for the default route, and for one that leads nowhere.
func ParseRoute(line string) (Route, bool) {
	words := strings.Fields(line)
	if len(words) == 0 {
		return Route{}, false
	}
	to, err := netip.ParsePrefix(words[0])
	if address, single := netip.ParseAddr(words[0]); single == nil {
		to, err = address.Prefix(address.BitLen())
	}
	route := Route{To: to}
	for i, word := range words[:len(words)-1] {
		if word == "dev" {
			route.Device = words[i+1]
		}
		if gateway, invalid := netip.ParseAddr(words[i+1]); word == "via" && invalid == nil {
			route.Gateway = gateway
		}
	}
	return route, err == nil
}
