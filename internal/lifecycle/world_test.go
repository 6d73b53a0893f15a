package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	sec        = time.Second
	clockWidth = 8
	// latency is that of every call, and pollEvery the beat of every source.
	latency   = 100 * time.Millisecond
	pollEvery = 500 * time.Millisecond
)

var (
	t0      = time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	errDown = errors.New("connection refused")
)

// world stands in for the agent's shell and all beyond it, and writes down what happens.
type world struct {
	t   *testing.T
	out strings.Builder
	now time.Time
	cfg Config

	// The agent's process. Its in is its view, which lags behind the truth below.
	state    State
	in       Input
	running  bool
	answers  []answer
	nextPoll time.Time
	polled   time.Time
	orders   *drain.Orders
	started  time.Time

	sources []notice.Source
	reports map[notice.SourceName]notice.Report
	// silent sources give no report at all.
	silent  bool
	node    model.Node
	apiDown bool
	// refusal, if set, is the answer to a write that it returns an error for.
	refusal func(WriteNode) error
	turn    fleet.Turn
	// pods have to go in any drain, and bare ones only in a hard one.
	pods, bare         int
	altered, listeners []model.Pod
	slowest            time.Duration
	// reboots counts those that were asked for, and rebootErr is the answer.
	reboots   int
	rebootErr error
	// lock forbids a reboot. lastMomentLock is taken just before the machine would be told.
	lock, lastMomentLock string
	// handBackErr is the answer to a HandBack.
	handBackErr error
	// short are the moved workloads that lack pods.
	short []workload.ID
	// otherRuns means that a second agent's process can be seen.
	otherRuns bool
	// marked has the gate's one pod, and isPrepared says how far the drain has got with it.
	marked     []model.Pod
	isPrepared bool
	// unrequested means that the node has other pods too.
	unrequested bool
}

// answer is the end of a call under way.
type answer struct {
	at     time.Time
	arrive func() Event
}

func newWorld(t *testing.T) *world {
	return &world{
		t: t, now: t0, pods: 2, slowest: 35 * sec, turn: fleet.Turn{For: 24 * sec},
		node:    model.Node{Name: "a", Version: "1", BootID: "boot"}.Clone(),
		reports: map[notice.SourceName]notice.Report{},
		sources: []notice.Source{{Name: "cloud"}, {Name: "logind", HandBack: handBackStub}, node.Options{}.Source()},
		cfg: Config{
			Node: "a", BootID: "boot", Agent: "ours", Policy: notice.Policy{Actions: notice.Actions{}, MinWindow: 15 * sec, RebalanceTTL: time.Hour},
			Rules: policy.Rules{Margin: 5 * sec}, Taint: model.Taint{Key: "ours", Effect: model.NoSchedule},
			SoftTimeout: 15 * time.Minute, RebootSettle: 5 * sec, RebootTimeout: time.Minute, APITimeout: 10 * sec,
		},
	}
}

func (w *world) line(format string, args ...any) {
	clock := fmt.Sprintf("%.1fs", w.now.Sub(t0).Seconds())
	if w.now.Sub(t0) >= time.Hour {
		clock = strings.TrimSuffix(w.now.Sub(t0).Truncate(time.Minute).String(), "0s")
	}
	fmt.Fprintf(&w.out, "%*s  %s\n", clockWidth, clock, fmt.Sprintf(format, args...))
}

// tell writes down something that happens to the agent, and gives it a second to act.
func (w *world) dispatch(what string, happen func()) {
	w.line("* %s", what)
	happen()
	w.wait(sec)
}

// wait lets time pass, with a step for every answer, poll and alarm.
func (w *world) wait(d time.Duration) {
	end := w.now.Add(d)
	for w.running && w.now.Before(end) {
		w.wake()
		next := []time.Time{end, w.state.Wake, w.nextPoll}
		for _, a := range w.answers {
			next = append(next, a.at)
		}
		earliest := slices.MinFunc(next, time.Time.Compare)
		require.True(w.t, earliest.After(w.now), "the agent would spin")
		w.now = earliest
	}
	w.now = end
}

// skip is wait for a long time in which nothing is due.
func (w *world) skip(d time.Duration) {
	w.now = w.now.Add(d)
	w.state.Wake, w.polled = w.now, w.now
}

func (w *world) wake() {
	var events []Event
	for len(w.answers) > 0 && !w.answers[0].at.After(w.now) {
		if event := w.answers[0].arrive(); event != nil {
			events = append(events, event)
		}
		w.answers = w.answers[1:]
	}
	if !w.now.Before(w.nextPoll) {
		for _, source := range w.sources {
			if r := w.reports[source.Name]; source.ReadNode == nil && !w.silent {
				r.Asked = w.polled
				events = append(events, SourceReported{source.Name, r})
			}
		}
		w.polled, w.nextPoll = w.now, w.now.Add(pollEvery)
	}
	for stale, more := true, true; more; more = len(events) > 0 {
		w.look()
		effects := w.step(events)
		events = nil
		for _, effect := range effects {
			switch e := effect.(type) {
			case StartDrain, UpdateDrain:
				stale = true
			case ConcludeDrain:
				events = append(events, DrainConcluded{record.Result{Ending: e.Ending, Started: w.started, Finished: w.now}})
			}
			w.perform(effect)
		}
		if w.orders != nil && stale {
			stale, events = false, append(events, DrainAdvanced{w.status()})
		}
	}
}

// look brings the agent's view up to date, if its watches work.
func (w *world) look() {
	if w.in.Sources, w.in.APIErr = w.sources, errDown; !w.apiDown {
		w.in.Node, w.in.HasNode, w.in.HasPods, w.in.APIErr, w.in.PodsHeard = w.node, true, true, nil, w.now
		w.in.Listeners = w.listeners
		w.in.Marked = w.marked
		w.in.Other, w.in.OtherRuns = state.State{}, false
		if stored, _ := state.Read(w.node); stored.Holder.ID == otherAgent {
			w.in.Other, w.in.OtherRuns = stored, w.otherRuns
		}
		w.in.Altered, w.in.Slowest, w.in.SlowestWindow = w.altered, model.Ref{Namespace: "shop", Name: "db"}, w.slowest
	}
}

// step takes every step twice, to show that the first changed nothing that it was given.
func (w *world) step(events []Event) []Effect {
	w.in.Events, w.in.ServerTime = events, w.now
	after, effects := Step(w.state, w.now, w.in)
	again, sameEffects := Step(w.state, w.now, w.in)
	require.Equal(w.t, after, again)
	require.Equal(w.t, effects, sameEffects)
	for _, effect := range effects {
		if line := describe(effect); line != "" && !w.onlyClears(effect) {
			w.line("    %s", line)
		}
	}
	if after.Stage != w.state.Stage {
		w.line("  [%s]", after.Stage)
	}
	w.state = after
	return effects
}

// onlyClears tells the orders that follow each renewal of a turn, and say nothing new.
func (w *world) onlyClears(effect Effect) bool {
	update, isUpdate := effect.(UpdateDrain)
	if !isUpdate || w.orders == nil {
		return false
	}
	update.Orders.ClearedUntil = w.orders.ClearedUntil
	return update.Orders == *w.orders
}

func (w *world) status() drain.Status {
	hard := w.orders.Window.Hard()
	emptied := w.pods == 0 && (w.bare == 0 || !hard)
	return drain.Status{
		Emptied: emptied, Done: emptied && (!w.apiDown || w.state.drain.status.Done), Exclude: !w.orders.Window.Gated, Altering: len(w.in.Altered) > 0,
		Unfinished: !emptied || w.bare > 0, KeepsWorkloads: w.bare > 0 && !hard, Partial: w.bare > 0 && !hard,
		Unrequested: w.unrequested, Answers: map[model.UID]model.EvictionAnswer{"web": {Prepared: w.isPrepared}},
	}
}

func (w *world) later(arrive func(err error) Event) {
	w.answers = append(w.answers, answer{w.now.Add(latency), func() Event {
		if w.apiDown {
			return arrive(errDown)
		}
		return arrive(nil)
	}})
}

func (w *world) perform(effect Effect) {
	switch e := effect.(type) {
	case StartDrain:
		w.orders, w.started = &e.Orders, e.Origin.Started
	case UpdateDrain:
		w.orders = &e.Orders
	case CloseDrain:
		w.orders = nil
	case Refresh:
		asked := w.now
		w.later(func(err error) Event {
			if err == nil && e.Node {
				w.in.NodeAsOf = asked
			}
			return nil
		})
	case WriteNode:
		w.later(func(err error) Event {
			if err == nil && w.refusal != nil {
				err = w.refusal(e)
			}
			if err == nil {
				w.putNode(e.Edit(w.node))
			}
			return NodeWritten{Node: w.node, Err: err}
		})
	case WriteConditions:
		w.later(func(err error) Event {
			if edited := w.node; err == nil {
				edited.DrainConditions = append(slices.DeleteFunc(slices.Clone(edited.DrainConditions), func(c model.DrainCondition) bool { return !c.Foreign }), e.Conditions...)
				w.putNode(edited)
			}
			return ConditionsWritten{err}
		})
	case NotifyPod:
		w.later(func(err error) Event {
			if i := slices.IndexFunc(w.listeners, func(p model.Pod) bool { return p.UID == e.Pod.UID }); err == nil {
				w.listeners = slices.Clone(w.listeners)
				w.listeners[i].Version, w.listeners[i].Annotations.Notice = e.Pod.Version+"+", e.Notice
			}
			return PodNotified{e, err}
		})
	case AnswerGate:
		w.later(func(err error) Event {
			switch {
			case err != nil, w.marked == nil:
			case e.Answer == model.EvictionAnswer{}:
				w.marked = nil
			default:
				w.editMarked(func(pod *model.Pod) { pod.Annotations.Answer = &e.Answer })
			}
			return GateAnswered{e, err}
		})
	case Exit:
		w.running = false
	case PutPodBack:
		w.later(func(err error) Event {
			if err == nil {
				w.altered = nil
			}
			return PodPutBack{e, err}
		})
	case AcquireTurn:
		w.later(func(err error) Event {
			if e.StartsReboot() && w.lock != "" {
				return TurnAnswered{Turn: fleet.Turn{Wait: fleet.HeldBack(w.lock)}}
			}
			return TurnAnswered{Turn: w.turn, Lock: w.lock, Err: err}
		})
	case SurveySlots:
		w.later(func(err error) Event {
			found := w.turn.Slots
			w.turn.Slots.Alarm = false
			return SlotsSurveyed{found, err}
		})
	case RebootMachine:
		stored, _ := state.Read(w.node)
		require.Equal(w.t, state.RebootIssued, stored.Reboot.Step, "a restart would reboot again")
		w.lock = cmp.Or(w.lock, w.lastMomentLock)
		answer := RebootAnswered{Locked: w.lock != "", Err: w.rebootErr}
		if !answer.Locked {
			w.reboots++
		}
		w.later(func(error) Event { return answer })
	case CountMoved:
		w.later(func(err error) Event { return MovedCounted{w.short, err} })
	case ClearRequest:
		w.later(func(err error) Event {
			if cleared := w.node.Clone(); err == nil {
				delete(cleared.Annotations, e.Annotation)
				w.putNode(cleared)
			}
			return RequestCleared{err}
		})
	case YieldTurn:
		w.later(func(err error) Event { return TurnYielded{err} })
	case HandBack:
		w.later(func(error) Event { return HandedBack{e.Notice, w.handBackErr} })
	case Terminate:
		w.later(func(error) Event { return Terminated{} })
	}
}

func (w *world) putNode(n model.Node) {
	version, _ := strconv.Atoi(w.node.Version)
	n.Version = strconv.Itoa(version + 1)
	w.node = n
}

func describe(effect Effect) string {
	switch e := effect.(type) {
	case Report:
		if e.Event.Pod != nil {
			return fmt.Sprintf("%s: %s %s", e.Event.Type, e.Event.Pod, e.Event.Text)
		}
		return fmt.Sprintf("%s: %s", e.Event.Type, e.Event.Text)
	case Refresh:
		return "list again:" + words(map[bool]string{true: "node"}[e.Node], map[bool]string{true: "pods"}[e.Pods])
	case StartDrain:
		verb := map[bool]string{false: "start a", true: "resume the"}[e.Origin.Resumed]
		return fmt.Sprintf("%s drain %s", verb, describeOrders(e.Orders))
	case UpdateDrain:
		return "drain " + describeOrders(e.Orders)
	case ConcludeDrain:
		return "result: " + string(e.Ending)
	case CloseDrain:
		return "close the drain"
	case ForecastDrain:
		return "forecast the drain"
	case WriteNode:
		return fmt.Sprintf("write the node: %s%s", e.State.Phase, describeChanges(e.Changes))
	case WriteConditions:
		var all []string
		for _, c := range e.Conditions {
			all = append(all, fmt.Sprintf("%s=%t", c.Type, c.True))
		}
		return "set the conditions:" + cmp.Or(words(all...), " none")
	case NotifyPod:
		return fmt.Sprintf("notify %s: %s", e.Pod.Name, cmp.Or(e.Notice, "nothing"))
	case AnswerGate:
		if e.Answer == (model.EvictionAnswer{}) {
			return "remove the marks of " + e.Pod.String()
		}
		return fmt.Sprintf("answer the request of %s:%s", text.Duration(e.Answer.Asked.Sub(t0)), words(map[bool]string{false: "waiting", true: "prepared"}[e.Answer.Prepared], e.Answer.DoNotDisrupt))
	case Exit:
		return "exit"
	case PutPodBack:
		return fmt.Sprintf("%s %s", e.Verb, e.Pod)
	case AcquireTurn:
		return map[fleet.Claim]string{fleet.Start: "ask for a turn", fleet.Renew: "renew the turn", fleet.Keep: "renew the turn"}[e.Claim]
	case SurveySlots:
		return "look at the slots"
	case RebootMachine:
		return "reboot the machine"
	case CountMoved:
		return "count the moved workloads"
	case ClearRequest:
		return "remove " + e.Annotation
	case YieldTurn:
		return "yield the turn"
	case HandBack:
		return "hand the machine back to " + string(e.Notice.Source)
	case Terminate:
		return "terminate the machine"
	default:
		return fmt.Sprintf("%#v", e)
	}
}

func describeOrders(o drain.Orders) string {
	line := "for " + string(o.Cause.Kind)
	if o.Window.Hard() {
		line += " until " + text.Duration(o.Window.Deadline.Sub(t0))
	}
	switch {
	case !o.Act:
		return line + ": hold"
	case o.Window.Gated:
		return line + ": prepare"
	case o.Cordon == plan.CordonRefused:
		return line + ": evict once cordoned, which is refused"
	case o.Cordon == plan.CordonPending:
		return line + ": evict once cordoned"
	default:
		return line + ": evict"
	}
}

func describeChanges(c state.NodeChanges) string {
	return words(map[bool]string{true: "+cordon"}[c.Cordon], map[model.TaintEffect]string{model.NoSchedule: "+taint", model.PreferNoSchedule: "+soft taint"}[c.Taint.Effect], map[bool]string{true: "+label"}[c.Exclude], map[bool]string{true: "+no scale-down"}[c.Guard.Set])
}

func words(all ...string) (line string) {
	for _, word := range all {
		if word != "" {
			line += " " + word
		}
	}
	return line
}
