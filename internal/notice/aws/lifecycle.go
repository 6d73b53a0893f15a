package aws

import (
	"cmp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const (
	lifecycleID notice.ID = "lifecycle"
	// usualWindow is assumed where no window is set.
	usualWindow = 5 * time.Minute
	// managedWindow is how long EKS holds an instance of a managed node group.
	managedWindow     = 15 * time.Minute
	managedGroupLabel = "eks.amazonaws.com/nodegroup"
)

// lifecycle hears that Auto Scaling is taking the instance out of service.
type lifecycle struct {
	// window is zero unless a flag gives it.
	window time.Duration
	hooked bool
	// served is set once the instance has been seen in service.
	served atomic.Bool
}

// newLifecycle returns the source. With a group, lifecycle actions are kept
// alive and then completed.
func newLifecycle(c client, g *group, window time.Duration) notice.Source {
	l := &lifecycle{window: window, hooked: g != nil}
	source := notice.Poll("aws-autoscaling", slowEvery, c.fetch("autoscaling/target-lifecycle-state", l.parse))
	source.Fit = l.fit
	if g != nil {
		h := &hook{api: hookAPI{g.timeout, g.heartbeat, g.complete}, poll: source.Watch, most: cmp.Or(window, managedWindow)}
		source.Watch = h.watch
		source.HandBack = h.handBack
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
		ID: lifecycleID, Kind: notice.Terminate, Window: cmp.Or(l.window, usualWindow), Returnable: l.hooked, Detail: "target state " + state,
		// Without a terminating hook, Auto Scaling takes the instance at once.
		Unreliable: !l.hooked && l.window == 0,
	}}}
}

// fit gives a managed node group's window, unless a flag has given another.
func (l *lifecycle) fit(n notice.Notice, node model.Node) notice.Notice {
	if node.Labels[managedGroupLabel] != "" && l.window == 0 {
		n.Window = managedWindow
		n.Unreliable = false
	}
	return n
}
