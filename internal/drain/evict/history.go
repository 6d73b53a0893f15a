package evict

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Attempt is an eviction or a delete, and its reply.
type Attempt struct {
	model.Reply
	Verb  model.Verb
	Grace time.Duration
	At    time.Time
}

// History is what has become of a drain's calls for one pod.
type History struct {
	// Called is when the latest call was sent.
	Called time.Time
	// awaited are the calls that we are waiting for. Two patches may go together,
	// and nothing more is sent until both have ended.
	awaited []model.Verb
	// conditional means that the latest eviction fails if the pod changes, and
	// conflicted that one has failed like that.
	conditional, conflicted bool

	// Last is the latest attempt that was answered or given up on.
	Last Attempt
	// Refusal is the latest no to an eviction.
	Refusal model.Reply
	// Accepted is the attempt that got a yes, and NotFound means that one found
	// no pod. A later list can disprove either.
	Accepted Attempt
	NotFound bool

	namespace string
	uid       model.UID
	// confirmed means that a watch or a list has shown the pod terminating or gone.
	confirmed bool

	// open have had no answer yet, and lost never will. Each may have worked.
	open []Attempt
	lost Attempt
	// failures counts the latest attempts that got neither a yes nor a no, and
	// tries the evictions among them that reached the server.
	failures, tries int
	timeouts        int

	evictionSent bool
	// nextDelete is the earliest time to repeat a delete, and deleteRefused means
	// that one was.
	nextDelete    time.Time
	deleteRefused bool

	// openPatches counts those that have had no answer yet, awaited or not.
	openPatches   int
	patchFailures int
	nextPatch     time.Time
}

// NewHistory returns the history of a pod that has had no call.
func NewHistory(pod model.Pod) History { return History{namespace: pod.Namespace, uid: pod.UID} }

// Sent records that an action's call has begun.
func (h *History) Sent(now time.Time, a model.Action) {
	h.awaited = append(h.awaited, a.Verb)
	h.Called = now
	switch {
	case a.Verb == model.EvictPod:
		h.evictionSent = true
		h.conditional = a.IfUnchanged
	case a.Verb.Patches():
		h.openPatches++
	case h.Unconfirmed(): // A delete goes only once the yes is no longer believed.
		h.Accepted = Attempt{}
		h.Refusal = ignored()
	case a.Budget != "" && !h.IsRefused(): // Our own count stands in for the server's no.
		h.Refusal = model.Reply{Outcome: model.BudgetSpent, Budget: a.Budget, Message: "budget " + a.Budget + " cannot spare the pod"}
	}
	if a.Verb.Removes() {
		h.open = append(h.open, Attempt{Verb: a.Verb, Grace: a.Grace, At: now})
	}
}

// ignored stands in for a yes that has had no effect.
func ignored() model.Reply {
	return model.Reply{Outcome: model.Ignored, Message: "the server said yes, and the pod is not terminating; a webhook may have made the call a dry run"}
}

// Confirm records that a watch or a list has shown the pod terminating or gone.
func (h *History) Confirm() { h.confirmed = true }

// ClearBudgetRefusal forgets a budget's no, which was given in other circumstances.
func (h *History) ClearBudgetRefusal() {
	if h.Last.Outcome == model.BudgetSpent {
		h.Last = Attempt{}
		h.Refusal = model.Reply{}
	}
}

// Attempted reports whether an eviction or a delete has ever been sent.
func (h *History) Attempted() bool { return h.evictionSent || h.Last.Verb != "" || h.InFlight() }

// Underway reports whether the pod's eviction is being tried and retried.
func (h *History) Underway() bool {
	return h.Last.Verb != "" || slices.ContainsFunc(h.awaited, model.Verb.Removes)
}

func (h *History) calling() bool { return len(h.awaited) > 0 }

// takesPatch reports whether a patch can go now, and make no other call fail. An
// eviction may spend seconds in admission, and the pod has to stay out of its
// endpoints for all that time.
func (h *History) takesPatch() bool {
	inTheWay := func(verb model.Verb) bool { return verb != model.EvictPod || h.conditional }
	return !slices.ContainsFunc(h.awaited, inTheWay)
}

// Deleting reports whether a delete has had no answer yet. Any write to the pod
// would send it through admission again.
func (h *History) Deleting() bool { return h.indexOfOpen(model.DeletePod) >= 0 }

// InFlight reports whether an eviction or a delete has had no answer yet.
func (h *History) InFlight() bool { return len(h.open) > 0 }

// IsAccepted reports whether an attempt got a yes.
func (h *History) IsAccepted() bool { return h.Accepted.Verb != "" }

// IsRefused reports whether an eviction got a no.
func (h *History) IsRefused() bool { return h.Refusal.Outcome != "" }

// Unconfirmed reports whether an attempt was accepted, and no deletion timestamp
// has been seen. A mutating webhook can turn an eviction into a dry run, which
// is accepted too.
func (h *History) Unconfirmed() bool { return h.IsAccepted() && !h.confirmed && !h.NotFound }

// Cause returns the attempt that made the pod terminate, once it is seen to.
// Where a delete may have been that attempt, it was: an override must not go
// unreported.
func (h *History) Cause() (Attempt, bool) {
	if !h.confirmed && !h.NotFound {
		return Attempt{}, false
	}
	if h.IsAccepted() {
		return h.Accepted, true
	}
	cause := h.lost
	for _, a := range h.open {
		if cause.Verb != model.DeletePod {
			cause = a
		}
	}
	return cause, cause.Verb != ""
}

// Settled reports whether no reply is to come that could change the Cause.
func (h *History) Settled() bool { return h.IsAccepted() || !h.InFlight() }

// Overrides reports whether an attempt is a delete past a refusal or a silence.
func (h *History) Overrides(a Attempt) bool {
	return a.Verb == model.DeletePod && (h.evictionSent || h.IsRefused()) && h.Refusal.Outcome != model.Unsupported
}

// Hopeless reports whether there is no point in asking again.
func (h *History) Hopeless(now time.Time, p *policy.Policy) bool {
	if h.calling() || !h.Last.Outcome.Refusal() {
		return false
	}
	if p.Hard() {
		return (!p.MayOverride || h.deleteRefused) && policy.Reached(now, p.Deadline)
	}
	return p.Manual && (h.Last.Outcome == model.ManyBudgets || h.Last.Outcome == model.Forbidden)
}

// budget returns the budget that last refused the pod. One that the server did
// not name is taken to be the pod's alone.
func (h *History) budget() model.Ref {
	if h.Refusal.Budget == "" {
		return model.Ref{Name: string(h.uid)}
	}
	return model.Ref{Namespace: h.namespace, Name: h.Refusal.Budget}
}

func (h *History) indexOfOpen(verb model.Verb) int {
	return slices.IndexFunc(h.open, func(a Attempt) bool { return a.Verb == verb })
}

// close takes an attempt that has ended off the open ones.
func (h *History) close(a Attempt) {
	i := h.indexOfOpen(a.Verb)
	if i < 0 {
		return
	}
	h.open = slices.Delete(h.open, i, i+1)
	if a.Outcome.Silence() && h.lost.Verb != model.DeletePod {
		h.lost = a
	}
}
