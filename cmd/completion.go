package cmd

import (
	"errors"

	"github.com/urfave/cli/v2"
)

// Both ask the program itself, so they never go stale. A "--" would make it run the command, and is never passed.
const (
	bashCompletion = `_slipway() {
	local current=${COMP_WORDS[COMP_CWORD]} words=("${COMP_WORDS[@]:0:COMP_CWORD}")
	[[ " ${words[*]} " == *" -- "* || ${words[COMP_CWORD-1]} == --*config ]] && return
	[[ $current == -* ]] && words+=(-)
	COMPREPLY=($(compgen -W "$(SHELL=bash "${words[@]}" --generate-bash-completion 2>/dev/null)" -- "$current"))
}
complete -o default -F _slipway slipway
`
	zshCompletion = "autoload -U +X bashcompinit && bashcompinit\n" + bashCompletion
)

func (p *program) completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a completion script, as in: source <(slipway completion bash)", ArgsUsage: "bash|zsh|fish",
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
			return errors.New("name the shell: bash, zsh or fish")
		},
	}
}
