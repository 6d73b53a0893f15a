package drain

import (
	"context"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// follower is a query that is being answered.
type follower struct {
	stop   context.CancelFunc
	relist chan struct{}
	// outgrown means that a pod has come which its scope does not know.
	outgrown bool
}

// answerQueries follows what the plan and the tally ask about, and nothing else.
func (d *Drain) answerQueries() {
	facts := d.progress.Facts
	begun, ended := facts.Ask(d.now(), slices.Concat(d.plan.Queries, d.harm.status.Queries))
	for _, q := range ended {
		d.following[q].stop()
		delete(d.following, q)
	}
	for q, f := range d.following {
		if f.outgrown {
			f.stop()
			begun = append(begun, q)
		}
	}
	for _, q := range begun {
		d.follow(q)
	}
	for _, q := range slices.Concat(d.plan.Relists, d.harm.status.Relists) {
		facts.Relisting(d.now(), q)
		select {
		case d.following[q].relist <- struct{}{}:
		default: // It has yet to take up the request before.
		}
	}
}

func (d *Drain) follow(q model.Query) {
	l := d.cfg.Loop
	ctx, stop := context.WithCancel(l.Context())
	f := &follower{stop: stop, relist: make(chan struct{}, 1)}
	d.following[q] = f
	scope := d.scope(q)
	scope.Relist = f.relist
	deliver := func(facts model.Facts) {
		l.Post(func() {
			if ctx.Err() == nil {
				d.progress.Facts.Learn(d.now(), q, facts)
			}
		})
	}
	l.Go(func(context.Context) { d.cfg.Cluster.Follow(ctx, q, scope, deliver) })
}

// scope leaves out the workloads that have no pod here. Nodes that drain together
// would otherwise each hear of all that the others do.
func (d *Drain) scope(q model.Query) model.Scope {
	var pods []model.Pod
	for _, s := range d.plan.Pods {
		if q.Resource.Scoped() && s.Namespace == q.Namespace {
			pods = append(pods, s.Pod.Pod)
		}
	}
	own := model.PodsOf(pods)
	return model.Scope{NodeVersion: d.cfg.View.Node.Version, Includes: func(facts model.Facts) bool { return workload.Involves(own, facts) }}
}

// widenScopes has a new pod's workload followed too, from the next step.
func (d *Drain) widenScopes(pod model.Pod) {
	for q, f := range d.following {
		f.outgrown = f.outgrown || (q.Resource.Scoped() && q.Namespace == pod.Namespace)
	}
}

// dropDiscarded lets go of the queries whose answers the progress has forgotten.
func (d *Drain) dropDiscarded() {
	asked := d.progress.Facts.Asked()
	for q, f := range d.following {
		if !slices.Contains(asked, q) {
			f.stop()
			delete(d.following, q)
		}
	}
}
