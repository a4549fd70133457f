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
		Flags:  hostFlags(),
		Action: p.version,
	}
}

func (p *program) version(c *cli.Context) error {
	if err := p.result("Slipway Version: " + buildVersion() + "\n"); err != nil {
		return err
	}
	file, err := p.load(c)
	if errors.Is(err, fs.ErrNotExist) && !c.IsSet("config") {
		return nil
	} else if err != nil {
		return err
	}
	options := p.options(c)
	options.Progress = nil
	version, err := cluster.ServerVersion(c.Context, file, options)
	if err != nil {
		return err
	}
	return p.result("Server Version: " + version + "\n")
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
