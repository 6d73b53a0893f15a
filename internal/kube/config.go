package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// ErrNoConfig means that there is no kubeconfig yet, or no certificate for it.
var ErrNoConfig = errors.New("no kubeconfig found")

// Options says where to find the cluster.
type Options struct {
	// Kubeconfig is a path; if empty, KUBECONFIG, ~/.kube/config and the pod's
	// service account are tried in that order.
	Kubeconfig string
	Context    string
	// Fallbacks are paths to try when those rules find nothing.
	Fallbacks []string
	UserAgent string
	// overrides is set by KubectlFlags.
	overrides clientcmd.ConfigOverrides
}

// HostKubeconfig is where a host keeps the agent's own credential.
const HostKubeconfig = "/etc/lastcall/kubeconfig"

// HostKubeconfigs returns that, and then where kubeadm, k3s and RKE2 keep the kubelet's.
func HostKubeconfigs() []string {
	return []string{
		HostKubeconfig,
		"/etc/kubernetes/kubelet.conf",
		"/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		"/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		"/var/lib/kubelet/kubeconfig",
	}
}

// Connect loads the configuration; it does not contact the server. A client
// certificate that the kubeconfig names by path is read again as it rotates.
func Connect(o Options) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	rules.MigrationRules = nil
	o.overrides.CurrentContext = o.Context
	if klog.V(1).Enabled() { // -v asks for the log that Silence drops.
		klog.ClearLogger()
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &o.overrides).ClientConfig()
	switch {
	case err == nil:
		return newClient(config, o.UserAgent)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: %w", ErrNoConfig, err)
	case !clientcmd.IsEmptyConfig(err):
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	case o.Kubeconfig != "":
		return nil, fmt.Errorf("%w: %s names no cluster", ErrNoConfig, o.Kubeconfig)
	}
	for _, path := range o.Fallbacks {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			return Connect(Options{Kubeconfig: path, UserAgent: o.UserAgent})
		}
	}
	return nil, fmt.Errorf("%w: pass --kubeconfig, set KUBECONFIG, or run in a pod", ErrNoConfig)
}

// Silence drops client-go's own log, which repeats errors that callers get.
func Silence() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }
