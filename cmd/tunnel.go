package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
)

func (p *program) tunnelCommand() *cli.Command {
	return &cli.Command{
		Name: "tunnel", Usage: "forward a local port to the API server over SSH, until interrupted",
		Flags: append(hostFlags(),
			&cli.UintFlag{Name: "port", Usage: "the `PORT` on 127.0.0.1", DefaultText: "any free port"},
			&cli.StringFlag{
				Name: "kubeconfig", TakesFile: true, Usage: "the kubeconfig `FILE` to write",
				DefaultText: "kube_config_NAME.tunnel.yml",
			},
		),
		Action: p.tunnel,
	}
}

func (p *program) tunnel(c *cli.Context) error {
	file, err := p.load(c)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", c.Uint("port")))
	if err != nil {
		return fmt.Errorf("%w\nchoose another --port", err)
	}
	defer listener.Close()
	usual := cluster.KubeconfigPath(file)
	path := cmp.Or(c.String("kubeconfig"), strings.TrimSuffix(usual, filepath.Ext(usual))+".tunnel"+filepath.Ext(usual))
	// The file is deleted at the end, so it must not be a file that the user already had.
	if _, err := os.Lstat(path); err == nil && c.IsSet("kubeconfig") {
		return fmt.Errorf("%s exists already: choose another --kubeconfig, or delete the file", path)
	}
	ctx, stop := p.untilInterrupted(c.Context)
	defer stop()
	defer os.Remove(path)
	return cluster.Tunnel(ctx, file, p.options(c), listener, func(kubeconfig string) error {
		return errors.Join(os.WriteFile(path, []byte(kubeconfig), 0o600),
			p.result(fmt.Sprintf("Forwarding %s to the API until interrupted. Try: kubectl --kubeconfig %s get nodes\n",
				listener.Addr(), path)))
	})
}
