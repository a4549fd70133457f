//go:build lab && bench

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// figures are measurements by name, in the order in which they were first taken.
type figures struct {
	names []string
	taken map[string][]float64
}

func newFigures(t *testing.T) *figures {
	f := &figures{taken: map[string][]float64{}}
	t.Cleanup(func() {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "\nWORK\tMEDIAN\tOF THE FLOOR\tRUNS")
		for _, name := range f.names {
			ratio := ""
			if floor := f.taken[name+", floor"]; floor != nil {
				ratio = fmt.Sprintf("%.2f", median(f.taken[name])/median(floor))
			}
			fmt.Fprintf(table, "%s\t%.2f\t%s\t%.2f\n", name, median(f.taken[name]), ratio, f.taken[name])
		}
		_ = table.Flush()
	})
	return f
}

func (f *figures) add(name string, value float64) {
	if f.taken[name] = append(f.taken[name], value); len(f.taken[name]) == 1 {
		f.names = append(f.names, name)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func runs() int { return must(strconv.Atoi(cmp.Or(os.Getenv("BENCH_RUNS"), "3"))) }

// time runs a command once the machine is calm, and notes its seconds.
func (f *figures) time(t *testing.T, c *cluster, name string, args ...string) result {
	t.Helper()
	calm()
	r := c.slipway(args...)
	r.ok(t)
	if _, timings, timed := strings.Cut(r.stderr, "STAGE  "); timed {
		t.Logf("%s\nSTAGE  %s", name, timings)
	}
	f.add(name, r.took.Seconds())
	return r
}

// calm waits for three seconds in which the processors are mostly idle, or for half a minute.
func calm() {
	ticks := func() (idle, all int) {
		for i, field := range strings.Fields(string(must(os.ReadFile("/proc/stat"))))[1:9] {
			if all += must(strconv.Atoi(field)); i == 3 {
				idle = must(strconv.Atoi(field))
			}
		}
		return idle, all
	}
	for range 10 {
		idle, all := ticks()
		<-time.After(3 * time.Second)
		if idleNow, allNow := ticks(); 2*(idleNow-idle) > allNow-all {
			return
		}
	}
}

func accept(t *testing.T, address string, serve func(net.Conn)) net.Addr {
	listener := must(inLab(func() (net.Listener, error) { return net.Listen("tcp", address) }))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
	return listener.Addr()
}

// distant returns a port of the workstation that leads to a host's sshd, a round trip away. The lab's kernel may have no netem.
func distant(t *testing.T, host int, roundTrip time.Duration) (port int) {
	type packet struct {
		data []byte
		due  time.Time
	}
	carry := func(to io.WriteCloser, from io.Reader) {
		underWay := make(chan packet, 1<<14)
		go func() {
			defer close(underWay)
			buffer := make([]byte, 1<<16)
			for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
				underWay <- packet{slices.Clone(buffer[:n]), time.Now().Add(roundTrip / 2)}
			}
		}()
		for p := range underWay {
			<-time.After(time.Until(p.due))
			_, _ = to.Write(p.data)
		}
		_ = to.Close()
	}
	return accept(t, "127.0.0.1:0", func(near net.Conn) {
		<-time.After(roundTrip) // TCP's own handshake
		if far, err := dialInLab(t.Context(), "tcp", fmt.Sprintf("10.77.0.%d:22", 10+host)); err == nil {
			go carry(far, near)
			carry(near, far)
		}
	}).(*net.TCPAddr).Port
}

func TestBenchSpeed(t *testing.T) {
	c, f := newCluster(t, "ecw", "ecw", "ecw", "w"), newFigures(t)
	c.up(t) // which leaves the images on the hosts
	c.slipway("remove", "--force").ok(t)
	var far string
	for host := 1; host <= 3; host++ {
		far += fmt.Sprintf("Host 10.77.0.%d\n  HostName 127.0.0.1\n  Port %d\n", 10+host, distant(t, host, 100*time.Millisecond))
	}
	unchanged := func(suffix string) {
		before := c.containers(t)
		for _, command := range [][]string{{"up", "--timings"}, {"plan"}} {
			contains(t, f.time(t, c, command[0]+", no change, 3 hosts"+suffix, command...).stdout, "Nothing to do")
		}
		same(t, "the containers", before, c.containers(t))
	}
	for range runs() {
		c.shape(t, "ecw")
		f.time(t, c, "new cluster, ecw", "up", "--timings")
		f.add("new cluster, ecw, floor", c.clusterFloor(t, 1).Seconds())
		c.slipway("remove", "--force").ok(t)

		c.shape(t, "ecw ecw ecw")
		f.time(t, c, "new cluster, ecw ecw ecw", "up", "--timings")
		f.add("new cluster, ecw ecw ecw, floor", c.clusterFloor(t, 1, 2, 3).Seconds())
		c.up(t) // which labels the nodes again
		unchanged("")
		c.run(far, "sh", "-c", "cat >~/.ssh/config").ok(t)
		unchanged(", 100 ms away")
		c.run("", "sh", "-c", "rm ~/.ssh/config").ok(t)

		calm()
		c.withoutOutage(t, []int{1, 2, 3}, func() {
			r := c.slipway("cert", "rotate")
			r.ok(t)
			t.Log(r.stderr)
			f.add("cert rotate, 3 hosts", r.took.Seconds())
		})

		c.shape(t, "ecw ecw ecw w")
		f.time(t, c, "add a worker", "up", "--timings")
		f.add("add a worker, floor", c.workerFloor(t, 4).Seconds())
		c.shape(t, "ecw ecw ecw")
		c.up(t)
		t.Log(f.time(t, c, "remove, 3 hosts", "remove", "--force").stderr)
	}
}
