package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// news is something that a drain hears of its one pod.
type news func(now time.Time, p *plan.Progress)

func sent(verb model.Verb) news {
	return func(now time.Time, p *plan.Progress) { p.Sent(now, model.Action{Verb: verb, Pod: p.Pod("p").Pod}) }
}

func replied(verb model.Verb, outcome model.Outcome) news {
	return func(now time.Time, p *plan.Progress) {
		p.Answered(now, model.Action{Verb: verb, Pod: p.Pod("p").Pod, Sent: now}, model.Reply{Outcome: outcome})
	}
}

func accepted(verb model.Verb) news {
	return func(now time.Time, p *plan.Progress) {
		sent(verb)(now, p)
		replied(verb, model.Accepted)(now, p)
	}
}

func watched(edit func(*model.Pod)) news {
	return func(now time.Time, p *plan.Progress) {
		version := p.Pod("p").Pod
		edit(&version)
		p.Observe(now, version)
	}
}

func TestPhases(t *testing.T) {
	var (
		release   = accepted(model.ReleasePod)
		withdraw  = accepted(model.WithdrawPod)
		evict     = accepted(model.EvictPod)
		unready   = watched(func(p *model.Pod) { p.Withdrawn = model.ByAgent })
		ready     = watched(func(p *model.Pod) { p.Withdrawn = "" })
		terminate = watched(func(p *model.Pod) { p.DeleteAt = start })
		finish    = watched(func(p *model.Pod) { p.Finished = true })
		remove    = func(now time.Time, p *plan.Progress) { p.Remove(now, "p") }
		list      = func(now time.Time, p *plan.Progress) { p.Listed(now, now) }
	)
	for name, c := range map[string]struct {
		news []news
		want string
	}{
		"the whole way": {
			[]news{release, sent(model.WithdrawPod), replied(model.WithdrawPod, model.Accepted), evict, terminate, finish, remove},
			"released withdrawing withdrawn evicted terminating stopped gone",
		},
		"given back":                       {[]news{release, accepted(model.ReadoptPod)}, "released running"},
		"the kubelet makes it Ready again": {[]news{release, withdraw, unready, ready}, "released withdrawn withdrawn released"},
		"before our reply has come":        {[]news{sent(model.WithdrawPod), unready, ready, replied(model.WithdrawPod, model.Accepted)}, "withdrawing withdrawing running running"},
		"the watch is behind our patch":    {[]news{withdraw, ready}, "withdrawn withdrawn"},
		"a withdrawal is refused":          {[]news{sent(model.WithdrawPod), replied(model.WithdrawPod, model.Forbidden)}, "withdrawing running"},
		"released while it is withdrawn":   {[]news{withdraw, release, accepted(model.RestorePod)}, "withdrawn withdrawn released"},
		"an earlier process withdrew it":   {[]news{unready}, "withdrawing"},
		"an eviction is refused":           {[]news{withdraw, sent(model.EvictPod), replied(model.EvictPod, model.Deferred)}, "withdrawn withdrawn withdrawn"},
		"late news of a patch":             {[]news{withdraw, evict, unready, ready}, "withdrawn evicted evicted evicted"},
		"a list disproves a yes":           {[]news{withdraw, unready, evict, list}, "withdrawn withdrawn evicted withdrawing"},
		"a list disproves a 404":           {[]news{release, sent(model.EvictPod), replied(model.EvictPod, model.Gone), list}, "released released gone released"},
		"somebody else deletes it":         {[]news{terminate, list, remove, list}, "terminating terminating gone gone"},
		"it had finished by itself":        {[]news{finish, evict}, "running stopped"},
	} {
		in := scenario{apps: []*app{pod("p", s, 0)}}.input()
		var phases []string
		for _, hear := range c.news {
			in.Now = in.Now.Add(s)
			hear(in.Now, in.Progress)
			phases = append(phases, in.Progress.Pod("p").Phase.String())
		}
		assert.Equal(t, c.want, strings.Join(phases, " "), name)
	}
}

// The kubelet's tick can fall between the end of a hold and the eviction. The
// budget then judges a Ready pod, which it has just counted as unready.
func TestARefusalOfAPodThatWasReadyAgainIsNoGroundForADelete(t *testing.T) {
	var eviction model.Action
	var (
		evict = func(now time.Time, p *plan.Progress) {
			eviction = model.Action{Verb: model.EvictPod, Pod: p.Pod("p").Pod, Sent: now}
			p.Sent(now, eviction)
		}
		refuse = func(now time.Time, p *plan.Progress) {
			p.Answered(now, eviction, model.Reply{Outcome: model.BudgetSpent})
		}
		withdraw = accepted(model.WithdrawPod)
		unready  = watched(func(p *model.Pod) { p.Withdrawn = model.ByAgent })
		ready    = watched(func(p *model.Pod) { p.Withdrawn = "" })
	)
	for name, c := range map[string]struct {
		apart  time.Duration
		news   []news
		stands bool
	}{
		"it was out all the while":           {s / 10, []news{refuse}, true},
		"the no comes first":                 {s / 10, []news{refuse, ready, withdraw}, false},
		"the watch comes first":              {s / 10, []news{ready, refuse, withdraw}, false},
		"so does the next withdrawal":        {s / 10, []news{ready, withdraw, refuse}, false},
		"that came long before a slow reply": {3 * s, []news{ready, withdraw, refuse}, true},
	} {
		in := scenario{apps: []*app{pod("p", s, 0)}}.input()
		for _, hear := range append([]news{withdraw, unready, evict}, c.news...) {
			in.Now = in.Now.Add(c.apart)
			hear(in.Now, in.Progress)
		}
		assert.Equal(t, c.stands, in.Progress.Pod("p").Calls.IsRefused(), name)
	}
}
