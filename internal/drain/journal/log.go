// Package journal is the one log of a drain's transitions. Its Events are the
// entries as they are made, and its record is what they add up to, so the two
// cannot disagree. It does no I/O and reads no clock.
package journal

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// Log holds the transitions of one drain.
type Log struct {
	// Header is stamped on every step.
	Header record.Header

	report func(record.Step)
	drain  story
	pods   map[model.UID]*podStory
	// due is when the drain became due, and zero once a pod has been evicted.
	due time.Time
	// deadline is the one that was last reported.
	deadline  time.Time
	forgotten record.Result
}

// New returns an empty log, which passes each step that is news to report. due
// is when the drain became due, or zero if it is resumed.
func New(due time.Time, report func(record.Step)) *Log {
	return &Log{report: report, pods: map[model.UID]*podStory{}, due: due}
}

// transition is one entry of the log.
type transition struct {
	topic
	// at is when it first happened.
	at time.Time
	// reported is false if only the pod has shown it, as when that was somebody
	// else's doing. The rest is from its latest step.
	reported bool
	grace    time.Duration
	outcome  model.Outcome
	reason   string
}

// topic tells transitions apart.
type topic struct {
	kind     record.Kind
	call     string
	resource model.Resource
}

// story is the transitions of one pod, or of the drain itself, in their order.
// A transition that happens again keeps its place, so a story stays short.
type story []transition

type podStory struct {
	story
	owner model.UID
	// stop is the first word on how its containers ended.
	stop model.Stop
	// lost means that a result has given the pod up. A pod has one outcome, so its
	// end is no news after that.
	lost bool
	// spared is for a drill.
	spared record.Spared
}

func (s story) index(t topic) int {
	return slices.IndexFunc(s, func(e transition) bool { return e.topic == t })
}

func (s story) find(t topic) transition {
	i := s.index(t)
	if i < 0 {
		return transition{}
	}
	return s[i]
}

func (s story) of(kind record.Kind) transition { return s.find(topic{kind: kind}) }

// enter adds a transition unless the story has it, and returns it.
func (s *story) enter(now time.Time, t topic) *transition {
	i := s.index(t)
	if i < 0 {
		i = len(*s)
		*s = append(*s, transition{topic: t, at: now})
	}
	return &(*s)[i]
}

// add logs a step in a story, and reports it.
func (l *Log) add(now time.Time, s *story, step record.Step) {
	step.Header = l.Header
	step.At = now
	l.report(step)
	t := s.enter(now, topicOf(step))
	t.reported = true
	t.grace = step.Grace
	t.outcome = step.Reply.Outcome
	t.reason = step.Reason
}

// addOnce is add, unless the story has had its like reported.
func (l *Log) addOnce(now time.Time, s *story, step record.Step) {
	if !s.find(topicOf(step)).reported {
		l.add(now, s, step)
	}
}

// topicOf keeps evictions and deletes apart where they are refused.
func topicOf(step record.Step) topic {
	t := topic{kind: step.Kind, resource: step.Resource}
	if step.Kind == record.PodRefused || step.Kind == record.Forbidden {
		t.call = step.Call
	}
	return t
}
