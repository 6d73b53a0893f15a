package plan

import (
	"cmp"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// course is how a pod is to leave, given what its workload needs. The zero
// value is a plain eviction.
type course struct {
	// wait is what the workload has the pod wait for, if anything.
	wait Status
	// patch is a Release or a Readopt that is called for.
	patch Action
	// withdraws means that enough pods are staying for this one to leave its
	// endpoints first.
	withdraws bool
	// takesTurns means that other replicas have to move too, one after another.
	takesTurns bool
	// urgent means that the workload would be down without its next pod, and
	// unplaced that no pod has been created to be that one.
	urgent, unplaced bool
	obstacle         string
}

// guards reports whether a pod may be kept running for its workload's sake.
func (p *pass) guards(e *Entry) bool {
	return !p.Window.Unreliable && (p.Rules.Surge == SurgeAuto || p.Rules.WantsSurge(e.Pod) || e.Released)
}

// concerns reports whether a pod's workload can make a difference to it.
func (p *pass) concerns(e *Entry) bool {
	operator := workload.OperatorOf(e.Pod)
	resource, _ := workload.Controllers(e.Pod)
	switch {
	case p.Window.Unreliable, e.Finished, e.Owner.Kind == model.DaemonSet, operator.AtOnce, operator.UsedBy != nil:
		return false
	case !e.Serves(): // It may be the replacement that another node is waiting for.
		return p.Rules.Surge == SurgeAuto && resource == model.Deployments && !e.Arrived()
	default:
		return p.guards(e) || (p.Rules.EndpointDelay > 0 && !e.PreStop)
	}
}

// survey finds a pod's course.
func (p *pass) survey(e *Entry) course {
	if !p.concerns(e) {
		return course{}
	}
	claims, waiting := p.claims(e)
	ns := p.workloads(e.Namespace)
	if waiting || ns.state == awaited {
		return course{wait: AwaitsFacts}
	}
	w := ns.workloads[e.UID]
	m := move{Entry: e, Workload: w, obstacle: w.Obstacle(e.Pod, claims), pinned: w.Pinned(e.Pod, claims)}

	var c course
	state := ns.stateOf(e)
	switch {
	case state != known:
	case e.Released && w.Controller == nil: // Its Deployment has gone.
	case w.InDemand() && (p.guards(e) || w.FollowsReadiness()), m.obstacle == "" && (e.Released || p.Rules.WantsSurge(e.Pod)):
		c, state = p.weigh(m)
	case p.Rules.WantsSurge(e.Pod):
		c.obstacle = m.obstacle
	}
	switch {
	case state == awaited:
		c.wait = AwaitsFacts
	case m.pinned && e.Serves() && p.guards(e) && p.Window.Hard():
		c = course{wait: Pinned, withdraws: c.withdraws, obstacle: c.obstacle}
	case state == lacking && e.Released && !ns.forbidden:
		c.wait = AwaitsReplacement // Its replacement is under way, however slow the server.
	}
	return c
}

// move is a pod with all that is known about its workload.
type move struct {
	*Entry
	workload.Workload
	obstacle string
	pinned   bool
	// need and count are those of its replicas.
	need  int
	count workload.Count
}

// weigh holds a workload's need against the pods that are staying.
func (p *pass) weigh(m move) (course, knowledge) {
	replicas := m.Replicas()
	count, state := p.count(m.Entry, replicas)
	m.need, m.count = replicas.Need, count

	// A pod that asks to be replaced waits for all replicas, and may count on
	// those that will leave after it.
	asked := p.Rules.WantsSurge(m.Pod) && m.obstacle == "" && m.wentBack == ""
	remaining := func(c workload.Count) int {
		if asked {
			return c.Staying + c.HereAfter(m.Name)
		}
		return c.Staying
	}
	if asked {
		m.need = m.Controller.Replicas
	}
	promised, others := true, count.Moving() > 1
	for i, g := range m.Promises() {
		c, s := p.count(m.Entry, g)
		state, promised = max(state, s), promised && remaining(c) >= g.Need
		others = others || (i < len(m.Budgets) && c.Moving() > 1)
	}
	if state != known || (!m.Serves() && !count.Awaited) {
		return course{}, state
	}

	// A workload that was short already may never reach its need. It is enough
	// to leave it as it was, if no cutoff will end the wait, or if the pod would
	// otherwise have no time to leave its endpoints.
	withdraws := m.Serves() && m.FollowsReadiness() && p.mayWithdraw(m.Entry)
	asItWas := m.serving > 0 && remaining(count) >= m.serving &&
		(!p.Window.Hard() || (withdraws && !count.Awaited && p.lastMoment(m.Entry)))
	switch {
	case promised && (remaining(count) >= m.need || asItWas):
		return course{withdraws: withdraws}, known
	case !p.guards(m.Entry):
		return course{}, known
	case !p.Window.Hard() && m.Released && (asItWas || remaining(count) >= m.need):
		return course{}, known // It has been replaced, and the rest is for its budget to say.
	}

	c := p.replace(m)
	if c.wait == undecided && m.Serves() {
		if c.takesTurns = others; !m.Protected() && m.InDemand() && p.isLast(m) {
			c.wait = AwaitsAnother
		}
	}
	c.urgent = count.Staying == 0 && m.InDemand() && (c.wait != AwaitsReplacement || count.HereAfter(m.Name) == 0)
	c.unplaced = c.urgent && c.wait == AwaitsReplacement && count.Placed == 0
	return c, known
}

// isLast reports whether a pod that no budget holds is to serve on until the
// other replicas are back.
func (p *pass) isLast(m move) bool {
	replicas := m.count.Members
	if m.Controller != nil {
		replicas = m.Controller.Replicas
	}
	switch {
	case replicas < 2, !m.count.LastToLeave(m.Name):
		return false
	case !p.Window.Hard(): // Nothing would end a wait for what may never come.
		return m.count.Staying == 0 && len(m.count.Leaving) == len(m.count.Here) && !m.pinned && !m.Bare()
	case m.need < replicas:
		return m.count.Staying < m.need
	default:
		return m.count.Staying == 0
	}
}

// returning is the state of giving one Deployment's released pods back.
type returning struct {
	// reason is why a pod has gone back already. None is released after that.
	reason string
	// short is how many more have to, for the Deployment to have all its pods.
	short int
}

func (p *pass) returning(m move) *returning {
	ns := p.namespace(m.Namespace)
	r := ns.returns[m.Controller.Name]
	if r == nil {
		r = &returning{short: m.Controller.Replicas - m.count.Owned}
		for _, e := range p.Progress.entries {
			if e.wentBack == "" || e.Namespace != m.Namespace || e.release.Deployment != m.Controller.Name {
				continue
			}
			if r.reason = e.wentBack; !e.Gone && !e.accepted() && (e.Released || e.Release != nil) {
				r.short-- // It is on its way, and not yet counted.
			}
		}
		ns.returns[m.Controller.Name] = r
	}
	return r
}

// replace has a Deployment's pod wait for its replacement, if one can start.
// Only as many go back as have none: a ReplicaSet with a pod too many could
// delete one that serves.
func (p *pass) replace(m move) course {
	if m.Controller == nil || m.Controller.Kind != model.Deployment {
		return course{obstacle: p.obstacleToReport(m)}
	}
	back, blocked := p.returning(m), cmp.Or(m.Controller.Failure, m.count.Blocked)
	c := course{wait: AwaitsReplacement}
	switch {
	case m.Controller.Replicas == 0:
		return course{}
	case m.Released && m.wentBack != "":
		c.patch = Action{Verb: Readopt, Release: m.release, Reason: m.wentBack}
	case m.Released && blocked != "" && back.short > 0:
		c.patch = Action{Verb: Readopt, Release: m.release, Reason: blocked}
		back.short--
	case m.Released:
	case m.Annotations.Surge == model.No, m.Arrived():
		return course{}
	default:
		if obstacle := cmp.Or(m.obstacle, m.unreleasable, back.reason, blocked); obstacle != "" {
			return course{obstacle: obstacle}
		}
		c.patch = Action{Verb: Release, serving: m.count.Staying + len(m.count.Here), Release: model.Release{
			Version: model.ReleaseVersion, Deployment: m.Controller.Name, Manual: p.Rules.Manual,
			ReplicaSet: m.Owner.Name, ReplicaSetUID: m.Owner.UID, Hash: m.Labels[model.HashLabel],
		}}
	}
	return c
}

// obstacleToReport is silent about a pod that nobody expects to be replaced first.
func (p *pass) obstacleToReport(m move) string {
	if p.Rules.WantsSurge(m.Pod) {
		return m.obstacle
	}
	return ""
}

// triageTimeout bounds how long other pods leave room elsewhere to the
// workloads that would be down.
const triageTimeout = 2 * FactTimeout

// awaitTriage waits while such a workload may yet ask for room, and says so. The
// scheduler takes pods of one priority in the order of their creation.
func (p *pass) awaitTriage(courses []course) bool {
	return p.Rules.Surge == SurgeAuto &&
		slices.ContainsFunc(courses, func(c course) bool { return c.unplaced || c.wait == AwaitsFacts }) &&
		p.waitUntil(latest(p.Cordoned, p.Progress.outage).Add(triageTimeout))
}
