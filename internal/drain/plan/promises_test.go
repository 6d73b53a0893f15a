package plan_test

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// promises are what the manual says of a scenario. They are worked out here from
// its flags and manifests, with no rule or constant of the code under test, and
// their times count from the notice.
type promises struct{ scenario }

func (p promises) hard() bool { return p.window > 0 }

// end is the deadline less the pod's margin, which is at most a fifth of the window.
func (p promises) end(pod model.Pod) time.Duration {
	margin := p.rules.Margin
	if pod.Owner.Kind == model.ReplicaSet {
		margin = p.rules.StatelessMargin
	}
	return p.window - min(margin, p.window/5)
}

// stopTime is never more than the pod's own grace, nor less than a second.
func (p promises) stopTime(pod model.Pod) time.Duration {
	byRule := map[model.StopRule]time.Duration{
		model.StopAuto:  max((p.window / 3).Round(s), pod.PreStopSleep+2*s),
		model.StopGrace: pod.Grace,
		model.StopFixed: p.rules.StopTime.Duration,
	}
	return max(s, min(byRule[p.rules.StopTime.Rule], pod.Grace))
}

func (p promises) cutoff(pod model.Pod) time.Duration { return p.end(pod) - p.stopTime(pod) }

// latest is the cutoff of a pod that nobody needs, or that has declared its stop
// time. For any other it is the last call.
func (p promises) latest(pod model.Pod) time.Duration {
	if pod.Labels == nil || p.rules.StopTime.Rule != model.StopAuto {
		return p.cutoff(pod)
	}
	return p.end(pod) - max(s, min(pod.PreStopSleep+2*s, pod.Grace))
}

func neverTouched(pod model.Pod) bool {
	return pod.Annotations.Evict == model.EvictNever || (pod.Owner.Kind == model.DaemonSet && pod.Annotations.Evict != model.EvictLast)
}

// check returns the first promise that a drain has broken.
func (p promises) check(sim forecast.Simulation) error {
	firstTry := map[model.UID]time.Duration{}
	for _, call := range sim.Calls {
		at := call.Sent.Sub(start)
		_, tried := firstTry[call.Pod.UID]
		if broken := p.checkCall(call.Action, at, tried); broken != "" {
			return fmt.Errorf("%s at %s: %s", call.Pod.Name, at, broken)
		}
		if !tried && call.Verb == model.EvictPod {
			firstTry[call.Pod.UID] = at
		}
	}
	for _, a := range p.apps {
		at, tried := firstTry[a.UID]
		inTime := tried && at <= max(0, p.latest(a.Pod))
		if p.hard() && !neverTouched(a.Pod) && !inTime {
			return fmt.Errorf("%s is not acted on in time", a.Name)
		}
	}
	return nil
}

func (p promises) checkCall(a model.Action, at time.Duration, tried bool) (broken string) {
	// Grace may run this far into the margin, so that a late timer does not cost a whole second.
	const slack = 250 * time.Millisecond
	own := max(a.Pod.Grace, s)
	switch {
	case a.Verb == model.TimeEviction:
		return ""
	case neverTouched(a.Pod):
		return "an exempt pod is touched"
	case !p.hard() && a.Pod.Owner.Kind == "":
		return "a soft drain touches a bare pod"
	case a.Verb != model.EvictPod && a.Verb != model.DeletePod:
		return ""

	case a.Grace < s, a.Grace > own:
		return "grace is under a second, or over its own"
	case a.Grace < own && (!p.hard() || at+own <= p.end(a.Pod)):
		return "grace is cut without need"
	case p.hard() && a.Grace > s && at+a.Grace > p.end(a.Pod)+slack:
		return "grace runs into the margin"
	case p.hard() && at <= p.cutoff(a.Pod) && a.Grace < p.stopTime(a.Pod):
		return "less than its stop time"
	case a.Verb == model.EvictPod:
		return ""

	case !p.hard(), at < p.cutoff(a.Pod):
		return "a delete before its cutoff"
	case !p.rules.OverrideBudgets, a.Pod.Annotations.Override == model.No:
		return "a forbidden delete"
	case !tried:
		return "a delete before any eviction"
	default:
		return ""
	}
}
