package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A slip on the command line can put a secret anywhere: the shell splits a value
// that has no quotes, and a flag with no value takes the next. So the errors here
// name the flag, and repeat nothing that was meant for another.

// noArgs is cobra.NoArgs, which would print the argument.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf(`%s takes only flags, and got a word that belongs to none: put quotes around a value that has spaces, as in --webhook-url "URL on=harm"`, cmd.CommandPath())
}

// unknownCommand runs if no command is named. Its flags have been parsed by then,
// so the word is no part of a command's flag.
func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return root.Help()
	}
	advice := fmt.Sprintf("See '%s --help'", root.CommandPath())
	similar := root.SuggestionsFor(args[0])
	if len(similar) > 0 {
		advice = "Did you mean " + strings.Join(similar, " or ") + "?"
	}
	return fmt.Errorf("unknown command %q\n%s", args[0], advice)
}

func explainFlagError(cmd *cobra.Command, err error) error {
	invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err)
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	_, isMalformed := errors.AsType[*pflag.InvalidSyntaxError](err)
	switch {
	case isInvalid && isAFlag(invalid.GetValue()):
		err = lacksValue(invalid.GetFlag())
	case isUnknown && unknown.GetSpecifiedShortnames() != "":
		err = fmt.Errorf("unknown shorthand flag -%s: a flag's full name takes two dashes", unknown.GetSpecifiedName())
	case isMalformed:
		err = errors.New("bad flag syntax: write --NAME=VALUE, with two dashes")
	}
	return fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
}

// checkValues finds the flag that takes any text, and has taken the next flag for it.
func checkValues(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		name, _, _ := strings.Cut(strings.TrimLeft(f.Value.String(), `["`), "=")
		if isAFlag(name) && cmd.Flags().Lookup(strings.Trim(name, `-"]`)) != nil {
			err = lacksValue(f)
		}
	})
	return err
}

func isAFlag(value string) bool { return strings.HasPrefix(value, "--") }

func lacksValue(f *pflag.Flag) error {
	return fmt.Errorf("--%s has no value, and took the next flag for one: give it a value, or leave it out", f.Name)
}
