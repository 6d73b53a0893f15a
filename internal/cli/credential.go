package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

func newCredential() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "credential NODE",
		Short: "Print a kubeconfig for the agent on one host",
		Long: `Print a kubeconfig with which the agent on a host can take turns, reboot and start
replacements first. Its token is bound to the Node, and the chart's admission
policy confines it to that. The agent finds it at ` + kube.HostKubeconfig + ".",
		Example: `  lastcall credential worker-3 >kubeconfig
  lastcall credential worker-3 --valid-for 90d --api-url https://10.0.0.1:6443`,
		Args: cobra.ExactArgs(1),
	}
	t := &target{cmd: cmd}
	account := model.Ref{}
	valid := 365 * 24 * time.Hour
	server := ""
	addKubectlFlags(cmd, &t.kube)
	cmd.Flags().StringVarP(&account.Namespace, "namespace", "n", fleet.ClusterNamespace, "the chart's namespace")
	cmd.Flags().StringVar(&account.Name, "service-account", "lastcall", "the chart's service account")
	cmd.Flags().Var(settings.Duration(&valid, 10*time.Minute), "valid-for", "how long it lasts; the API server may cut that")
	cmd.Flags().Var(settings.BaseURL(&server), "api-url", "the API server as the host reaches it; by default as this command does")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, nodes, err := t.resolve(cmd.Context(), args)
		if err != nil {
			return err
		}
		credential, err := client.Credential(cmd.Context(), account, nodes[0], valid, server)
		if model.Is(err, model.Gone) {
			return errors.New("there is no service account " + account.String() + ": install the chart with daemonSet.enabled=false, or set --namespace and --service-account")
		} else if err != nil {
			return fmt.Errorf("ask for a token that is bound to the Node, which takes Kubernetes 1.31 or later: %w", err)
		}
		for _, line := range remarksOn(cmd.Context(), credential, nodes[0], account.Namespace) {
			fmt.Fprintln(cmd.ErrOrStderr(), line)
		}
		_, err = cmd.OutOrStdout().Write(credential.Kubeconfig)
		return err
	}
	return cmd
}

func remarksOn(ctx context.Context, c kube.Credential, node model.Node, namespace string) []string {
	lines := []string{fmt.Sprintf("The credential of %s lasts until %s, or until its Node is deleted.", node.Name, c.Client.Validity().Until.Format(time.RFC3339))}
	if _, err := c.Client.DryRun().UpdateNode(ctx, node, func(n model.Node) model.Node {
		n = n.Clone()
		n.Labels["lastcall/unconfined"] = "true"
		return n
	}); err == nil {
		lines = append(lines, "warning: nothing confines it to its node; install the chart with admissionPolicy.enabled=true")
	}
	if namespace != fleet.ClusterNamespace {
		lines = append(lines, "Set LASTCALL_LEASE_NAMESPACE="+namespace+" on the host, as the chart's rights to Leases are there.")
	}
	if server, err := url.Parse(c.Server); err == nil && (server.Hostname() == "localhost" || net.ParseIP(server.Hostname()).IsLoopback()) {
		lines = append(lines, "warning: it names the API server as "+c.Server+"; if the host reaches that another way, set --api-url")
	}
	return lines
}

// watchExpiry warns once a day of a credential that is near its end.
func (a runner) watchExpiry(ctx context.Context, validity model.Validity, sinks report.Sinks) {
	if validity.Until.IsZero() {
		return
	}
	a.monitor.SetCredentialExpiry(validity.Until)
	for pause := time.Until(validity.WarnFrom()); backoff.Sleep(ctx, pause); pause = 24 * time.Hour {
		sinks.Report(report.Event{Type: report.Problem, Time: time.Now(), Node: a.node, Text: check.Expiry(validity) + "; " + check.RenewFix})
	}
}
