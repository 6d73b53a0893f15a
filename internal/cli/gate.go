package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/gate"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// gateOptions are the flags of gate.
type gateOptions struct {
	listen  string
	files   gate.KeyPair
	kube    kube.Options
	timeout time.Duration
	log     logOptions
}

func newGate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gate",
		Short: "Be the webhook that holds other drainers' evictions",
		Long: `Hold the evictions of kubectl drain, Karpenter, cluster-autoscaler and node
upgrades until the node's agent has replaced the pod. The chart runs this with
gate.enabled=true.

It serves AdmissionReview v1 at /evictions, and /healthz, /readyz and /metrics,
all over TLS. Every flag is also a variable: --gate-timeout is
LASTCALL_GATE_TIMEOUT.`,
		Example: `  lastcall gate --listen :10250 --tls-cert-file tls.crt --tls-key-file tls.key`,
		Args:    noArgs,
	}
	o := &gateOptions{listen: "127.0.0.1:9741", timeout: 5 * time.Minute}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(settings.Address(&o.listen), "listen", "address to serve on")
	flags.StringVar(&o.files.CertFile, "tls-cert-file", "", "the serving certificate, in PEM; it is read again when it changes")
	flags.StringVar(&o.files.KeyFile, "tls-key-file", "", "its key")
	addKubeFlags(flags, &o.kube)
	flags.Var(settings.Duration(&o.timeout, time.Second), "gate-timeout", "the longest to hold a pod's eviction; at most 100s under cluster-autoscaler")
	o.log.addFlags(flags)
	cmd.RunE = o.run
	return cmd
}

func (o *gateOptions) run(cmd *cobra.Command, _ []string) error {
	warnings, err := settings.ApplyEnv(cmd.Flags(), os.Environ())
	switch {
	case err != nil:
		return err
	case o.files.CertFile == "" || o.files.KeyFile == "":
		return errors.New("the API server calls a webhook only over TLS: set --tls-cert-file and --tls-key-file")
	case o.listen == "":
		return errors.New("--listen: the gate needs an address, such as :10250")
	}
	log := o.log.logger(os.Stderr)
	for _, warning := range warnings {
		log.Warn(warning)
	}
	o.kube.UserAgent = userAgent(cmd)
	client, err := kube.Connect(o.kube)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	return gate.New(ctx, gate.Config{Cluster: client, Timeout: o.timeout, Version: versionOf(cmd), Log: log}).Serve(ctx, o.listen, o.files)
}
