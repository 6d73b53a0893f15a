package workload

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// proxyLag is how long kube-proxy may go on sending requests to a pod that has left its endpoints.
const proxyLag = time.Second

// Finding is what is wrong with a workload, and the change that mends it.
type Finding struct {
	// What is wrong.
	Cause string `json:"cause,omitempty"`
	// The change that mends it.
	Fix string `json:"fix,omitempty"`
}

// And returns both findings as one.
func (f Finding) And(other Finding) Finding {
	if f.Cause == "" || other.Cause == "" {
		return cmp.Or(f, other)
	}
	return Finding{f.Cause + "; also, " + other.Cause, f.Fix + "; also, " + other.Fix}
}

// Exit is how a pod was stopped. It is zero for one that was not.
type Exit struct {
	// Served means that it took requests to the end, or would have but for a drain.
	Served bool
	// Held is how long it had been out of its endpoints.
	Held time.Duration
}

// RequestRisk says why requests may have failed that no count of Ready pods shows.
func (m *Meter) RequestRisk(exits map[model.UID]Exit) (risk Finding) {
	down := m.Outages.Worst() == Down
	for _, pod := range m.Pods {
		exit := exits[pod.UID]
		if !exit.Served {
			continue
		}
		risk = cmp.Or(risk, m.balancerRisk(pod), m.publishedRisk())
		// With nobody else to serve, it was right to leave it in its endpoints.
		if !down && m.FollowsReadiness() && exit.Held+pod.SigtermDelay < proxyLag {
			risk = cmp.Or(risk, Finding{"it gets SIGTERM while it is an endpoint", sleepFix(5 * time.Second)})
		}
	}
	return risk
}

// balancerRisk leaves out the pod's hold, which such a balancer does not see.
func (w Workload) balancerRisk(pod model.Pod) Finding {
	balancer := pod.Balancer
	for _, s := range w.Services {
		balancer = balancer.Slower(s.Balancer)
	}
	if min(pod.SigtermDelay, pod.Grace) >= balancer.Lag {
		return Finding{}
	}
	return Finding{"it is behind " + balancer.Name + ", which ignores readiness and sends it requests after SIGTERM", sleepFix(balancer.Lag)}
}

func (w Workload) publishedRisk() Finding {
	for _, s := range w.Services {
		if s.PublishesUnready && !s.Headless {
			return Finding{"it gets SIGTERM while it is an endpoint, as Service " + s.Name + " keeps unready pods", "remove publishNotReadyAddresses from that Service"}
		}
	}
	return Finding{}
}

func sleepFix(sleep time.Duration) string {
	return fmt.Sprintf("give each container a preStop sleep of %.0fs, and add that to terminationGracePeriodSeconds", sleep.Seconds())
}

// KilledAfter is the finding on a pod that outlasted the grace that it was given.
func KilledAfter(grace, own time.Duration) Finding {
	if grace > 0 && grace < own {
		return Finding{"it is killed before it has stopped, with its grace cut to " + text.Duration(grace), "make it stop sooner, or say what it needs in " + model.StopTimeAnnotation}
	}
	return Finding{"it is killed before it has stopped, after its grace of " + text.Duration(own), "have it exit at SIGTERM, or raise terminationGracePeriodSeconds"}
}
