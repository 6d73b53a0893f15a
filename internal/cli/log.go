package cli

import (
	"io"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/settings"
)

// logOptions are the flags of the commands that keep a log.
type logOptions struct{ format, level string }

func (o *logOptions) addFlags(flags *pflag.FlagSet) {
	*o = logOptions{format: "text", level: "info"}
	flags.Var(settings.OneOf(&o.format, "text", "json"), "log-format", "text or json")
	flags.Var(settings.OneOf(&o.level, "debug", "info", "warn", "error"), "log-level", "debug, info, warn or error")
}

// logger puts the origin on each line of JSON, which is read far from where it was written.
func (o *logOptions) logger(out io.Writer, origin ...slog.Attr) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(o.level)) // The flag takes only slog's own names.
	options := &slog.HandlerOptions{Level: level}
	if o.format == "json" {
		return slog.New(slog.NewJSONHandler(out, options).WithAttrs(origin))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
