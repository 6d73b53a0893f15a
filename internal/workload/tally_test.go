package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/test/golden"
)

var start = time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)

// scene is one namespace around a tally of node "a". The list of replicas and the
// node's own watch are told of a pod apart, since either can be ahead.
type scene struct {
	tally *Tally
	facts model.Facts
	// outcomes holds the resources that have no good answer.
	outcomes map[model.Resource]model.Outcome
	listed   map[model.UID]model.Pod
	now      time.Time
	answers  int
	relisted bool
	evicting bool
	end      *End
	out      strings.Builder
}

func (s *scene) read(q model.Query) model.Facts {
	if outcome, unread := s.outcomes[q.Resource]; unread {
		return model.Facts{Reply: model.Reply{Outcome: outcome}}
	}
	facts := s.facts
	facts.Outcome = model.Accepted
	facts.Listed = s.relisted
	facts.Pods = model.PodsOf(slices.SortedFunc(maps.Values(s.listed), model.ByName))
	return facts
}

// serve puts a Deployment behind a Service, with a pod on each of the nodes.
func (s *scene) serve(maxUnavailable int, nodes ...string) {
	s.facts.Controllers = model.NewBySelector(*rolling(len(nodes), maxUnavailable))
	s.facts.Services = model.NewBySelector(model.Service{Name: "web", Selector: web})
	for i, node := range nodes {
		s.begin(replica(fmt.Sprint("web-", i), node))
	}
}

func (s *scene) begin(pod model.Pod) {
	s.list(pod)
	if pod.Node == "a" {
		s.tally.Add(pod)
	}
}

func (s *scene) list(pod model.Pod) {
	s.listed[pod.UID] = pod
	s.answers++
}

// evict has both watches show a pod terminating.
func (s *scene) evict(uid model.UID) {
	s.evictUnlisted(uid)
	s.list(terminating(s.listed[uid]))
}

func (s *scene) evictUnlisted(uid model.UID) { s.tally.Observe(terminating(s.listed[uid])) }

// stop has both watches show a pod gone.
func (s *scene) stop(uid model.UID) {
	s.tally.Remove(uid)
	delete(s.listed, uid)
	s.answers++
}

// consume is serve with no Service.
func (s *scene) consume(nodes ...string) {
	s.serve(0, nodes...)
	s.facts.Services = model.NewBySelector[model.Service]()
}

func starting(p *model.Pod) { p.Ready = false }

func unschedulable(p *model.Pod) {
	p.Ready = false
	p.Unschedulable = "Insufficient cpu"
}

func terminating(pod model.Pod) model.Pod {
	pod.DeleteAt = start.Add(time.Hour)
	return pod
}

// at writes down what the tally makes of the scene at a time.
func (s *scene) at(second int, what string, happen ...func()) {
	s.now = start.Add(time.Duration(second) * time.Second)
	for _, f := range happen {
		f()
	}
	in := TallyInput{Now: s.now, Read: s.read, Answers: s.answers, Evicting: s.evicting}
	status := s.tally.Update(in)
	readings, unmeasured := s.tally.Readings(in, nil, s.end)
	var parts []string
	for _, r := range readings {
		parts = append(parts, fmt.Sprintf("%s %s %s (need %d)", r.Name, r.Verdict, r.Lasts(), r.Need))
	}
	if unmeasured != "" {
		parts = append(parts, "unmeasured, as "+unmeasured)
	}
	if status.Behind {
		parts = append(parts, "behind")
	}
	if status.Recovering {
		parts = append(parts, "recovering")
	}
	if len(status.Relists) > 0 {
		parts = append(parts, "lists again")
	}
	fmt.Fprintf(&s.out, "%3ds  %-46s %s\n", second, what, strings.Join(parts, "; "))
}

func TestHarm(t *testing.T) {
	owned := func(kind model.OwnerKind) func(*model.Pod) {
		return func(p *model.Pod) { p.Owner = model.Owner{Kind: kind, Name: strings.ToLower(string(kind))} }
	}
	pinned := func(p *model.Pod) { p.Placement = model.Placement{{model.HostnameLabel: "a"}} }
	var transcripts []string
	for _, story := range []struct {
		title string
		play  func(*scene)
	}{
		{"A replacement that comes first does no harm", func(s *scene) {
			s.serve(0, "a")
			s.at(0, "the drain begins")
			s.at(5, "the replacement is Ready", func() { s.list(replica("web-new", "b")) })
			s.at(8, "web-0 is evicted", func() { s.evict("web-0") })
		}},
		{"Down and degraded do not overlap", func(s *scene) {
			s.serve(0, "a", "a")
			s.at(0, "the drain begins")
			s.at(1, "web-0 is evicted", func() { s.evict("web-0") })
			s.at(4, "web-1 is evicted", func() { s.evict("web-1") })
			s.at(6, "one replacement is Ready", func() { s.list(replica("web-new", "b")) })
			s.at(10, "the other is Ready", func() { s.list(replica("web-newer", "b")) })
		}},
		{"A shortfall that was there already is not the drain's", func(s *scene) {
			s.serve(0, "a", "b", "b")
			s.list(replica("web-2", "b", func(p *model.Pod) { p.Ready = false }))
			s.at(0, "the drain begins, with 2 of 3 Ready")
			s.at(1, "web-0 is evicted", func() { s.evict("web-0") })
			s.at(3, "its replacement is Ready", func() { s.list(replica("web-new", "b")) })
		}},
		{"A Service for the primary alone degrades the workload", func(s *scene) {
			s.serve(1, "b", "b")
			s.facts.Services = model.NewBySelector(s.facts.Services.All()[0], model.Service{Name: "primary", Selector: labels.Set{"role": "primary"}})
			s.begin(replica("web-primary", "a", func(p *model.Pod) { p.Labels["role"] = "primary" }))
			s.at(0, "the drain begins")
			s.at(1, "the primary is evicted", func() { s.evict("web-primary") })
			s.at(3, "nothing has taken over")
		}},
		{"The node's watch is ahead of the replicas'", func(s *scene) {
			s.serve(0, "a")
			s.at(0, "the drain begins")
			s.at(5, "only the node's watch shows web-0 evicted", func() { s.evictUnlisted("web-0") })
			s.at(6, "the other shows that, and the replacement", func() { s.list(replica("web-new", "b")) }, func() { s.evict("web-0") })
		}},
		{"An outage under way when the replicas are first listed counts from the eviction", func(s *scene) {
			s.serve(0, "a")
			s.outcomes[model.Replicas] = ""
			s.at(0, "the drain begins")
			s.at(1, "web-0 is evicted", func() { s.evict("web-0") })
			s.at(4, "the replicas are listed", func() { clear(s.outcomes) })
		}},
		{"One that may have come and gone by then is not called no harm", func(s *scene) {
			s.serve(0, "a")
			s.outcomes[model.Replicas] = ""
			s.at(1, "web-0 is evicted", func() { s.evict("web-0") })
			s.at(4, "the list has its replacement Ready", func() { clear(s.outcomes) }, func() { s.list(replica("web-new", "b")) })
		}},
		{"Nor is a workload that cannot be read", func(s *scene) {
			s.serve(0, "a")
			s.outcomes[model.Budgets] = model.Forbidden
			s.at(1, "web-0 is evicted", func() { s.evict("web-0") })
		}},
		{"With no Service, a pod that nothing replaces is harm", func(s *scene) {
			s.facts.Controllers = model.NewBySelector(*rolling(2, 0))
			s.begin(replica("web-0", "a"))
			s.begin(replica("web-1", "a", pinned))
			s.begin(replica("bare", "a", func(p *model.Pod) { p.Owner = model.Owner{} }))
			s.begin(replica("daemon", "a", owned(model.DaemonSet)))
			s.at(1, "web-0 has moved", func() { s.stop("web-0") }, func() { s.list(replica("web-new", "b")) })
			s.at(2, "web-1, which is pinned, has stopped", func() { s.stop("web-1") })
			s.at(4, "the bare pod is evicted", func() { s.evict("bare") })
		}},
		{"So is a replacement with no room", func(s *scene) {
			s.consume("a")
			s.at(0, "web-0 is evicted, and runs on", func() { s.evict("web-0") })
			s.at(1, "it has stopped", func() { s.stop("web-0") })
			s.at(2, "its replacement has no node", func() { s.list(replica("web-new", "", unschedulable)) })
			s.at(4, "it has one", func() { s.list(replica("web-new", "b", starting)) })
			s.at(6, "it is Ready", func() { s.list(replica("web-new", "b")) })
		}},
		{"A move is none", func(s *scene) {
			s.consume("a")
			s.at(0, "web-0 has stopped", func() { s.stop("web-0") }, func() { s.list(replica("web-new", "b", starting)) })
			s.at(10, "its replacement is Ready", func() { s.list(replica("web-new", "b")) })
		}},
		{"Its replicas are listed once the evictions are out, and a gap counts from before that", func(s *scene) {
			s.consume("a")
			s.evicting = true
			s.at(0, "evictions go out")
			s.at(1, "web-0 has stopped", func() { s.stop("web-0") }, func() { s.list(replica("web-new", "b", starting)) })
			s.evicting = false
			s.at(4, "all are out")
			s.at(13, "its replacement is Ready", func() { s.list(replica("web-new", "b")) })
		}},
		{"One that takes too long counts from its start", func(s *scene) {
			s.consume("a")
			s.at(0, "web-0 has stopped", func() { s.stop("web-0") }, func() { s.list(replica("web-new", "b", starting)) })
			s.at(11, "nothing happens")
			s.at(15, "its replacement is Ready", func() { s.list(replica("web-new", "b")) })
		}},
		{"A replacement that fails is harm, and a scale-down is none", func(s *scene) {
			s.serve(0, "a")
			s.at(0, "web-0 is replaced", func() { s.stop("web-0") }, func() { s.list(replica("web-new", "b")) })
			s.at(5, "the replacement fails", func() { s.list(replica("web-new", "b", starting)) })
			s.at(8, "it is scaled to 0", func() { s.stop("web-new") })
			s.at(20, "it stays so")
		}},
		{"A watch that stays behind is checked by a list", func(s *scene) {
			s.serve(0, "a")
			s.at(0, "the drain begins")
			s.at(1, "only the node's watch shows web-0 evicted", func() { s.evictUnlisted("web-0") })
			s.at(3, "the other says nothing")
			s.at(4, "the list has nobody serving", func() { s.relisted = true }, func() { s.evict("web-0") })
		}},
		{"A pod that has come back to the node dies with it", func(s *scene) {
			s.serve(0, "a")
			s.at(0, "web-0 is replaced, on its own node", func() { s.stop("web-0") }, func() { s.list(replica("web-back", "a")) })
			s.at(29, "the result leaves that to die at 30 s", func() {
				s.end = &End{Doomed: map[model.UID]bool{"web-back": true}, Deadline: start.Add(30 * time.Second)}
			})
		}},
		{"A Job is down once it has no retry left", func(s *scene) {
			s.facts.Job = model.Retries{Counted: true, Left: 1}
			s.begin(replica("job-0", "a", owned(model.Job)))
			s.begin(replica("job-1", "a", owned(model.Job)))
			s.at(1, "one pod is evicted", func() { s.evict("job-0") })
			s.at(2, "the other is evicted", func() { s.evict("job-1") })
		}},
		{"That holds behind a Service too", func(s *scene) {
			s.facts.Job = model.Retries{Counted: true}
			s.facts.Services = model.NewBySelector(model.Service{Name: "web", Selector: web})
			s.begin(replica("job-0", "a", owned(model.Job)))
			s.begin(replica("job-1", "b", owned(model.Job)))
			s.at(0, "the drain begins")
			s.at(1, "one of its two pods is evicted", func() { s.evict("job-0") })
		}},
		{"A result adds the harm that nobody will be left to see", func(s *scene) {
			s.serve(0, "a")
			s.at(0, "the drain begins")
			s.at(29, "the result leaves web-0 to die at 30 s", func() {
				s.end = &End{Doomed: map[model.UID]bool{"web-0": true}, Deadline: start.Add(30 * time.Second)}
			})
			s.at(35, "the machine is taken for gone")
			s.at(330, "it has survived", func() { s.end = &End{} })
		}},
	} {
		s := &scene{tally: NewTally(), outcomes: map[model.Resource]model.Outcome{}, listed: map[model.UID]model.Pod{}}
		story.play(s)
		transcripts = append(transcripts, "# "+story.title+"\n"+s.out.String())
	}
	golden.Check(t, "harm", strings.Join(transcripts, "\n"))
}
