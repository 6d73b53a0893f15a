package plan

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/evict"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// FactTimeout is how long a pod waits for a fact before it is evicted without,
	// unless the server is busy.
	FactTimeout = time.Second
	// listLife is how long a list of replicas is good for letting a pod go. A slow
	// list lasts longer, or the drain would do little but list.
	listLife = time.Second
	// hostLife is the same for the word on a replica's node, of which there are many.
	hostLife = 5 * time.Second
)

// Facts holds the answers to a drain's queries.
type Facts struct {
	readings map[model.Query]*reading
	queue    *evict.Queue
	answers  int
}

// reading is a query that has been asked. Its Outcome is empty until the answer.
type reading struct {
	model.Facts
	asked time.Time
	// listed is when the latest list came, which vouches for the answer until
	// freshUntil. A watch vouches for nothing: it can go stale in silence.
	listed, freshUntil time.Time
	// relisting is when another list was asked for, until it comes.
	relisting time.Time
	sightings sightings
}

func newFacts(queue *evict.Queue) *Facts {
	return &Facts{readings: map[model.Query]*reading{}, queue: queue}
}

// Ask records the queries that are wanted now. It returns those that are new,
// for the caller to answer through Learn, and those that it is to stop answering.
func (f *Facts) Ask(now time.Time, queries []model.Query) (begun, ended []model.Query) {
	wanted := make(map[model.Query]bool, len(queries))
	for _, q := range queries {
		wanted[q] = true
		if f.readings[q] == nil {
			f.readings[q] = &reading{asked: now}
			begun = append(begun, q)
		}
	}
	for q, r := range f.readings {
		// What is watched goes stale once the watch ends. The rest is kept.
		if !wanted[q] && (q.Resource.Watched() || r.Outcome == "") {
			delete(f.readings, q)
			ended = append(ended, q)
		}
	}
	return begun, ended
}

// Relisting records that one of a plan's Relists has been asked for.
func (f *Facts) Relisting(now time.Time, q model.Query) { f.readings[q].relisting = now }

// Learn records the latest answer to a query.
func (f *Facts) Learn(now time.Time, q model.Query, facts model.Facts) {
	r := f.readings[q]
	if r == nil {
		return
	}
	// A list that nobody waited for, as after a broken watch, says nothing of the server's speed.
	listAsked := now
	switch {
	case r.Outcome == "" && facts.Outcome != "":
		listAsked = r.asked
		f.queue.Served(r.asked, now)
	case !r.relisting.IsZero():
		listAsked = r.relisting
	}
	if facts.Listed {
		life := listLife
		if q.Resource == model.Hosts {
			life = hostLife
		}
		r.listed = now
		r.freshUntil = now.Add(max(life, f.queue.RestAfter(listAsked, now)))
		r.relisting = time.Time{}
	}
	f.noteOpened(r.Budgets.All(), facts.Budgets.All())
	r.sightings = r.sightings.after(now, facts.Pods.All())
	r.Facts = facts
	f.answers++
}

// noteOpened tells the queue of the budgets that were spent, and have room now.
func (f *Facts) noteOpened(before, after []model.Budget) {
	spent := map[model.Ref]bool{}
	for _, b := range before {
		if b.Allowed == 0 {
			spent[b.Ref] = true
		}
	}
	for _, b := range after {
		if b.Allowed > 0 && spent[b.Ref] {
			f.queue.BudgetOpened(b.Ref)
		}
	}
}

// Read returns the latest answer to a query. Its Outcome is empty until there is one.
func (f *Facts) Read(q model.Query) model.Facts {
	r := f.readings[q]
	if r == nil {
		return model.Facts{}
	}
	return r.Facts
}

// Asked returns the queries that are being answered, or have been.
func (f *Facts) Asked() (queries []model.Query) {
	for q := range f.readings {
		queries = append(queries, q)
	}
	return queries
}

// Answers changes whenever Read has something new.
func (f *Facts) Answers() int { return f.answers }

// discard drops an answer that was read once. It is read again if it is wanted.
func (f *Facts) discard(q model.Query) {
	if f.Read(q).Outcome != "" {
		delete(f.readings, q)
	}
}

// factShare is the part of a window that a busy server gets for its facts.
const factShare = 3

// lateAt returns when the answer to something that was asked at a time is late.
// The wait starts again after an outage, since no eviction got through either.
func (f *Facts) lateAt(asked time.Time, w policy.Window) time.Time {
	busyUntil := f.queue.BusyUntil()
	limit := w.Start.Add(w.Length() / factShare)
	if w.Hard() && limit.Before(busyUntil) {
		busyUntil = limit
	}
	from := backoff.Latest(asked, f.queue.LastOutage())
	return backoff.Latest(from.Add(FactTimeout), busyUntil)
}

// stale reports whether the list behind any of some queries is too old to let a
// pod go, and when a new one would be late.
func (f *Facts) stale(now time.Time, queries []model.Query, w policy.Window) (lateAt time.Time, stale bool) {
	for _, q := range queries {
		r := cmp.Or(f.readings[q], &reading{asked: now})
		if now.Before(r.freshUntil) {
			continue
		}
		asked := backoff.Earliest(r.relisting, now)
		if r.Outcome == "" {
			asked = r.asked
		}
		lateAt = backoff.Latest(lateAt, f.lateAt(asked, w))
		stale = true
	}
	return lateAt, stale
}
