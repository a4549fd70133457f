package cmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func dryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "show the plan of the next phase, and change nothing"}
}

func (p *program) certCommand() *cli.Command {
	return &cli.Command{Name: "cert", Usage: "list, rotate and request certificates", Subcommands: []*cli.Command{
		{
			Name: "list", Usage: "list the certificates, when they expire, and whether the hosts use them",
			Flags: append(hostFlags(), outputFlag("text, json")), Action: p.withFile(p.listCertificates),
		},
		{
			Name: "rotate", Usage: "replace keys and certificates, with no outage", Action: p.withFile(p.rotate),
			Flags: append(hostFlags(), dryRunFlag(), archiveFlag(), yesFlag(), p.eventsFlag(),
				&cli.StringSliceFlag{
					Name: "service",
					Usage: "rotate only the certificates of a `SERVICE`: " +
						strings.Join(cluster.RotatableServices(), ", "),
				},
				&cli.BoolFlag{Name: "rotate-ca", Usage: "replace the CAs too"},
				&cli.BoolFlag{
					Name:  "service-account",
					Usage: "sign service-account tokens with a new key; the old key stays valid until --finish",
				},
				&cli.BoolFlag{Name: "finish", Usage: "continue a rotation that has paused"},
				&cli.BoolFlag{
					Name: "force", Usage: "continue even if pods, Secrets or offline edge nodes depend on the old key",
				},
				&cli.StringFlag{
					Name: "cert-dir", TakesFile: true, Usage: "with --rotate-ca, the `FOLDER` with your own new CAs",
				}),
		},
		{
			Name: "generate-csr", Usage: "write keys and certificate signing requests for your own CA to sign",
			Action: p.withFile(p.generateCSRs),
			Flags: append(hostFlags(), certDirFlag(), &cli.BoolFlag{
				Name:  "ask-hosts",
				Usage: "ask the hosts for their IP addresses and add them; use this if the hosts are behind NAT",
			}),
		},
	}}
}

func (p *program) listCertificates(c *cli.Context, file *config.Config) error {
	list, err := cluster.ListCertificates(c.Context, file, p.quietOptions(c))
	if err != nil {
		return err
	} else if c.String("output") == "json" {
		return resultJSON(p, list)
	}
	var rows strings.Builder
	rows.WriteString("NAME\tEXPIRES\tHOSTS\tAS IN THE STATE\n")
	for _, entry := range list {
		verdict := either(len(entry.Served) > 0, "yes, served", "yes")
		hosts := strings.Join(entry.Hosts, ", ")
		switch {
		case len(entry.Differs) > 0:
			verdict = "no, on " + strings.Join(entry.Differs, ", ")
		case len(entry.Unchecked) > 0:
			verdict = "unknown on " + strings.Join(entry.Unchecked, ", ")
		case hosts == "":
			hosts, verdict = "-", "-"
		}
		if len(entry.Hosts) > 5 {
			hosts = fmt.Sprint(len(entry.Hosts), " hosts")
		}
		expires := entry.Expires.Format(time.DateOnly) + either(time.Now().After(entry.Expires), " (expired)", "")
		fmt.Fprintf(&rows, "%s\t%s\t%s\t%s\n", entry.Name, expires, hosts, verdict)
	}
	return p.result(aligned(rows.String()))
}

func (p *program) rotate(c *cli.Context, file *config.Config) error {
	r := cluster.Rotation{
		Services: c.StringSlice("service"), CA: c.Bool("rotate-ca"), ServiceAccount: c.Bool("service-account"),
		Finish: c.Bool("finish"), Force: c.Bool("force"), Preview: c.Bool("dry-run"),
	}
	done, err := cluster.Rotate(c.Context, file, p.options(c), r)
	if err != nil {
		return err
	}
	var text string
	for _, pause := range done.Pauses {
		text += pauseText(pause)
	}
	if r.Preview && p.json.wanted {
		return p.showPlan(done.Plan, nil)
	}
	if r.Preview {
		return p.result(renderPlan(done.Plan) + text)
	}
	if text == "" {
		return p.result("The rotation is done. The kubeconfig is " + cluster.KubeconfigPath(file) + "\n")
	}
	return cmp.Or(p.result(text), error(paused))
}

func pauseText(pause cluster.Pause) string {
	list := "  " + strings.Join(pause.Dependents, "\n  ") + "\n"
	var offline string
	if len(pause.Offline) > 0 {
		offline = "These edge nodes are offline. The next phase would end their tunnel, and only SSH to their " +
			"addresses could bring them back:\n  " + strings.Join(pause.Offline, "\n  ") + "\n"
	}
	const bothTrusted = "The rotation has paused: both CAs are trusted, and the old CA still issues certificates. "
	// A CA rotation and a service-account rotation can both be in progress, and then --finish alone is refused.
	finish := "slipway cert rotate " + either(pause.ServiceAccount, "--service-account", "--rotate-ca") + " --finish"
	switch {
	case pause.Switched:
		return "The rotation has paused: the new CAs issue certificates, and the old ones are still trusted. " +
			offline +
			"When these nodes are back online, run: " + finish + " (--force continues without them)\n"
	case !pause.ServiceAccount && len(pause.Dependents) == 0:
		return bothTrusted + offline + "When these nodes are back online, run: " + finish + "\n"
	case !pause.ServiceAccount:
		return bothTrusted + offline + "These pods started before they had the new CA:\n" +
			list + "Restart the pods that read the CA only when they start, then run: " + finish + "\n"
	case len(pause.Dependents) > 0:
		return "Tokens are signed with the new key, and both keys are accepted. " +
			"These pods and Secrets may still have a token that was signed with the old key:\n" +
			list + "Restart the pods and create the Secrets again, then run: " + finish + "\n"
	}
	return "Tokens are signed with the new key, and both keys are accepted. To remove the old key, run: " + finish +
		"\n"
}

func (p *program) generateCSRs(c *cli.Context, file *config.Config) error {
	requests, err := cluster.GenerateCSRs(c.Context, file, p.options(c), c.Bool("ask-hosts"))
	if err != nil {
		return err
	}
	text := "The keys and requests are in " + cmp.Or(c.String("cert-dir"), cluster.DefaultCertDir(file.Path())) + ".\n"
	for _, ca := range slices.Sorted(maps.Keys(requests)) {
		text += "For the CA " + ca + ".pem:\n  " + strings.Join(requests[ca], "\n  ") + "\n"
	}
	return p.result(text + "Put each certificate beside its request as NAME.pem, with its CA, and run: " +
		"slipway up --custom-certs\n" +
		"Only kube-ca.pem is required: Slipway creates each other CA that is missing, and that CA's certificates.\n")
}

func (p *program) encryptCommand() *cli.Command {
	rotate := func(c *cli.Context, file *config.Config) error {
		plan, err := cluster.RotateEncryptionKey(c.Context, file, p.options(c), c.Bool("dry-run"))
		if err != nil {
			return err
		} else if c.Bool("dry-run") {
			return p.showPlan(plan, nil)
		}
		return p.result("Every Secret is encrypted with the new key, and the old key is removed.\n")
	}
	return &cli.Command{Name: "encrypt", Usage: "manage the encryption of Secrets in etcd", Subcommands: []*cli.Command{
		{
			Name: "rotate-key", Usage: "encrypt every Secret with a new key",
			Flags:  append(hostFlags(), dryRunFlag(), archiveFlag(), yesFlag(), p.eventsFlag()),
			Action: p.withFile(rotate),
		},
	}}
}
