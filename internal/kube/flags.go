package kube

import (
	"flag"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// KubectlFlags returns the flags that kubectl options lists, but for --kubeconfig,
// --context and --namespace. They come from client-go and klog; kubectl's own
// library of them would bring in kustomize and every API group.
func (o *Options) KubectlFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.CurrentContext.LongName = ""
	names.ContextOverrideFlags.Namespace.LongName = ""
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&o.overrides, flags, names)

	logging := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logging)
	flags.AddGoFlag(logging.Lookup("v"))
	flags.AddGoFlag(logging.Lookup("vmodule"))

	// These are about kubectl's own workings.
	const ignored = "accepted for kubectl's sake, and ignored"
	for _, name := range []string{"cache-dir", "kuberc", "log-flush-frequency", "profile", "profile-output"} {
		flags.String(name, "", ignored)
	}
	flags.Bool("match-server-version", false, ignored)
	flags.Bool("warnings-as-errors", false, ignored)
	return flags
}
