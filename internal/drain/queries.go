package drain

import (
	"context"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// follower is a query that is being answered.
type follower struct {
	stop context.CancelFunc
	// outgrown means that a pod has come which its scope does not know.
	outgrown bool
}

// answerQueries follows what the plan and the tally ask about, and nothing else.
func (d *Drain) answerQueries() {
	begun, ended := d.progress.Ask(d.now(), slices.Concat(d.plan.Queries, d.account.status.Queries))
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
}

func (d *Drain) follow(q model.Query) {
	l, cluster, scope := d.cfg.Loop, d.cfg.Cluster, d.scope(q)
	ctx, stop := context.WithCancel(l.Context())
	d.following[q] = &follower{stop: stop}
	l.Go(func(context.Context) {
		cluster.Follow(ctx, q, scope, func(facts model.Facts) {
			l.Post(func() {
				if ctx.Err() == nil {
					d.progress.Learn(d.now(), q, facts)
				}
			})
		})
	})
}

// scope leaves out the workloads that have no pod here. Nodes that drain together
// would otherwise each hear of all that the others do.
func (d *Drain) scope(q model.Query) model.Scope {
	var pods []model.Pod
	for _, s := range d.plan.Pods {
		if q.Resource.Scoped() && s.Namespace == q.Namespace {
			pods = append(pods, s.Pod)
		}
	}
	return model.Scope{NodeVersion: d.cfg.View.Node.Version, Includes: func(facts model.Facts) bool { return workload.Involves(pods, facts) }}
}

// widenScopes has a new pod's workload followed too, from the next step.
func (d *Drain) widenScopes(pod model.Pod) {
	for q, f := range d.following {
		f.outgrown = f.outgrown || (q.Resource.Scoped() && q.Namespace == pod.Namespace)
	}
}
