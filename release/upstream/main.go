// Command upstream compares the version table with what its makers have published since. It needs a network.
//
//	upstream patches                    lists the images that have a newer patch
//	upstream vulnerabilities PROGRAM…   lists the known vulnerabilities of Slipway and of the images; PROGRAM is govulncheck
//
// It exits with 1 if something should be updated, or if it could not find out.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	switch {
	case len(args) == 1 && args[0] == "patches":
		return checkPatches(ctx, os.Stdout, tableImages())
	case len(args) > 1 && args[0] == "vulnerabilities":
		codeErr := checkCode(ctx, os.Stdout, govulncheck(args[1:], "source"))
		return errors.Join(codeErr, checkVulnerabilities(ctx, os.Stdout, tableImages(), govulncheck(args[1:], "query")))
	}
	return errors.New("run `make check-versions` or `make check-vulnerabilities`")
}

// tableImages lists the built-in images of every supported minor.
func tableImages() []string {
	var all []string
	for _, version := range config.Versions() {
		all = append(all, new(config.Config).Images(version).All()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
