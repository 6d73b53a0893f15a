package drain

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
)

const sec = time.Second

// script plays a drain's owner and the rest of the cluster. In a transcript its
// own lines begin with ">", API calls are indented, and the rest is what the
// drain reports.
type script struct {
	*stage
	t      *testing.T
	loop   *loop.Loop
	origin Origin
	orders Orders

	drain  *Drain
	open   bool
	ending record.Ending
	// told is the latest result that people have had.
	told record.Result
	// record is the latest that was published, and summary its words.
	record  record.Drain
	summary string
}

// play runs a story on a simulated clock, and returns its transcript.
func play(t *testing.T, story func(*script)) (transcript string) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{t: t, loop: loop.New(t.Context()), stage: &stage{
			began: time.Now(), ticks: map[string]int{}, pods: map[model.UID]model.Pod{},
			replicas: map[string]int{}, answers: map[string]answer{}, followers: map[*follow]bool{},
		}}
		s.origin = Origin{Started: s.loop.Now(), Due: s.loop.Now()}
		s.orders = Orders{Act: true, Cause: notice.Entry{Key: notice.Key{Source: "aws"}, Kind: notice.Spot}}
		story(s)
		synctest.Wait()
		s.with(func() { transcript = strings.Join(s.lines, "\n") + "\n" + s.describeRecord() })
		s.loop.Stop()
		time.Sleep(time.Hour) // Whatever still sleeps has to end before the test does.
	})
	return transcript
}

// pod is one of the Deployment whose name its own begins with.
func pod(name, node string, edits ...func(*model.Pod)) model.Pod {
	app, _, _ := strings.Cut(name, "-")
	p := model.Pod{
		Ref: model.Ref{Namespace: "shop", Name: name}, UID: model.UID(name), Node: node, Grace: 30 * sec, Ready: true,
		Labels: labels.Set{"app": app, model.HashLabel: "1"}, Owner: model.Owner{Kind: model.ReplicaSet, Name: app + "-1", UID: model.UID(app)},
	}
	for _, edit := range edits {
		edit(&p)
	}
	return p
}

// deployWeb gives the Deployment web a Service, and a pod on each of the nodes.
func (s *script) deployWeb(nodes ...string) {
	s.replicas["web"] = len(nodes)
	for i, node := range nodes {
		s.put(pod(fmt.Sprint("web-", i), node))
	}
}

// start begins a drain with default flags. With no window it is soft.
func (s *script) start(window time.Duration) {
	s.orders.Window = s.window(window)
	s.orders.Window.Drill = s.orders.Cause.Kind == notice.Drill
	rules := policy.Defaults()
	observer := &struct{ Observer }{}
	view := NewView(s.loop, s.stage, thisNode, observer)
	s.drain = New(Config{
		Loop: s.loop, Cluster: s.stage, View: view, Rules: rules,
		OnStep: func(step record.Step) { s.report(report.OfStep(step)) }, OnRecord: s.publish,
		OnRevision: func(r record.Drain, before record.Result) { s.report(report.OfRevision(r, before)) },
	}, s.origin, s.orders)
	observer.Observer = s.drain
	s.open = true

	go s.loop.Run(func() time.Time {
		never := s.loop.Now().Add(time.Hour)
		if !s.open {
			return cmp.Or(s.drain.Follow(), never)
		}
		if !view.HasPods {
			return never
		}
		status := s.drain.Advance()
		if status.Done && s.ending == "" {
			s.concludeNow(status.Ending())
			s.drain.Advance()
		}
		if s.drain.Wake().IsZero() {
			return never
		}
		return s.drain.Wake()
	})
}

func (s *script) window(length time.Duration) policy.Window {
	if length == 0 {
		return policy.Window{}
	}
	return policy.Window{Start: s.origin.Started, Deadline: s.origin.Started.Add(length)}
}

// at moves on to a time, and has something happen in the cluster.
func (s *script) at(when time.Duration, what string, happen func()) {
	s.until(when)
	s.say("> %s", what)
	s.with(happen)
}

// order is at for something that the drain's owner does.
func (s *script) order(when time.Duration, what string, do func()) {
	s.until(when)
	s.say("> %s", what)
	s.loop.Post(do)
	synctest.Wait()
}

// until returns just after a time, so that the drain's own timers come first.
func (s *script) until(when time.Duration) {
	time.Sleep(time.Until(s.began.Add(when + time.Nanosecond)))
	synctest.Wait()
}

func (s *script) concludeNow(ending record.Ending) {
	s.ending = ending
	for _, event := range report.OfDrain(s.drain.Conclude(ending)) {
		s.report(event)
	}
}

func (s *script) close() {
	s.drain.Close()
	s.open = false
}

func (s *script) staleFacts() {
	for f := range s.followers {
		f.stale = true
	}
}

func (s *script) report(e report.Event) {
	if e.Result != nil {
		s.with(func() { s.told = *e.Result })
	}
	if e.Pod != nil {
		e.Text = e.Pod.Name + ": " + e.Text
	}
	s.say("%s", e.Text)
}

func (s *script) publish(r record.Drain) {
	s.with(func() { s.record = r })
	if summary := r.Store(thisNode, record.Place{}, false).Summary; summary != s.summary {
		s.summary = summary
		s.say("record: %s", summary)
	}
}

func (s *script) describeRecord() string {
	var out strings.Builder
	for _, p := range s.record.Pods {
		fmt.Fprintf(&out, "pod %s: %s, %s", p.Name, p.Fate, p.Stop)
		for i, at := range []time.Time{p.Released, p.Withdrawn, p.Told, p.Stopped} {
			if !at.IsZero() {
				fmt.Fprintf(&out, ", %s at %.1fs", []string{"released", "withdrawn", "terminating", "stopped"}[i], at.Sub(s.began).Seconds())
			}
		}
		fmt.Fprintf(&out, ", grace %s, overridden %t (%s)\n", p.Grace, p.Overridden, p.Why)
	}
	for _, w := range s.record.Workloads {
		fmt.Fprintf(&out, "workload %s: %s %s, needs %d\n", w.Name, w.Verdict, w.Lasts(), w.Need)
		if w.Cause != "" {
			fmt.Fprintf(&out, "  %s: %s\n", w.Cause, w.Fix)
		}
	}
	return out.String()
}
