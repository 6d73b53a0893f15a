package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const (
	lifecycleID notice.ID = "lifecycle"
	// usualWindow is assumed where no window is set.
	usualWindow = 5 * time.Minute
	// heartbeatEvery is a third of the shortest timeout that a hook can have.
	heartbeatEvery = 10 * time.Second
)

// lifecycle hears that Auto Scaling is taking the instance out of service.
type lifecycle struct {
	poll   notice.Source
	window time.Duration
	group  *group
	// unreliable is set where nothing shows that there is a terminating hook.
	// Without one, Auto Scaling takes the instance at once.
	unreliable bool
	// served is set once the instance has been seen in service.
	served atomic.Bool

	mu sync.Mutex
	// stopBeating is non-nil from a notice until its withdrawal.
	stopBeating context.CancelFunc
	beatErr     error
}

// newLifecycle returns the source. With a group, lifecycle actions are kept
// alive and then completed.
func newLifecycle(c *client, g *group, window time.Duration) notice.Source {
	l := &lifecycle{window: cmp.Or(window, usualWindow), group: g, unreliable: g == nil && window == 0}
	l.poll = c.poller("aws-autoscaling", "autoscaling/target-lifecycle-state", slowEvery, l.parse)
	source := notice.Source{Name: l.poll.Name, Watch: l.watch}
	if g != nil {
		source.HandBack = l.handBack
	}
	return source
}

func (l *lifecycle) parse(body []byte) notice.Report {
	state := strings.TrimSpace(string(body))
	switch state {
	case "InService":
		l.served.Store(true)
		return notice.Report{}
	case "Standby", "Detached": // The instance runs on.
		return notice.Report{}
	case "Warmed:Stopped", "Warmed:Running", "Warmed:Hibernated":
		// A first boot into a warm pool looks like a scale-in to it. Only having
		// been in service tells them apart, or a notice from before a restart.
		if !l.served.Load() {
			return notice.Report{Unsure: []notice.ID{lifecycleID}}
		}
	case "Terminated", "Warmed:Terminated":
	default:
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	return notice.Report{Notices: []notice.Notice{{
		ID: lifecycleID, Kind: notice.Terminate, Window: l.window, Returnable: l.group != nil, Unreliable: l.unreliable,
		Detail: "target state " + state,
	}}}
}

// watch polls, and sends heartbeats for as long as a notice stands.
func (l *lifecycle) watch(ctx context.Context, report func(notice.Report)) {
	var beats sync.WaitGroup
	defer beats.Wait()
	l.poll.Watch(ctx, func(r notice.Report) {
		l.mu.Lock()
		switch {
		case l.group == nil, r.Err != nil, slices.Contains(r.Unsure, lifecycleID):
		case len(r.Notices) > 0 && l.stopBeating == nil:
			var beating context.Context
			beating, l.stopBeating = context.WithTimeout(ctx, l.window)
			beats.Go(func() { l.beat(beating) })
		case len(r.Notices) == 0 && l.stopBeating != nil:
			l.stopBeating()
			l.stopBeating, l.beatErr = nil, nil
		}
		if l.beatErr != nil {
			r.Warnings = []string{l.beatErr.Error()}
		}
		l.mu.Unlock()
		report(r)
	})
}

func (l *lifecycle) beat(ctx context.Context) {
	for live := true; live; live = backoff.Sleep(ctx, heartbeatEvery) {
		call, cancel := context.WithTimeout(ctx, heartbeatEvery)
		err := l.group.heartbeat(call)
		cancel()
		l.mu.Lock()
		if err != nil && ctx.Err() == nil && l.beatErr == nil {
			l.beatErr = fmt.Errorf("the lifecycle hook may time out before the drain is done: %w", err)
		}
		l.mu.Unlock()
	}
}

func (l *lifecycle) handBack(ctx context.Context, _ notice.ID) error {
	l.mu.Lock()
	if l.stopBeating != nil {
		l.stopBeating()
	}
	l.mu.Unlock()
	return l.group.complete(ctx)
}
