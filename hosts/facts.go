package hosts

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/selinux"
)

//go:embed scripts/facts.sh
var factsScript string

// A Query says which paths and name to look at, besides what is always gathered.
type Query struct {
	Exists      []string
	List        []string // folders whose entries, two levels deep, are to be in Exists
	Read        []string
	Shared      []string // folders whose mount must propagate
	FileSystems []string // folders, which need not exist
	Resolvers   []string // files in the format of resolv.conf
	Access      []string // folders whose mode and owner matter
	Foreign     []string // paths at which the host may have a file of its own
	Name        string   // the address by which other hosts know this one
}

// Facts describe a host.
type Facts struct {
	// Address is the host's own IP address for the name in the query: the address that the name resolves to if the host
	// has that address, or else the address of the default route's interface.
	Address netip.Addr
	// Addresses are all the addresses of the interface that has Address, in both IP families.
	Addresses []netip.Addr
	// OtherAddresses are those of the other interfaces.
	OtherAddresses []netip.Addr
	// Networks has each address of the host with its prefix length, except those that kube-proxy adds for Services.
	Networks []netip.Prefix
	// Device is the interface that has Address. DefaultDevice is that of the default route, if there is one.
	Device, DefaultDevice string
	MTUs                  map[string]int // by interface
	MachineID             string
	SELinux               selinux.Status
	Listening             map[Port]bool
	Nameservers           map[string][]string // by the file that names them
	Access                map[string]Access   // of each folder that was asked about, if it exists
	PrivateMounts         []string            // mount points that hold a folder in Shared, and do not propagate
	FileSystems           map[string]string   // the type, such as ext4, for each folder that was asked about
	Exists                map[string]bool
	Contents              map[string]string
	Files                 map[string]string // the [docker.File.Summary] of each file that Slipway wrote
	// Foreign has each path of the query at which the host has something of its own. A plain file is also in Files.
	Foreign     map[string]bool
	Uncommitted map[string]bool // Slipway's files whose previous content is still kept
}

// Access is the mode and the owner of a folder.
type Access struct {
	Mode     fs.FileMode
	UID, GID int
}

// Admits reports whether a user with one group may enter the folder.
func (a Access) Admits(uid, gid int) bool {
	switch {
	case uid == 0:
		return true
	case uid == a.UID:
		return a.Mode&0o100 != 0
	case gid == a.GID:
		return a.Mode&0o010 != 0
	}
	return a.Mode&0o001 != 0
}

// A Port is a TCP or UDP port.
type Port struct {
	Number int
	UDP    bool
}

func (p Port) String() string {
	if p.UDP {
		return strconv.Itoa(p.Number) + "/udp"
	}
	return strconv.Itoa(p.Number) + "/tcp"
}

// Facts gathers facts about the host, with one command. The helper must be running.
func (h *Host) Facts(ctx context.Context, q Query) (Facts, error) {
	out, err := h.Docker.Script(ctx, selinux.Script+factsScript, q.args()...)
	if err != nil {
		return Facts{}, fmt.Errorf("gather facts about the host: %w", err)
	}
	return parseFacts(out, q.Name)
}

// PeekFacts is [Host.Facts] for a host with no helper. It runs the host's own tools, through a privileged container
// that has the host's processes and nsenter.
func (h *Host) PeekFacts(ctx context.Context, through string, q Query) (Facts, error) {
	const onHost = `script=$1; shift; LC_ALL=C exec nsenter -t 1 -m -- sh -euc "$script" sh "$@"`
	var out strings.Builder
	args := append([]string{selinux.Script + factsScript}, q.args()...)
	if err := h.Docker.Peek(ctx, through, &out, onHost, args...); err != nil {
		return Facts{}, fmt.Errorf("gather facts about the host: %w", err)
	}
	return parseFacts(out.String(), q.Name)
}

func (q Query) args() []string {
	args := []string{docker.Ledger, docker.PreviousSuffix}
	questions := map[string][]string{
		"exists": q.Exists, "list": q.List, "read": q.Read, "shared": q.Shared, "filesystem": q.FileSystems,
		"resolver": q.Resolvers, "access": q.Access, "foreign": q.Foreign,
	}
	for question, subjects := range questions {
		for _, subject := range subjects {
			args = append(args, question, subject)
		}
	}
	if _, err := netip.ParseAddr(q.Name); err != nil && q.Name != "" {
		args = append(args, "resolve", q.Name)
	}
	return args
}

func parseFacts(out, name string) (Facts, error) {
	f := Facts{
		Listening: map[Port]bool{}, Exists: map[string]bool{}, Contents: map[string]string{},
		Files: map[string]string{}, Uncommitted: map[string]bool{}, FileSystems: map[string]string{},
		Nameservers: map[string][]string{}, Access: map[string]Access{}, MTUs: map[string]int{},
		Foreign: map[string]bool{}, SELinux: selinux.Parse(out),
	}
	network := network{wanted: []string{name}}
	for line := range strings.Lines(out) {
		// Most lines are the same on all hosts, which then share one copy of each.
		line = unique.Make(strings.TrimSuffix(line, "\n")).Value()
		kind, rest, _ := strings.Cut(line, " ")
		value, subject, _ := strings.Cut(rest, " ")
		switch kind {
		case "address":
			if ip, err := netip.ParseAddr(value); err == nil && ip.IsGlobalUnicast() {
				network.own = append(network.own, ownAddress{ip, subject})
			}
		case "network":
			own, err := netip.ParsePrefix(value)
			if err == nil && own.Addr().IsGlobalUnicast() && subject != "kube-ipvs0" {
				f.Networks = append(f.Networks, own)
			}
		case "mtu":
			f.MTUs[subject], _ = strconv.Atoi(value) // 0 is unknown
		case "default":
			f.DefaultDevice = cmp.Or(f.DefaultDevice, value)
			network.defaultDevices = append(network.defaultDevices, value)
		case "resolved":
			network.wanted = append(network.wanted, value)
		case "tcp", "udp":
			number, _ := strconv.ParseInt(value, 16, 32)
			f.Listening[Port{int(number), kind == "udp"}] = true
		case "nameserver":
			f.Nameservers[subject] = append(f.Nameservers[subject], value)
		case "machine-id":
			f.MachineID = value
		case "access":
			var a Access
			if _, err := fmt.Sscanf(value, "%o:%d:%d", &a.Mode, &a.UID, &a.GID); err != nil {
				return Facts{}, fmt.Errorf("read the mode of %s: %w", subject, err)
			}
			f.Access[subject] = a
		case "private":
			if !slices.Contains(f.PrivateMounts, rest) {
				f.PrivateMounts = append(f.PrivateMounts, rest)
			}
		case "filesystem":
			f.FileSystems[subject] = value
		case "exists":
			f.Exists[rest] = true
		case "content":
			content, err := base64.StdEncoding.DecodeString(value)
			if err != nil {
				return Facts{}, fmt.Errorf("read %s: %w", subject, err)
			}
			f.Contents[subject] = string(content)
		case "foreign":
			f.Foreign[rest] = true
		case "kept":
			f.Uncommitted[rest] = true
		case "sum":
			f.Files[subject] = value
		case "stat":
			f.Files[subject] += " " + value
		}
	}
	f.Address, f.Addresses = network.choose()
	for _, own := range network.own {
		if own.ip == f.Address {
			f.Device = own.device
		}
		if !slices.Contains(f.Addresses, own.ip) {
			f.OtherAddresses = append(f.OtherAddresses, own.ip)
		}
	}
	return f, nil
}

type ownAddress struct {
	ip     netip.Addr
	device string
}

type network struct {
	own            []ownAddress
	wanted         []string
	defaultDevices []string
}

func (n network) choose() (chosen netip.Addr, beside []netip.Addr) {
	i := slices.IndexFunc(n.own, func(a ownAddress) bool { return slices.Contains(n.wanted, a.ip.String()) })
	if i < 0 && len(n.defaultDevices) > 0 {
		i = slices.IndexFunc(n.own, func(a ownAddress) bool { return a.device == n.defaultDevices[0] })
	}
	if i < 0 {
		return netip.Addr{}, nil
	}
	for _, a := range n.own {
		if a.device == n.own[i].device {
			beside = append(beside, a.ip)
		}
	}
	return n.own[i].ip, beside
}
