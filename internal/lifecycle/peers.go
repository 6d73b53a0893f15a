package lifecycle

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	surveyEvery = 20 * time.Second
	// surveyLinger is longer than any waiting node leaves a slot free.
	surveyLinger = time.Minute
)

// peerWatch is the watch over other nodes' reboots. A machine that does not
// come back cannot say so. The nodes that wait for a turn do, and as the last of
// a roll has none behind it, so do those that have had theirs.
type peerWatch struct {
	// until is when the watch ends, unless a slot is held by then.
	until, next time.Time
	// stalled means that another node's reboot has.
	stalled bool
}

func (s *step) watchPeers() {
	l := &s.peers
	switch {
	case s.wantsTurn(): // Every answer tells of the slots.
	case !s.now.Before(l.until):
		*l = peerWatch{}
	case !s.turn.busy && !s.turn.held && !s.waitUntil(l.next):
		s.turn.busy = true
		l.next = s.now.Add(surveyEvery)
		s.do(SurveySlots{})
	}
}

func (e SlotsSurveyed) apply(s *step) {
	s.turn.busy = false
	s.hearOfOthers(e.Slots, e.Err)
	if e.Slots.Held {
		s.peers.until = s.now.Add(surveyLinger)
	}
}

func (s *step) hearOfOthers(slots fleet.Survey, err error) {
	if err == nil {
		s.peers.stalled = slots.Stalled != nil
	}
	if node := slots.Stalled; slots.Alarm {
		stored, _ := state.Read(*node) // The survey has read it.
		s.do(Report{report.Event{
			Type: report.RebootStalled, Node: node.Name, NodeUID: node.UID, Place: record.PlaceOf("", *node), Started: stored.Reboot.Started,
			Text: fmt.Sprintf("%s has not come back from the reboot that began at %s. %s", node.Name, stored.Reboot.Started.Format(time.RFC3339), stalledAdvice),
		}})
	}
}
