package cmd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func importFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name: "tfstate", TakesFile: true,
			Usage: "first write cluster.yml and RKE's state from Terraform's state `FILE`; - reads standard input",
		},
		&cli.StringFlag{Name: "resource", Usage: "with --tfstate: the `ADDRESS` of the rke_cluster, if there are several"},
		&cli.StringFlag{
			Name:  "from-host",
			Usage: "first write cluster.yml from RKE's state, read through the cluster's host `USER@HOST[:PORT]`",
		},
		&cli.StringFlag{Name: "ssh-key", TakesFile: true, Usage: "with --from-host: the `FILE` of the SSH key"},
	}
}

func checkImportFlags(c *cli.Context) error {
	imports := c.IsSet("tfstate") || c.IsSet("from-host")
	continues := c.Bool("finish") || c.Bool("rollback") || c.IsSet("addon")
	switch {
	case c.IsSet("tfstate") && c.IsSet("from-host"):
		return errors.New("--tfstate and --from-host both write cluster.yml: give one of them")
	case c.IsSet("resource") && !c.IsSet("tfstate"):
		return errors.New("--resource needs --tfstate")
	case c.IsSet("ssh-key") && !c.IsSet("from-host"):
		return errors.New("--ssh-key needs --from-host: otherwise set ssh_key_path in cluster.yml")
	case imports && continues:
		return errors.New("--tfstate and --from-host are for an adoption that has not begun: leave that flag out")
	}
	return nil
}

// fileForAdoption writes cluster.yml if a flag asks for that, and reads it. It notes in the adoption what it has found.
func (p *program) fileForAdoption(c *cli.Context, a *cluster.Adoption) (*config.Config, error) {
	err := checkImportFlags(c)
	switch {
	case err != nil:
	case !c.IsSet("tfstate") && !c.IsSet("from-host"):
	case cluster.AdoptionHasBegun(c.String("config")):
		p.log.Warnf("Slipway has a state for %s already, so the run goes on with that file and that state",
			c.String("config"))
	case c.IsSet("tfstate"):
		a.Terraform, err = p.importTerraform(c)
	case c.IsSet("from-host"):
		err = p.importFromHost(c)
	}
	if err != nil {
		return nil, err
	}
	file, err := p.load(c)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s\nname the file of RKE's last run with --config; "+
			"if there is no such file, --from-host USER@HOST or --tfstate FILE writes it", c.String("config"))
	}
	// An older cluster's file is rarely valid, and its owner needs to hear of all blockers at once.
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok && file != nil && len(file.Nodes) > 0 {
		a.Problems, err = invalid.Problems, nil
	}
	return file, err
}

const holdsSecrets = "it may hold SSH keys and passwords, so keep it out of git"

func (p *program) importTerraform(c *cli.Context) (address string, err error) {
	var from io.Reader = p.stdin
	if name := c.String("tfstate"); name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", fmt.Errorf("%w\nfor a remote state, run `terraform state pull | slipway adopt --tfstate -`", err)
		}
		defer file.Close()
		from = file
	}
	address, err = cluster.ImportTerraform(c.String("config"), from, c.String("resource"))
	if err == nil {
		p.log.Infof("wrote %s, and RKE's state beside it, from %s; %s", c.String("config"), address, holdsSecrets)
	}
	return address, err
}

func (p *program) importFromHost(c *cli.Context) (err error) {
	key := c.String("ssh-key")
	// A path in a cluster file would count from that file's folder.
	if key != "" && !strings.HasPrefix(key, "~") {
		if key, err = filepath.Abs(key); err != nil {
			return fmt.Errorf("--ssh-key: %w", err)
		}
	}
	source, err := cluster.ImportFromHost(c.Context, c.String("config"), c.String("from-host"), key, p.options(c))
	if err == nil {
		p.display.finish()
		p.log.Infof("wrote %s from RKE's state in %s; %s", c.String("config"), source, holdsSecrets)
	}
	return err
}
