package manual

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Drain is one run of lastcall drain.
type Drain struct {
	Operator
	Filter Filter
	Rules  policy.Rules
	// Window is a hard deadline and Timeout a soft one, each for one node.
	Window, Timeout   time.Duration
	UncordonOnFailure bool
	// Record, if set, is given each version of a drain's record.
	Record func(model.Node, record.Drain)
	// Abort ends even the cleaning up.
	Abort context.Context
}

// Run cordons all the nodes first, so that no pod moves from one to the next,
// and then drains them in turn.
func (d Drain) Run(ctx context.Context, nodes []model.Node) error {
	d.Filter.Hard = d.Window > 0
	d.Filter.orphans = map[model.UID]bool{}
	d.Filter.serverTime = d.Cluster.ServerTime
	d.Rules.AbandonAfter = d.Filter.SkipAfter
	d.Rules.AwaitVolumes = d.Window > 0 // Without a deadline, a stuck mount would hold us for ever.
	defer context.AfterFunc(ctx, func() { fmt.Fprintln(d.Err, "Interrupted, and cleaning up. Interrupt again to stop at once.") })()
	visits := make([]*visit, len(nodes))
	for i, node := range nodes {
		visits[i] = (&visit{before: node})
		if ctx.Err() == nil {
			d.cordon(visits[i])
		}
	}
	var errs []error
	unclean := false
	for _, v := range visits {
		if v.err == nil {
			v.err = d.empty(ctx, v)
			if v.err == nil {
				d.say("node/%s drained", v.before.Name)
				continue
			}
			v.err = fmt.Errorf("cannot drain node %q: %w", v.before.Name, v.err)
		}
		err := d.cleanUp(v)
		errs = append(errs, v.err)
		unclean = unclean || err != nil
		if d.Abort.Err() == nil {
			errs = append(errs, err)
		}
	}
	if unclean || d.Abort.Err() != nil {
		errs = append(errs, leftovers(visits))
	}
	return errors.Join(errs...)
}

func (d Drain) empty(ctx context.Context, v *visit) error {
	if ctx.Err() != nil {
		return errors.New("interrupted before its turn")
	}
	pods, err := d.survey(ctx, v.before.Name)
	if err != nil {
		return err
	}
	if d.DryRun != NoDryRun {
		return d.dryRun(ctx, pods)
	}
	limit := d.Window
	if d.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, d.Timeout, fmt.Errorf("timed out after %s", text.Duration(d.Timeout)))
		defer cancel()
		if limit == 0 || d.Timeout < limit {
			limit = d.Timeout
		}
	}

	console := screen.NewConsole(d.Out, limit)
	result := d.run(ctx, v, console)
	console.Close()
	if result.Ending == record.Partial { // kubectl does not look for them, and succeeds.
		fmt.Fprintln(d.Err, "Warning: Pods have come back to the node:", result.Result().Left)
	}
	if result.Ending == record.Complete || result.Ending == record.Partial {
		return nil
	}

	var lines strings.Builder
	pending := result.Remaining()
	for _, p := range pending {
		fmt.Fprintf(&lines, "\n  %s: %s", p, p.Why)
	}
	for _, volume := range result.Mounted {
		fmt.Fprintf(&lines, "\n  %s: still mounted", volume)
	}
	why := "gave up"
	switch {
	case result.Ending == record.Missed:
		why = "the window has closed"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		why = context.Cause(ctx).Error()
	case ctx.Err() != nil:
		why = "interrupted"
	}
	return fmt.Errorf("%s, with %s pending:%s", why, text.Count(len(pending), "pod"), lines.String())
}

// survey returns the pods that are to go, or the refusal.
func (d Drain) survey(ctx context.Context, node string) ([]model.Pod, error) {
	all, err := d.Cluster.Pods(ctx, node)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, model.ByName)
	for _, pod := range all {
		if liveDaemon(pod) && d.Filter.Selects(pod.Labels) {
			exists, err := d.Cluster.DaemonSetExists(ctx, pod)
			if err != nil {
				return nil, err
			}
			d.Filter.orphans[pod.Owner.UID] = !exists
		}
	}
	if err := d.Filter.refusal(all); err != nil {
		return nil, err
	}

	var going []model.Pod
	var daemons, bare []string
	for _, listed := range all {
		pod, admitted := d.Filter.admit(listed)
		switch exemption := d.Rules.Exemption(pod); {
		case admitted && exemption == policy.IsDaemon:
			daemons = append(daemons, pod.String())
		case admitted && exemption == "":
			going = append(going, pod)
			if pod.Bare() && !pod.Finished {
				bare = append(bare, pod.String())
			}
		}
	}
	if len(daemons) > 0 {
		fmt.Fprintln(d.Err, "Warning: ignoring DaemonSet-managed Pods:", strings.Join(daemons, ", "))
	}
	if len(bare) > 0 {
		fmt.Fprintln(d.Err, "Warning: deleting Pods that nothing will replace:", strings.Join(bare, ", "))
	}
	return going, nil
}

// dryRun names the pods that would go. In a server dry run it also asks once
// for each; waiting for a budget would be in vain, as nothing has moved.
func (d Drain) dryRun(ctx context.Context, pods []model.Pod) error {
	verb := "evicting"
	remove := d.Cluster.Evict
	if d.Rules.SkipEviction {
		verb = "deleting"
		remove = d.Cluster.Delete
	}
	var errs []error
	for _, pod := range pods {
		d.say("%s pod %s", verb, pod)
		if d.DryRun == ClientDryRun {
			continue
		}
		if err := remove(ctx, pod, policy.OwnGrace(pod)); err != nil && !model.Is(err, model.Gone) {
			errs = append(errs, fmt.Errorf("pod %s: %w", pod, err))
		}
	}
	return errors.Join(errs...)
}
