package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/alibaba"
	"github.com/lastcall-agent/lastcall/internal/notice/aws"
	"github.com/lastcall-agent/lastcall/internal/notice/azure"
	"github.com/lastcall-agent/lastcall/internal/notice/gcp"
	"github.com/lastcall-agent/lastcall/internal/notice/logind"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/notice/tencent"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// platforms lists all that --source can name.
func platforms() []notice.Platform {
	return []notice.Platform{
		aws.Platform(),
		gcp.Platform(),
		azure.Platform(),
		alibaba.Platform(),
		tencent.Platform(),
		logind.Platform(),
	}
}

// The values of --source that are not platforms.
const (
	autoSource notice.PlatformName = "auto"
	noSource   notice.PlatformName = "none"
)

// sourceOptions says what to listen to.
type sourceOptions struct {
	platforms   []notice.Platform
	chosen      []notice.PlatformName
	metadataURL string
	readOnly    bool
	node        node.Options
}

func (o *sourceOptions) addFlags(flags *pflag.FlagSet) {
	o.platforms = platforms()
	choices := []notice.PlatformName{autoSource, noSource}
	listed := []string{}
	for _, p := range o.platforms {
		choices = append(choices, p.Name)
		listed = append(listed, string(p.Name))
	}
	flags.Var(settings.List(&o.chosen, choices...), "source", "auto (default), none, or any of "+strings.Join(listed, ", "))
	flags.Var(settings.BaseURL(&o.metadataURL), "metadata-url", "scheme and host that replace the cloud's own")
	for _, p := range o.platforms {
		if p.AddFlags != nil {
			p.AddFlags(flags)
		}
	}
	o.node.AddFlags(flags)
}

func (o *sourceOptions) validate() error {
	if len(o.chosen) == 0 {
		o.chosen = []notice.PlatformName{autoSource}
	}
	if (o.has(autoSource) || o.has(noSource)) && len(o.chosen) > 1 {
		return errors.New("--source: auto and none cannot be listed with other sources")
	}
	for _, p := range o.platforms {
		if p.Needed != nil && p.Needed() != "" && !o.has(autoSource) && !o.has(p.Name) {
			return fmt.Errorf("%s needs --source to include %s", p.Needed(), p.Name)
		}
	}
	return nil
}

func (o *sourceOptions) has(name notice.PlatformName) bool { return slices.Contains(o.chosen, name) }

// known returns the platforms that are in use whatever the Node says.
func (o *sourceOptions) known() []notice.Platform {
	return slices.DeleteFunc(slices.Clone(o.platforms), func(p notice.Platform) bool {
		return !o.has(p.Name) && (!o.has(autoSource) || p.Cloud() || !p.Present())
	})
}

// detected returns the cloud that auto finds, given the Node's providerID.
func (o *sourceOptions) detected(providerID string) []notice.Platform {
	if !o.has(autoSource) {
		return nil
	}
	if cloud, found := notice.Detect(o.platforms, providerID, notice.DMI{Files: os.DirFS(notice.DMIDir)}); found {
		return []notice.Platform{cloud}
	}
	return nil
}

// open returns the sources of some platforms.
func (o *sourceOptions) open(platforms []notice.Platform) (sources []notice.Source) {
	for _, p := range platforms {
		sources = append(sources, p.Sources(o.shared(p))...)
	}
	return sources
}

func (o *sourceOptions) shared(p notice.Platform) notice.Options {
	options := notice.Options{ReadOnly: o.readOnly}
	if p.Cloud() {
		options.URL = cmp.Or(o.metadataURL, p.URL())
	}
	return options
}

// inUse returns the platforms that are listened to on a node. No other is asked anything.
func (o *sourceOptions) inUse(node model.Node) []notice.Platform {
	return append(o.known(), o.detected(node.ProviderID)...)
}

func (o *sourceOptions) checkMachine(ctx context.Context, node model.Node) error {
	return check.Machine(ctx, node, o.inUse(node), o.shared)
}

func (o *sourceOptions) examine(ctx context.Context, m notice.Machine) (advice []notice.Advice) {
	for _, p := range o.inUse(m.Node) {
		if p.Examine != nil {
			advice = append(advice, p.Examine(ctx, o.shared(p), m)...)
		}
	}
	return advice
}
