package cmd

import (
	"fmt"
	"path"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show the cluster's health; exit with code 1 if the cluster is unhealthy",
		Flags: append(hostFlags(), outputFlag("text, json, prometheus")), Action: p.status,
	}
}

func (p *program) status(c *cli.Context) error {
	file, err := p.load(c)
	if err != nil {
		return err
	}
	status, err := cluster.GetStatus(c.Context, file, p.quietOptions(c))
	if err != nil {
		return err
	}
	switch c.String("output") {
	case "json":
		err = resultJSON(p, status)
	case "prometheus":
		err = p.result(statusMetrics(file, status, time.Now()))
	default:
		err = p.result(statusText(status))
	}
	if err == nil && !status.Healthy {
		return exitCode(1)
	}
	return err
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// aligned turns the tabs of some rows into columns.
func aligned(rows string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, rows)
	_ = table.Flush() // a Builder takes every write
	return text.String()
}

func tunnelText(h cluster.HostStatus) string {
	if h.Connected == nil {
		return ""
	}
	connected := either(*h.Connected, ", connected", ", not connected")
	text := either(h.Edge, ", edge", "") + either(h.Pending, ", pending", "") + connected
	if !h.LastContact.IsZero() {
		text += ", last contact " + h.LastContact.Format(time.RFC3339)
	}
	return text + either(h.ThroughTunnel, ", SSH through the tunnel", "")
}

func containerText(c cluster.ContainerStatus) string {
	if c.Healthy {
		return "healthy"
	}
	return either(c.Running, "unhealthy", "stopped")
}

func memberText(m cluster.MemberStatus) (role, details string) {
	details = fmt.Sprintf("%s, %.1f MB", m.Version, float64(m.Bytes)/1e6)
	switch {
	case !m.Healthy:
		return "down", ""
	case m.Leader:
		return "leader", details
	case m.Learner:
		return "learner", details
	}
	return "follower", details
}

func statusText(s cluster.Status) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, h := range s.Hosts {
		ready := either(h.Ready, "Ready", "not Ready") + either(h.Cordoned, ", cordoned", "")
		docker := either(h.Reachable, "Docker "+h.Docker, "unreachable")
		pending := either(len(h.PendingChanges) > 0, "; pending: "+strings.Join(h.PendingChanges, ", "), "")
		fmt.Fprintf(table, "%s\t%s\t%s %s%s%s\n", h.Name, ready, h.Roles, docker, tunnelText(h), pending)
		for _, c := range h.Containers {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", c.Name, containerText(c), path.Base(c.Image))
		}
	}
	for _, pod := range s.ControlPlane {
		fmt.Fprintf(table, "%s\t%s\tin the host cluster\n", pod.Name, either(pod.Ready, "ready", "not ready"))
	}
	fmt.Fprintln(table, "\t\t")
	for _, m := range s.Etcd {
		role, details := memberText(m)
		fmt.Fprintf(table, "%s\t%s\t%s\n", m.Name, role, details)
	}
	_ = table.Flush() // a Builder takes every write
	fmt.Fprintf(&text, "\nFirst certificate to expire: %s, on %s\n", s.Certificate.Name,
		s.Certificate.Expires.Format(time.DateOnly))
	if newest := s.NewestSnapshot; newest != nil {
		fmt.Fprintf(&text, "Newest snapshot: %s, of %s\n", newest.Name, newest.Time.Format(time.RFC3339))
	} else {
		text.WriteString("Newest snapshot: none\n")
	}
	if len(s.Rotations) > 0 {
		fmt.Fprintf(&text, "Rotations under way: %s\n", strings.Join(s.Rotations, ", "))
	}
	if s.Rehearsal {
		text.WriteString("Rehearsal: only etcd and the API servers run\n")
	}
	switch s.Adoption {
	case "converted":
		text.WriteString(
			"Adoption: not finished. Run `slipway adopt --finish`, or go back with `slipway adopt --rollback`\n")
	case "finishing":
		text.WriteString("Adoption: partly finished. Run `slipway adopt --finish` again\n")
	}
	if len(s.Leftovers) > 0 {
		text.WriteString("\nLeft from RKE:\n")
	}
	for _, left := range s.Leftovers {
		fmt.Fprintf(&text, "  %s\n    next: %s\n", left.What, left.Next)
	}
	if s.Healthy {
		return text.String() + "\nThe cluster is healthy.\n"
	}
	return text.String() + "\nThe cluster is unhealthy:\n  " + strings.Join(s.Problems, "\n  ") + "\n"
}

func gauge(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// statusMetrics writes the status in Prometheus' text format, which requires a metric's samples to be together.
func statusMetrics(file *config.Config, s cluster.Status, now time.Time) string {
	var names []string
	samples := map[string]string{}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	add := func(name string, value int64, labels ...string) {
		name = "slipway_" + name
		if samples[name] == "" {
			names, samples[name] = append(names, name), "# TYPE "+name+" gauge\n"
		}
		pairs := `cluster="` + escape(file.ClusterName) + `"`
		for i := 0; i < len(labels); i += 2 {
			pairs += "," + labels[i] + `="` + escape(labels[i+1]) + `"`
		}
		samples[name] += fmt.Sprintf("%s{%s} %d\n", name, pairs, value)
	}
	add("healthy", gauge(s.Healthy))
	add("status_timestamp_seconds", now.Unix())
	for _, h := range s.Hosts {
		add("host_reachable", gauge(h.Reachable), "host", h.Name)
		add("node_ready", gauge(h.Ready), "host", h.Name)
		add("node_pending_changes", int64(len(h.PendingChanges)), "host", h.Name)
		if h.Connected != nil {
			add("node_connected", gauge(*h.Connected), "host", h.Name)
		}
		if !h.LastContact.IsZero() {
			add("node_last_contact_timestamp_seconds", h.LastContact.Unix(), "host", h.Name)
		}
		for _, c := range h.Containers {
			add("container_healthy", gauge(c.Healthy), "host", h.Name, "container", c.Name)
		}
	}
	for _, m := range s.Etcd {
		add("etcd_member_healthy", gauge(m.Healthy), "member", m.Name)
		add("etcd_member_leader", gauge(m.Leader), "member", m.Name)
		add("etcd_size_bytes", m.Bytes, "member", m.Name)
	}
	add("certificate_expiry_timestamp_seconds", s.Certificate.Expires.Unix())
	if interval := file.Services.Etcd.Schedule(); interval > 0 {
		add("snapshot_interval_seconds", int64(interval.Seconds()))
	}
	if s.NewestSnapshot != nil {
		add("snapshot_timestamp_seconds", s.NewestSnapshot.Time.Unix())
	}
	var text strings.Builder
	for _, name := range names {
		text.WriteString(samples[name])
	}
	return text.String()
}
