package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func configFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "config", Value: "cluster.yml", EnvVars: []string{"RKE_CONFIG"}, TakesFile: true,
		Usage: "the cluster `FILE`",
	}
}

// A pathList is a flag that can be repeated. Unlike a list of strings, it is not split at commas.
type pathList []string

func (l *pathList) String() string { return strings.Join(*l, " ") }

// Set implements [flag.Value].
func (l *pathList) Set(path string) error {
	*l = append(*l, path)
	return nil
}

func overlayFlag() cli.Flag {
	return &cli.GenericFlag{
		Name: "overlay", Value: new(pathList), TakesFile: true,
		Usage: "merge a `FILE` over the cluster file; can be repeated",
	}
}

func strictFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "strict", Usage: "fail on keys in cluster.yml that are unknown, repeated or have no effect",
	}
}

// hostFlags returns the flags of every command that connects to hosts.
func hostFlags() []cli.Flag {
	return []cli.Flag{
		configFlag(), overlayFlag(),
		&cli.BoolFlag{Name: "ssh-agent-auth", Usage: "try every key in the SSH agent"},
		&cli.BoolFlag{Name: "strict-host-keys", Usage: "refuse a host whose SSH host key is not known"},
		&cli.BoolFlag{Name: "ignore-docker-version", Usage: "do not check Docker's version"},
		&cli.BoolFlag{Name: "local", Usage: "use this machine as the only node, without SSH"},
		&cli.IntFlag{Name: "parallel", DefaultText: "change 50, read 250", Usage: "work on at most `N` hosts at a time",
			Action: func(_ *cli.Context, n int) error {
				if n < 1 {
					return fmt.Errorf("--parallel is %d: use 1 or more", n)
				}
				return nil
			}},
	}
}

func planFlags() []cli.Flag {
	return []cli.Flag{
		strictFlag(),
		&cli.BoolFlag{Name: "disable-port-check", Usage: "do not check the ports between hosts"},
		&cli.StringSliceFlag{
			Name: "limit", Usage: "change only the nodes of a `POOL`, or one node; separate several with commas",
		},
		&cli.BoolFlag{Name: "update-only", Usage: "do not change the running etcd and control-plane containers"},
		&cli.BoolFlag{
			Name:  "prune-data",
			Usage: "also delete CustomResourceDefinitions, namespaces and volumes that were removed from cluster.yml",
		},
		&cli.BoolFlag{Name: "rename", Usage: "rename the cluster on these hosts to the cluster_name in cluster.yml"},
		skipAddOnsFlag(), archiveFlag(), customCertsFlag(), certDirFlag(),
	}
}

func skipAddOnsFlag() cli.Flag {
	return &cli.BoolFlag{Name: "skip-addons", Usage: "do not apply or delete your own manifests and Helm charts"}
}

func customCertsFlag() cli.Flag {
	return &cli.BoolFlag{Name: "custom-certs", Usage: "use your own CAs and certificates, from --cert-dir"}
}

func certDirFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "cert-dir", TakesFile: true,
		Usage: "the `FOLDER` of your own certificates (default: NAME_certs beside the cluster file)",
	}
}

func yesFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "yes", Aliases: []string{"y"},
		Usage: "do not ask before removing nodes, deleting objects or replacing data; " +
			"required for these changes when there is no terminal",
	}
}

func previewFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "show the plan, and change nothing"}
}

func dindFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dind", Hidden: true, Action: refuseFlag(
		"--dind is not supported: for a throw-away cluster on this machine, run `make demo` in Slipway's source")}
}

func refuseFlag(message string) func(*cli.Context, bool) error {
	return func(_ *cli.Context, set bool) error {
		if set {
			return errors.New(message)
		}
		return nil
	}
}

func outputFlag(formats string) *cli.StringFlag {
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "`FORMAT`: " + formats,
		Action: func(_ *cli.Context, format string) error {
			if !slices.Contains(strings.Split(formats, ", "), format) {
				return fmt.Errorf("--output is %q: use one of %s", format, formats)
			}
			return nil
		},
	}
}

func read(c *cli.Context) (*config.Config, error) {
	reader := config.Reader{Strict: c.Bool("strict"), Local: c.Bool("local"), SSHUser: cluster.SSHUsers()}
	if overlays, ok := c.Generic("overlay").(*pathList); ok {
		reader.Overlays = *overlays
	}
	return reader.Load(c.String("config"))
}

func hasFlag(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name })
}

// load reads the cluster file, and logs its warnings.
func (p *program) load(c *cli.Context) (*config.Config, error) {
	if c.IsSet("cert-dir") && !c.Bool("custom-certs") && hasFlag(c.Command, "custom-certs") {
		p.log.Warn("--cert-dir has no effect without --custom-certs")
		if err := c.Set("cert-dir", ""); err != nil {
			return nil, err
		}
	}
	file, err := read(c)
	if file != nil {
		saveMemory(len(file.Nodes))
		p.statePath, p.secrets = file.Path(), sync.OnceValue(file.Secrets)
		for _, warning := range file.Warnings() {
			warning.File = cmp.Or(warning.File, file.Origin())
			p.log.Warn(warning)
		}
	}
	return file, err
}

func (p *program) options(c *cli.Context) cluster.Options {
	o := cluster.Options{
		Log:                 p.log,
		Progress:            p.display.show,
		Interrupt:           p.interrupt,
		Parallel:            c.Int("parallel"),
		Rename:              c.Bool("rename"),
		SkipPortCheck:       c.Bool("disable-port-check"),
		UpdateOnly:          c.Bool("update-only"),
		SSHAgentAuth:        c.Bool("ssh-agent-auth"),
		StrictHostKeys:      c.Bool("strict-host-keys"),
		IgnoreDockerVersion: c.Bool("ignore-docker-version"),
		Limit:               c.StringSlice("limit"),
		PruneData:           c.Bool("prune-data"),
		DeleteVolumes:       c.Bool("delete-volumes"),
		SkipAddOns:          c.Bool("skip-addons"),
		ImageArchive:        c.String("images"),
		CertDir:             c.String("cert-dir"),
		SnapshotKeyFile:     os.Getenv("SLIPWAY_SNAPSHOT_KEY_FILE"),
		AgeKeyFile:          os.Getenv("SLIPWAY_AGE_KEY_FILE"),
		StatePassphrase:     config.Secret(os.Getenv("SLIPWAY_STATE_PASSPHRASE")),
	}
	if o.CertDir == "" && c.Bool("custom-certs") {
		o.CertDir = cluster.DefaultCertDir(cmp.Or(p.statePath, c.String("config")))
	}
	if events := p.json.events; events != nil {
		o.Progress = func(e cluster.Event) { events.show(e); p.display.show(e) }
	}
	if isTerminal(p.stdin) {
		o.Passphrase, o.Confirm = p.passphrase, p.confirmPlan
	}
	if c.Bool("yes") {
		o.Confirm = p.agree
	}
	return o
}

// quietOptions returns the options for a command that shows no progress.
func (p *program) quietOptions(c *cli.Context) cluster.Options {
	o := p.options(c)
	o.Progress = nil
	return o
}

// withFile loads the cluster file for an action.
func (p *program) withFile(action func(*cli.Context, *config.Config) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		file, err := p.load(c)
		if err != nil {
			return err
		}
		return action(c, file)
	}
}
