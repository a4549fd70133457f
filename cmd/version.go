package cmd

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
)

func (p *program) versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "show the versions of Slipway and of the running cluster",
		Flags:  append(hostFlags(), outputFlag("text, json")),
		Action: p.version,
	}
}

type versions struct {
	Slipway string `json:"slipway"`
	Server  string `json:"server,omitempty"`
	Error   string `json:"error,omitempty"`
}

func (p *program) version(c *cli.Context) error {
	if c.String("output") == "json" {
		server, err := p.serverVersion(c)
		return errors.Join(resultJSON(p, versions{buildVersion(), server, errorText(p.withoutSecrets(err))}), err)
	}
	if err := p.result("Slipway Version: " + buildVersion() + "\n"); err != nil {
		return err
	}
	server, err := p.serverVersion(c)
	if server == "" {
		return err
	}
	return p.result("Server Version: " + server + "\n")
}

// serverVersion is empty in a folder with no cluster.yml.
func (p *program) serverVersion(c *cli.Context) (string, error) {
	file, err := p.load(c)
	if errors.Is(err, fs.ErrNotExist) && !c.IsSet("config") {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return cluster.ServerVersion(c.Context, file, p.quietOptions(c))
}

func buildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "devel"
	}
	return versionOf(info)
}

// versionOf describes a build. The commit comes from the build's VCS information, or else from its pseudo-version.
func versionOf(info *debug.BuildInfo) string {
	version, commit, changes := info.Main.Version, "", ""
	if version == "" || version == "(devel)" {
		version = "devel"
	}
	if m := regexp.MustCompile(`\d{14}-([0-9a-f]{12})`).FindStringSubmatch(version); m != nil {
		commit = m[1]
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" && setting.Value != "" {
			commit = setting.Value
		} else if setting.Key == "vcs.modified" && setting.Value == "true" {
			changes = ", with changes"
		}
	}
	if commit == "" {
		return version
	}
	return fmt.Sprintf("%s (commit %.12s%s)", version, commit, changes)
}
