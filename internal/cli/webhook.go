package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// webhookOptions are the flags that say whom to tell.
type webhookOptions struct {
	urls, urlFiles, headers []string
	template, templateFile  string
	// receivers is filled in by complete.
	receivers []report.Receiver
}

func (o *webhookOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.urls, "webhook-url", nil, `URL to post to when a drain starts and ends, with any options, as in "URL on=harm"; repeat it for more receivers`)
	flags.StringArrayVar(&o.urlFiles, "webhook-url-file", nil, "file that holds receivers, one a line, such as a mounted Secret")
	flags.StringArrayVar(&o.headers, "webhook-header", nil, `header for the webhook, as "Name: value"; repeat it, or give one a line`)
	flags.StringVar(&o.template, "webhook-template", "", "Go template for the webhook's body")
	settings.Verbatim(flags, "webhook-template")
	flags.StringVar(&o.templateFile, "webhook-template-file", "", "file that holds the webhook's template")
}

func (o *webhookOptions) complete() (err error) {
	for i, path := range lines(o.urlFiles) {
		content, err := readFile(path)
		if err != nil {
			return fmt.Errorf("--webhook-url-file %d: %w", i+1, err)
		}
		o.urls = append(o.urls, settings.Clean(content))
	}
	if o.templateFile != "" {
		if o.template != "" {
			return errors.New("--webhook-template and --webhook-template-file are both set: keep one")
		}
		o.template, err = readFile(o.templateFile)
		if err != nil {
			return fmt.Errorf("--webhook-template-file: %w", err)
		}
	}
	o.receivers, err = report.WebhookOptions{Receivers: lines(o.urls), Headers: lines(o.headers), Template: o.template, ReadFile: readFile}.Parse()
	return err
}

// lines returns each line of the values once, without the blank ones.
func lines(values []string) (all []string) {
	for line := range strings.Lines(strings.Join(values, "\n")) {
		line = settings.Clean(line)
		if line != "" && !slices.Contains(all, line) {
			all = append(all, line)
		}
	}
	return all
}

// readFile returns a file's text as it was written. No error has the path, which
// may be the secret that belongs in the file.
func readFile(path string) (string, error) {
	content, err := os.ReadFile(path)
	failure, failed := errors.AsType[*fs.PathError](err)
	if failed {
		return "", fmt.Errorf("cannot read the file: %w; give a file's path, and not what it holds", failure.Err)
	}
	written := strings.TrimPrefix(string(content), "\ufeff")
	if settings.Clean(written) == "" {
		return "", errors.New("the file is empty")
	}
	return written, nil
}
