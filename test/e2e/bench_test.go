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
	// against has the figure by which a figure is divided, if that is not its floor.
	against map[string]string
}

func newFigures(t *testing.T) *figures {
	f := &figures{taken: map[string][]float64{}, against: map[string]string{}}
	t.Cleanup(func() {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "\nWORK\tMEDIAN\tRATIO\tRUNS")
		for _, name := range f.names {
			ratio := ""
			if floor := f.taken[cmp.Or(f.against[name], name+", floor")]; floor != nil {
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
	logTimings(t, name, r.stderr)
	f.add(name, r.took.Seconds())
	return r
}

func logTimings(t *testing.T, name, output string) {
	t.Helper()
	if _, timings, timed := strings.Cut(output, "STAGE  "); timed {
		t.Logf("%s\nSTAGE  %s", name, timings)
	}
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
