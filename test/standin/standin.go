// Package standin has stand-ins for hosts, for unit tests of whole commands. Each host is an SSH server on the
// loopback, with a Docker, files and ports that exist only in memory. It runs nothing: a container that starts
// only makes its ports answer. So these tests show that commands are wired up, and the lab shows that they work.
package standin

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/crypto/ssh"
)

// A Cluster is some hosts, with the etcd and the API that they would run.
type Cluster struct {
	t       *testing.T
	KeyPath string // of the SSH key that the hosts accept

	mu      sync.Mutex // of everything in the cluster and its hosts
	hosts   []*Host
	members []*etcdserverpb.Member
	leader  uint64
	alarms  []*etcdserverpb.AlarmMember
	objects map[string]object // by their path in the API
	serial  int               // for ids and resource versions
}

// A Host is one machine. Its address is never dialled: only other stand-ins reach it.
type Host struct {
	cluster    *Cluster
	Name       string
	Address    string
	sshAddress string // on the loopback
	sshPort    int
	hostKey    string
	closeSSH   func()

	off        bool
	files      map[string]file
	containers map[string]*container
	images     []string
	execs      []*execution
	lockedBy   string
	freedAt    string         // the uptime at which the lock was last given up
	servers    map[int]string // the loopback address behind each port
	unpacked   []byte         // the data that a restore has prepared
	dataHash   uint32
}

type file struct {
	content string
	stat    string // mode and owner; empty if nobody asks for those
	foreign bool   // an admin has made the file
}

// New starts so many hosts, named h1 and so on.
func New(t *testing.T, hosts int) *Cluster {
	c := &Cluster{t: t, KeyPath: filepath.Join(t.TempDir(), "key"), objects: map[string]object{}}
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	if err := os.WriteFile(c.KeyPath, pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))), 0o600); err != nil {
		t.Fatal(err)
	}
	for i := 1; i <= hosts; i++ {
		h := &Host{cluster: c, Name: fmt.Sprint("h", i), Address: fmt.Sprint("192.0.2.", i), servers: map[int]string{}}
		h.sshAddress = fmt.Sprint("127.0.0.", 10+i)
		h.wipe()
		h.serveSSH(must(ssh.NewSignerFromKey(key)))
		c.hosts = append(c.hosts, h)
	}
	return c
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Nodes writes the nodes of a cluster.yml. Host I has the roles of the Ith word, of the letters e, c and w; "-" leaves it out.
func (c *Cluster) Nodes(roles string) string {
	text := fmt.Sprintf("ssh_key_path: %q\nnodes:\n", c.KeyPath)
	for i, letters := range strings.Fields(roles) {
		if h := c.hosts[i]; letters != "-" {
			names := strings.NewReplacer("e", "etcd,", "c", "controlplane,", "w", "worker,").Replace(letters)
			text += fmt.Sprintf("- {address: %s, port: %d, internal_address: %s, hostname_override: %s, user: u, host_key: %q, role: [%s]}\n",
				h.sshAddress, h.sshPort, h.Address, h.Name, h.hostKey, names)
		}
	}
	return text
}

// Host returns host I, counted from 1.
func (c *Cluster) Host(i int) *Host { return c.hosts[i-1] }

func (c *Cluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *Cluster) next() int {
	c.serial++
	return c.serial
}

func (h *Host) wipe() {
	h.files, h.containers, h.images, h.dataHash = map[string]file{}, map[string]*container{}, nil, 0
}

// PowerOff makes the host refuse every connection, and its node NotReady.
func (h *Host) PowerOff() {
	h.cluster.locked(func() {
		h.off = true
		if node := h.cluster.objects[nodePath(h.Name)]; node != nil {
			node["status"] = object{}
		}
	})
	h.closeSSH()
}

// Corrupt gives the host's etcd member other data than the rest.
func (h *Host) Corrupt() { h.cluster.locked(func() { h.dataHash++ }) }

// Stop stops a container, as an admin would.
func (h *Host) Stop(name string) { h.cluster.locked(func() { h.containers[name].running = false }) }

// File returns a file's content. It is empty if there is no such file.
func (h *Host) File(path string) (content string) {
	h.cluster.locked(func() { content = h.files[path].content })
	return content
}

// Edit changes a file as an admin would. A new file has the mode 0644.
func (h *Host) Edit(path, content string) {
	h.cluster.locked(func() {
		f, exists := h.files[path]
		if !exists {
			f = file{stat: "644:0:0", foreign: true}
		}
		f.content = content
		h.files[path] = f
	})
}

// Paths lists the host's files.
func (h *Host) Paths() (paths []string) {
	h.cluster.locked(func() { paths = slices.Sorted(maps.Keys(h.files)) })
	return paths
}

// Containers has the id and the command of each container, by its name.
func (h *Host) Containers() map[string]string {
	all := map[string]string{}
	h.cluster.locked(func() {
		for name, c := range h.containers {
			all[name] = c.id + " " + strings.Join(c.Cmd, " ")
		}
	})
	return all
}

func (h *Host) runs(name string) bool {
	return !h.off && h.containers[name] != nil && h.containers[name].running
}

// deleteTree deletes a file, or a folder with all that is in it.
func (h *Host) deleteTree(root string) {
	maps.DeleteFunc(h.files, func(path string, _ file) bool { return root != "" && strings.HasPrefix(path+"/", root+"/") })
}
