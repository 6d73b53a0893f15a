package agent

import (
	"context"
	"sync"
	"testing/synctest"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	sec      = time.Second
	margin   = 5 * sec
	stopTime = 20 * sec
)

// machine is a node of the fake, with its cloud and its agent. The fake's lock guards it.
type machine struct {
	*health.Monitor
	f         *fake
	name      string
	node      model.Node
	nodeWatch *fakeWatch[model.Node]
	podWatch  *fakeWatch[model.Pod]
	// report is what its cloud says.
	report notice.Report
	events map[report.Type]int
	// hadTurn is when the Lease last stopped naming it, or was renewed.
	hadTurn time.Time
	// granted lists when it took or renewed a turn, or was told that it needs none.
	granted []time.Time
	// slowUntil is when its cloud begins to answer.
	slowUntil time.Time

	// onReboot is called when its agent tells it to reboot.
	onReboot func()

	// started is when the agent last did.
	started time.Time
	// kill stops the agent.
	kill func()
	// frozen is closed by the agent as a pause begins, and thaw ends the pause.
	frozen, thaw chan struct{}
	// longestPause is time that the agent may have taken for a slow call.
	longestPause time.Duration
}

func (f *fake) addMachine(name string, monitor *health.Monitor) *machine {
	m := &machine{Monitor: monitor, f: f, name: name, events: map[report.Type]int{}}
	f.machines[name] = m
	m.putNode(model.Node{Name: name, BootID: "boot", Conditions: []model.Condition{"Ready"}}.Clone())
	return m
}

func (m *machine) putNode(node model.Node) {
	node.Version = m.f.nextVersion()
	m.node = node
	m.nodeWatch.push(model.Change[model.Node]{Type: model.Updated, Objects: []model.Node{node}})
}

func (m *machine) addPod(name string, grace time.Duration, annotations model.Annotations, blocked bool, labels map[string]string) {
	m.f.with(func() {
		m.f.blocked[model.UID(name)] = blocked
		m.f.put(model.Pod{
			Ref: model.Ref{Name: name}, UID: model.UID(name), Grace: grace, Annotations: annotations, Ready: true,
			Owner: model.Owner{Kind: model.ReplicaSet, Name: name + "-1", UID: model.UID("of " + name)}, Node: m.name, Labels: labels,
		})
	})
}

func (m *machine) notify(notices ...notice.Notice) {
	m.f.with(func() { m.report = notice.Report{Notices: notices} })
}

func (m *machine) start() {
	cfg := Config{
		Lifecycle: lifecycle.Config{
			Node: m.name, Policy: notice.Policy{MinWindow: 15 * sec}, SoftTimeout: time.Hour, APITimeout: 10 * sec,
			RebootSettle: 5 * sec, RebootTimeout: 3 * time.Minute,
			Taint: model.Taint{Key: "ours", Effect: model.NoSchedule}, Conditions: true,
			Rules: policy.Rules{
				Margin: margin, StatelessMargin: margin, OverrideBudgets: true, Surge: policy.SurgeAuto, EndpointDelay: 2 * sec, Notify: true,
				StopTime: model.StopTime{Rule: model.StopFixed, Duration: stopTime},
			},
		},
		Cluster: m.f, Turns: fleet.Turns{Cluster: m.f, Node: m.name, Slots: 1, Limits: fleet.Limits{MaxDrained: fleet.Share{Amount: 100, Percent: true}}},
		Sources: []notice.Source{notice.Poll("cloud", sec/4, m.fetch), node.Options{}.Source()},
		Health:  m, Sinks: report.Sinks{m}, Power: m,
	}
	cfg.Turns.Read = func(context.Context, model.Query) model.Facts {
		return model.Facts{Reply: model.Reply{Outcome: model.Forbidden}}
	}
	cfg.Lifecycle.Agent, cfg.Runs = NewID(), func(state.AgentID) bool { return false }
	m.f.with(func() { cfg.Lifecycle.BootID, m.started = m.node.BootID, time.Now() })
	ctx, cancel := context.WithCancel(m.f.ctx)
	var running sync.WaitGroup
	running.Go(func() { Run(ctx, cfg) })
	m.kill = func() { cancel(); running.Wait() }
	synctest.Wait()
}

// Report counts an event, and passes it on.
func (m *machine) Report(e report.Event) {
	m.f.with(func() {
		if m.events[e.Type]++; e.Result != nil {
			m.f.onResult(m, *e.Result)
		}
	})
	m.Monitor.Report(e)
}

// fetch reads the cloud before a pause holds it, as a reply waits in a socket.
func (m *machine) fetch(ctx context.Context) (r notice.Report) {
	backoff.Sleep(ctx, time.Until(m.slowUntil))
	var thaw chan struct{}
	m.f.with(func() {
		if r = m.report; m.frozen == nil {
			thaw = m.thaw
		}
	})
	if thaw != nil {
		<-thaw
	}
	return r
}

// Beat ends each step of the agent's loop, and so is where a pause catches it.
func (m *machine) Beat(string) {
	var frozen, thaw chan struct{}
	m.f.with(func() { frozen, thaw, m.frozen = m.frozen, m.thaw, nil })
	if frozen != nil {
		close(frozen)
		<-thaw
	}
}

// pause freezes the agent and its source for as long as meanwhile takes.
func (m *machine) pause(meanwhile func()) {
	frozen, thaw := make(chan struct{}), make(chan struct{})
	m.f.with(func() { m.frozen, m.thaw = frozen, thaw })
	<-frozen
	began := time.Now()
	time.Sleep(sec / 2) // A poll sets out.
	meanwhile()
	m.f.with(func() { m.thaw, m.longestPause = nil, max(m.longestPause, time.Since(began)) })
	close(thaw)
}
