package cli

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// format is a value of --output.
type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
	wideFormat format = "wide"
	htmlFormat format = "html"
)

// newFormat adds --output, with text, JSON and any formats of the command's own.
func newFormat(cmd *cobra.Command, own ...format) *format {
	f := new(textFormat)
	names := []string{string(textFormat)}
	for _, name := range own {
		names = append(names, string(name))
	}
	cmd.Flags().VarP(settings.OneOf(f, append([]format{textFormat, jsonFormat}, own...)...), "output", "o", strings.Join(names, ", ")+" or json")
	return f
}

// show prints a document as JSON, or has it drawn for people.
func show[T any](cmd *cobra.Command, f format, document T, draw func(screen.Screen)) error {
	if f != jsonFormat {
		draw(screen.New(cmd.OutOrStdout()))
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}
