package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/agent"
	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/logind"
	"github.com/lastcall-agent/lastcall/internal/report"
)

const (
	// readyTimeout is how long systemd's start job waits for the start-up
	// checks. An absent API server must not hold up a boot.
	readyTimeout = 3 * time.Second
	// exitFlush is how long an exit waits for Events, records and webhooks.
	exitFlush = 2 * time.Second
	// logFlush is how long it waits for the log.
	logFlush = time.Second
)

var errStarting = errors.New("the node's name and our rights have not been checked yet")

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Be the agent: hear notices and drain this node in time",
		Long: `Hear that this machine is about to go, and drain its node before the deadline.

Every flag is also a variable: --min-window is LASTCALL_MIN_WINDOW.`,
		Example: `  lastcall run
  lastcall run --source aws --on rebalance=drain --surge all
  lastcall run --dry-run --log-format json`,
		Args: noArgs,
	}
	o := newAgentOptions(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		warnings, err := o.complete(cmd)
		if err != nil {
			return err
		}
		shrinkRuntime()
		outliveOutput()
		a := runner{agentOptions: o, systemd: &health.Systemd{}}
		a.monitor = health.NewMonitor(o.version, a.systemd)
		lines := report.NewLogQueue(os.Stderr, a.monitor.DroppedLine)
		defer flush(lines.Flush, logFlush)
		a.log = o.logging.logger(lines, slog.String("node", o.node))
		for _, warning := range warnings {
			a.log.Warn(warning)
		}
		return a.run(cmd.Context())
	}
	return cmd
}

// runner wires the parts of lastcall run together.
type runner struct {
	*agentOptions
	log     *slog.Logger
	systemd *health.Systemd
	monitor *health.Monitor
}

func flush(wait func(context.Context), limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	wait(ctx)
}

// run works until signalled ends. The drain has a context of its own, because
// SIGTERM may be the very notice that it is waiting for.
func (a runner) run(signalled context.Context) error {
	ctx, fail := context.WithCancelCause(context.WithoutCancel(signalled))
	defer fail(nil)
	a.monitor.SetStartup(errStarting)
	if a.listen != "" {
		go a.monitor.Serve(ctx, a.listen, a.log)
	}
	client, err := a.connect(signalled)
	if err != nil || signalled.Err() != nil {
		return err
	}

	sinks := a.sinks(ctx, client)
	identified := make(chan model.Identity, 1)
	cfg := a.config(client, sinks, identified)
	if beacon, err := agent.LightBeacon(cfg.Lifecycle.Agent); err != nil {
		a.log.Warn("going on without a socket", "error", err)
	} else {
		defer beacon.Close()
	}
	cfg.Discover = func(node model.Node) []notice.Source {
		a.verify(ctx, node, fail)
		return a.discover(node)
	}
	go func() { fail(a.monitor.AwaitStall(ctx)) }()
	a.log.Info("lastcall is starting", "version", a.version, "node", a.node, "sources", names(cfg.Sources), "dry_run", a.dryRun)
	dismissed := make(chan struct{}, 1)
	ended := make(chan struct{})
	cfg.Dismissed = dismissed
	go func() {
		defer close(ended)
		agent.Run(ctx, cfg)
	}()

	go a.watchExpiry(ctx, client.Validity(), sinks)

	// The checks run beside the agent, which may have a drain to resume.
	defer time.AfterFunc(readyTimeout, a.systemd.Ready).Stop()
	identity, err := check.Startup(signalled, client, a.features(), a.log)
	if err != nil {
		return err
	}
	identified <- identity
	a.monitor.SetStartup(nil)
	a.systemd.Ready()

	select {
	case <-signalled.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for _, source := range cfg.Sources {
		if source.BeforeExit != nil {
			source.BeforeExit(ctx, a.systemd.Stopping)
		}
	}
	dismissed <- struct{}{}
	select {
	case <-ended:
	case <-time.After(lifecycle.ExitWithin + time.Second): // It may be signing off, or stuck.
	}
	flush(sinks.Flush, exitFlush)
	a.log.Info("lastcall has stopped, leaving the node as it is")
	return nil
}

func (a runner) config(client *kube.Client, sinks report.Sinks, identified <-chan model.Identity) agent.Config {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, the sources alone tell of a reboot.
	a.sources.readOnly = a.dryRun
	return agent.Config{
		Lifecycle: lifecycle.Config{
			Node: a.node, BootID: strings.TrimSpace(string(bootID)), Policy: a.policy, Rules: a.rules, Taint: a.taint,
			Agent: agent.NewID(), AgentName: a.name(), Conditions: a.conditions,
			SoftTimeout: a.soft.timeout, Windows: a.soft.windows, RebootSettle: a.soft.settle, RebootTimeout: a.soft.rebootTimeout,
			Blockers: a.soft.blockers, APITimeout: a.apiTimeout, DryRun: a.dryRun,
		},
		Runs: agent.BeaconIsLit, Cluster: client, Identified: identified, Sinks: sinks, Health: a.monitor, ClusterName: a.clusterName,
		Announce: underSystemd() && !a.dryRun, Rehearse: a.record, Read: client.Read, Power: a.soft.power, OnDraining: paceCollector,
		Turns: fleet.Turns{
			Cluster: client, Read: client.Read, Node: a.node, Namespace: a.soft.leaseNamespace,
			Slots: a.soft.slots, Cooldown: a.soft.cooldown, Limits: a.soft.limits,
		},
		Sources: append(append(a.sources.open(a.sources.known()), a.sources.node.Source()), a.soft.sources()...),
	}
}

// name says which agent this is, to somebody who finds two on a node.
func (a runner) name() string {
	switch {
	case a.rules.Self.Name != "":
		return "pod " + a.rules.Self.String()
	case underSystemd():
		return "the systemd unit"
	default:
		return fmt.Sprint("process ", os.Getpid())
	}
}

func (a runner) sinks(ctx context.Context, client *kube.Client) report.Sinks {
	sinks := report.Sinks{report.Log{Logger: a.log}, a.monitor}
	for _, receiver := range a.webhook.receivers {
		sinks = append(sinks, report.NewWebhook(ctx, receiver, a.log))
	}
	if a.record {
		sinks = append(sinks, report.NewRecords(ctx, client, a.log))
	}
	if !a.dryRun {
		sinks = append(sinks, report.NewEvents(ctx, client, a.log))
	}
	return sinks
}

func underSystemd() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// connect loads the kubeconfig. On a host it waits for one, since the agent
// may be installed before the machine joins a cluster.
func (a runner) connect(ctx context.Context) (*kube.Client, error) {
	onHost := underSystemd() || a.sources.has(logind.Name)
	for first := true; ; first = false {
		client, err := kube.Connect(a.kube)
		if !onHost || !errors.Is(err, kube.ErrNoConfig) {
			return client, err
		}
		if first {
			a.log.Warn("waiting for this machine to join a cluster", "error", err)
			a.systemd.Ready()
		}
		a.monitor.SetAPI(err)
		a.monitor.Beat("waiting for a kubeconfig")
		if !backoff.Sleep(ctx, time.Second) {
			return client, nil
		}
	}
}
