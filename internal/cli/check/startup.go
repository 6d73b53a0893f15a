package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// NodeFix is what to do about a Node that is not this machine's.
	NodeFix = "set --node-name or NODE_NAME to the name that kubectl get nodes shows for this machine"
	// RenewFix is what to do about a credential that is near its end.
	RenewFix       = "make a new one with lastcall credential NODE, and restart the agent"
	grantFix       = "grant it as deploy/daemonset.yaml does"
	kubeletNoTaint = "a kubelet's credential may not change taints, so the node is cordoned without one"
)

// errNotYet means that the check is to be made again.
var errNotYet = errors.New("not yet")

// Startup checks the node's name and our rights, waiting out any outage. It
// logs one warning for each step that is lost, and returns an error if no
// drain could work.
func Startup(ctx context.Context, cluster Cluster, f Features, log *slog.Logger) (model.Identity, error) {
	for began := time.Now(); ; {
		identity, warnings, err := startup(ctx, cluster, f)
		if !errors.Is(err, errNotYet) {
			for _, warning := range warnings {
				log.Warn(warning)
			}
			return identity, err
		}
		if !backoff.Sleep(ctx, backoff.Pause(time.Since(began), 250*time.Millisecond, 5*time.Second)) {
			return "", nil
		}
	}
}

func startup(ctx context.Context, cluster Cluster, f Features) (identity model.Identity, warnings []string, err error) {
	identity, err = cluster.Identity(ctx)
	if err != nil {
		return "", nil, errNotYet
	}
	switch _, err := cluster.Node(ctx, f.Node); {
	case model.Is(err, model.Forbidden) && identity.Kubelet():
		return "", nil, fmt.Errorf("the kubeconfig is that of %s, and cannot read node %q: set --node-name to match it", identity, f.Node)
	case model.Is(err, model.Gone) && !identity.Kubelet(): // A kubelet may not have registered yet.
		return "", nil, fmt.Errorf("node %q does not exist: %s", f.Node, NodeFix)
	case err != nil && !model.Is(err, model.Forbidden):
		return "", nil, errNotYet
	}

	steps := f.Steps()
	if err := Review(ctx, cluster, steps); model.ReplyOf(err).Outcome.Refusal() {
		return identity, []string{"cannot check our rights in advance: " + err.Error()}, nil
	} else if err != nil {
		return "", nil, errNotYet
	}
	var fatal []error
	for _, step := range steps {
		switch {
		case len(step.Missing) == 0:
		case step.Loss == "":
			fatal = append(fatal, fmt.Errorf("%s; %s", step.Lack(), grantFix))
		default:
			warnings = append(warnings, step.Lack()+"; "+step.Loss)
		}
	}
	if f.Taint && identity.Kubelet() {
		warnings = append(warnings, kubeletNoTaint)
	}
	return identity, warnings, errors.Join(fatal...)
}
