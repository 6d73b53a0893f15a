package cli

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/alibaba"
	"github.com/lastcall-agent/lastcall/internal/notice/aws"
	"github.com/lastcall-agent/lastcall/internal/notice/azure"
	"github.com/lastcall-agent/lastcall/internal/notice/detect"
	"github.com/lastcall-agent/lastcall/internal/notice/gcp"
	"github.com/lastcall-agent/lastcall/internal/notice/logind"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/notice/tencent"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// The values of --source that are not platforms.
const (
	autoSource detect.Platform = "auto"
	noSource   detect.Platform = "none"
)

// sourceOptions says what to listen to.
type sourceOptions struct {
	platforms   []detect.Platform
	metadataURL string
	node        node.Options

	awsIPv6, awsTerminate, azureApprove  bool
	awsHook                              string
	awsWindow, gcpWindow, shutdownWindow time.Duration
}

func (o *sourceOptions) addFlags(flags *pflag.FlagSet) {
	o.gcpWindow, o.shutdownWindow = 30*time.Second, 90*time.Second
	flags.Var(settings.List(&o.platforms, autoSource, noSource, detect.AWS, detect.GCP, detect.Azure, detect.Alibaba, detect.Tencent, detect.Logind),
		"source", "auto (default), none, or any of aws, gcp, azure, alibaba, tencent, logind")
	flags.Var(settings.BaseURL(&o.metadataURL), "metadata-url", "scheme and host that replace the cloud's own")
	settings.Bool(flags, &o.awsIPv6, "aws-ipv6", "use EC2's IPv6 metadata endpoint")
	flags.Var(settings.Duration(&o.awsWindow, time.Second), "aws-lifecycle-window", "time to drain in when Auto Scaling takes the instance (default 5m)")
	flags.StringVar(&o.awsHook, "aws-lifecycle-hook", "", "lifecycle hook to keep alive during the drain and complete after it")
	settings.Bool(flags, &o.awsTerminate, "aws-terminate", "after a soft drain, terminate the instance in its Auto Scaling group")
	flags.Var(settings.Duration(&o.gcpWindow, time.Second), "gcp-preemption-window", "time from a GCP preemption notice to the machine's end")
	settings.Bool(flags, &o.azureApprove, "azure-approve", "once drained, start an Azure event that names this machine alone")
	flags.Var(settings.Duration(&o.shutdownWindow, time.Second), "shutdown-window", "time to drain in when a shutdown bypasses logind")
	flags.Var(settings.List(&o.node.Conditions), "drain-on-condition", "node conditions that ask for a soft drain while True")
	flags.Var(settings.List(&o.node.Taints), "drain-on-taint", "taint keys that ask for a soft drain")
	flags.Var(settings.Duration(&o.node.MaxAge, 0), "max-node-age", "soft-drain the node in the last tenth of this age")
}

func (o *sourceOptions) validate() error {
	if len(o.platforms) == 0 {
		o.platforms = []detect.Platform{autoSource}
	}
	switch {
	case (o.has(autoSource) || o.has(noSource)) && len(o.platforms) > 1:
		return errors.New("--source: auto and none cannot be listed with other sources")
	case (o.awsTerminate || o.awsHook != "") && !o.has(autoSource) && !o.has(detect.AWS):
		return errors.New("--aws-terminate and --aws-lifecycle-hook need --source to include aws")
	default:
		return nil
	}
}

func (o *sourceOptions) has(platform detect.Platform) bool {
	return slices.Contains(o.platforms, platform)
}

// usesLogind reports whether shutdowns are heard. Under auto that takes a bus
// and root, as the bus drops other users that a container may run as.
func (o *sourceOptions) usesLogind() bool {
	return o.has(detect.Logind) || (o.has(autoSource) && os.Geteuid() == 0 && logind.Present(logind.Address()))
}

// detected returns the cloud that auto finds, given the Node's providerID.
func (o *sourceOptions) detected(providerID string) detect.Platform {
	if !o.has(autoSource) {
		return ""
	}
	return detect.Cloud(providerID, os.DirFS(detect.DMIDir))
}

// named returns the metadata sources of the clouds that --source names.
func (o *sourceOptions) named() (sources []notice.Source) {
	for _, platform := range o.platforms {
		sources = append(sources, o.cloud(platform)...)
	}
	return sources
}

// cloud returns the metadata sources of a platform, if it has any.
func (o *sourceOptions) cloud(platform detect.Platform) []notice.Source {
	switch platform {
	case detect.AWS:
		options := aws.Options{URL: o.url(platform), LifecycleWindow: o.awsWindow}
		if o.awsHook != "" {
			options.Group = aws.NewGroup(options.URL, o.awsHook)
		}
		return aws.Sources(options)
	case detect.GCP:
		return gcp.Sources(o.url(platform), o.gcpWindow)
	case detect.Azure:
		return []notice.Source{azure.New(o.url(platform), o.azureApprove)}
	case detect.Alibaba:
		return []notice.Source{alibaba.New(o.url(platform))}
	case detect.Tencent:
		return []notice.Source{tencent.New(o.url(platform))}
	default:
		return nil
	}
}

// url returns the address of a cloud's metadata service.
func (o *sourceOptions) url(platform detect.Platform) string {
	defaults := map[detect.Platform]string{
		detect.AWS: aws.DefaultURL, detect.GCP: gcp.DefaultURL, detect.Azure: azure.DefaultURL,
		detect.Alibaba: alibaba.DefaultURL, detect.Tencent: tencent.DefaultURL,
	}
	if o.awsIPv6 {
		defaults[detect.AWS] = aws.IPv6URL
	}
	return cmp.Or(o.metadataURL, defaults[platform])
}
