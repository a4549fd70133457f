package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// A finding is a way in which govulncheck has seen a vulnerability in a program.
type finding struct {
	ID    string `json:"osv"`
	Fixed string `json:"fixed_version"`
	// Trace begins at the vulnerable code. It names a function only if the program can call that function.
	Trace []struct {
		Module   string `json:"module"`
		Version  string `json:"version"`
		Function string `json:"function"`
	} `json:"trace"`
}

// checkCode fails for a vulnerability that Slipway can reach, and that has a fix. It only prints those with no fix.
func checkCode(ctx context.Context, out io.Writer, scan query) error {
	scanned, err := answerAbout(ctx, scan, "./cmd/slipway")
	if err != nil {
		return err
	}
	summaries, reached := map[string]string{}, map[string]finding{}
	for _, a := range scanned.advisories {
		summaries[a.ID] = a.Summary
	}
	for _, f := range scanned.findings {
		if len(f.Trace) > 0 && f.Trace[0].Function != "" {
			reached[f.ID] = f
		}
	}
	var fixable []error
	for _, id := range slices.Sorted(maps.Keys(reached)) {
		f := reached[id]
		release := f.Trace[0].Module + "@" + f.Trace[0].Version
		if f.Fixed != "" {
			fixable = append(fixable, fmt.Errorf("%s: %s, fixed in %s: %s", release, id, f.Fixed, summaries[id]))
		} else if _, err := fmt.Fprintf(out, "%s: %s has no fix: %s\n", release, id, summaries[id]); err != nil {
			return err
		}
	}
	if fixable == nil {
		return nil
	}
	return fmt.Errorf("update go.mod, or release/go-version for stdlib:\n%w", errors.Join(fixable...))
}
