package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// The scheduler takes pods of one priority in the order of their creation. Room
// elsewhere may be scarce, so the workloads that would be down ask for it first.

const (
	// triageTimeout bounds how long other pods leave the room to them.
	triageTimeout = 2 * FactTimeout
	// worthALook is from how many pods a triage delays more calls than a look at the room makes.
	worthALook = 32
)

// triageEnd is zero unless such a workload may yet ask for room, and find too little.
func triageEnd(snap *snapshot, strategies []strategy) time.Time {
	in := snap.in
	mayAsk := slices.ContainsFunc(strategies, func(st strategy) bool { return st.unplaced || st.need == needsFacts })
	end := backoff.Latest(in.Cordoned, in.Progress.Queue.LastOutage()).Add(triageTimeout)
	if in.Rules.Surge != policy.SurgeAuto || !mayAsk || !in.Now.Before(end) || hasPlainRoom(snap) {
		return time.Time{}
	}
	return end
}

// hasPlainRoom reports whether every pod will find a node, in whatever order they ask.
// Nobody waits for that answer. Another node that is cordoned may want the same room.
func hasPlainRoom(snap *snapshot) bool {
	node := snap.pods[0].Node
	isOther := func(name string) bool { return name != node }
	cordoned := snap.in.Progress.Facts.Read(cordonedNodes)
	if len(snap.pods) < worthALook || slices.ContainsFunc(cordoned.Nodes, isOther) {
		return false
	}
	room := snap.subscribe(model.Query{Resource: model.Room, Name: node})
	return room.Ample && cordoned.Outcome == model.Accepted
}
