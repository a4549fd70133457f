package cmd

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) validateCommand() *cli.Command {
	return &cli.Command{
		Name: "validate", Usage: "check cluster.yml and its local manifests, without connecting to any host",
		Flags:  []cli.Flag{configFlag(), overlayFlag(), strictFlag(), outputFlag("text, json")},
		Action: p.validate,
	}
}

type validation struct {
	Valid    bool            `json:"valid"`
	Errors   config.Problems `json:"errors"`
	Warnings config.Problems `json:"warnings"`
	Config   *config.Config  `json:"config,omitempty"`
}

func (p *program) validate(c *cli.Context) error {
	if c.String("output") != "json" {
		file, err := p.load(c)
		if err == nil {
			err = cluster.Validate(c.Context, file)
		}
		if err != nil {
			return err
		}
		return p.result(file.Origin() + " is valid.\n")
	}
	file, err := read(c)
	if err == nil {
		err = cluster.Validate(c.Context, file)
	}
	v := validation{Valid: err == nil, Errors: config.Problems{}, Warnings: config.Problems{}}
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		v.Errors = invalid.Problems
	} else if err != nil {
		v.Errors = config.Problems{{Message: err.Error()}}
	}
	if file != nil {
		v.Warnings, v.Config = append(v.Warnings, file.Warnings()...), file.Shown()
	}
	if err := resultJSON(p, v); err != nil || v.Valid {
		return err
	}
	return exitCode(1)
}
