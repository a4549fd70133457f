package cmd

import (
	"errors"

	"github.com/urfave/cli/v2"
)

// The bash and zsh scripts ask the program for the completions, so they never go out of date. They never pass a "--",
// which would make the program run the command.
const (
	bashCompletion = `_slipway() {
	local current=${COMP_WORDS[COMP_CWORD]} words=("${COMP_WORDS[@]:0:COMP_CWORD}")
	[[ " ${words[*]} " == *" -- "* || ${words[COMP_CWORD-1]} == --*config ]] && return
	[[ $current == -* ]] && words+=(-)
	COMPREPLY=($(compgen -W "$(SHELL=bash "${words[@]}" --generate-bash-completion 2>/dev/null)" -- "$current"))
}
complete -o default -F _slipway slipway
`
	// The zsh script works both when it is sourced and as a file in zsh's fpath.
	zshCompletion = `#compdef slipway
_slipway() {
	local -a asked=("${(@)words[1,CURRENT-1]}") found
	if [[ " $asked " != *" -- "* && $words[CURRENT-1] != --*config ]]; then
		[[ $words[CURRENT] == -* ]] && asked+=(-)
		found=(${(f)"$(SHELL=bash "${(@)asked}" --generate-bash-completion 2>/dev/null)"})
	fi
	compadd -a found || _files
}
if [[ $funcstack[1] == _slipway ]]; then _slipway "$@"; else compdef _slipway slipway; fi
`
)

func (p *program) completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a shell completion script, for example: source <(slipway completion bash)",
		ArgsUsage: "bash|zsh|fish",
		Action: func(c *cli.Context) error {
			switch c.Args().First() {
			case "bash":
				return p.result(bashCompletion)
			case "zsh":
				return p.result(zshCompletion)
			case "fish":
				script, err := c.App.ToFishCompletion()
				return errors.Join(err, p.result(script))
			}
			return errors.New("the shell is missing or unknown: use bash, zsh or fish")
		},
	}
}

func (p *program) manCommand() *cli.Command {
	return &cli.Command{
		Name: "man", Usage: "print the manual page, for example: slipway man | man -l -",
		Action: func(c *cli.Context) error {
			page, err := c.App.ToManWithSection(1)
			return errors.Join(err, p.result(page))
		},
	}
}
