package cmd

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst reorders a command line for the parser, which takes the global flags only before the command, and a
// command's flags only before its arguments.
func flagsFirst(app *cli.App, args []string) []string {
	if slices.Contains(args, "--generate-bash-completion") {
		return args
	}
	command := &cli.Command{Subcommands: app.Commands}
	var global, words, arguments []string
	rest := args[1:]
	for len(rest) > 0 && rest[0] != "--" {
		word, length := rest[0], 1
		own, globalFlag := flagLength(command.Flags, word), flagLength(app.Flags, word)
		switch subcommand := command.Command(word); {
		case own == 0 && globalFlag > 0 && globalFlag <= len(rest):
			length = globalFlag
			global = append(global, rest[:length]...)
		case strings.HasPrefix(word, "-") && own <= len(rest):
			length = max(own, 1)
			words = append(words, rest[:length]...)
		case subcommand != nil:
			command, words = subcommand, append(words, word)
		case command.ArgsUsage != "" && own == 0:
			arguments = append(arguments, word)
		default:
			// Leave the rest as it was typed, so that the parser reports the mistake clearly.
			return slices.Concat(args[:1], global, words, rest)
		}
		rest = rest[length:]
	}
	if len(rest) > 0 {
		words, arguments = append(words, "--"), append(arguments, rest[1:]...)
	}
	return slices.Concat(args[:1], global, words, arguments)
}

// flagLength is how many words a flag takes up with its value. It is 0 if the word is none of these flags.
func flagLength(flags []cli.Flag, word string) int {
	if !strings.HasPrefix(word, "-") {
		return 0
	}
	name, _, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
	for _, flag := range flags {
		if !slices.Contains(flag.Names(), name) {
			continue
		}
		if described, ok := flag.(cli.DocGenerationFlag); ok && described.TakesValue() && !hasValue {
			return 2
		}
		return 1
	}
	return 0
}
