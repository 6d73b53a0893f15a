package model

import (
	"errors"
	"slices"
	"time"
)

// Outcome classifies the API server's answer to a call.
type Outcome string

// The outcomes. The zero value means that no call was made.
const (
	Accepted Outcome = "accepted"
	// Gone means that the object does not exist.
	Gone Outcome = "gone"

	// BudgetSpent means that a disruption budget allows no eviction now.
	BudgetSpent Outcome = "budget spent"
	// ManyBudgets means that several budgets match, which eviction cannot handle.
	ManyBudgets Outcome = "several budgets"
	// NamespaceTerminating means that eviction is closed, though delete is not.
	NamespaceTerminating Outcome = "namespace terminating"
	// Forbidden is a refusal by authorization, admission or validation.
	Forbidden Outcome = "forbidden"
	// Deferred is a webhook's refusal with a status code that does not say
	// "never", as operators give while they move the pod themselves.
	Deferred Outcome = "refused by a webhook"
	// Ignored is a yes that a later list shows to have had no effect.
	Ignored Outcome = "ignored"
	// Unsupported means that the server has no such resource or subresource.
	Unsupported Outcome = "unsupported"

	// Conflict is a failed precondition or a lost race. It does not mean Gone.
	Conflict    Outcome = "conflict"
	Throttled   Outcome = "throttled"
	ServerError Outcome = "server error"
	// TimedOut is a call that hung while the server was answering others.
	TimedOut Outcome = "timed out"
	// Unreachable means that the server is away, or the connection broke.
	Unreachable Outcome = "unreachable"
)

// Refusal reports whether the server considered the call and said no.
func (o Outcome) Refusal() bool {
	switch o {
	case BudgetSpent, ManyBudgets, NamespaceTerminating, Forbidden, Deferred, Ignored, Unsupported:
		return true
	default:
		return false
	}
}

// Silence reports whether no answer came, so that the call may have worked.
func (o Outcome) Silence() bool { return o == TimedOut || o == Unreachable }

// Reply is a classified answer.
type Reply struct {
	Outcome Outcome
	// Budget names the budget that refused, if the server said.
	Budget string
	// Webhook names the admission webhook that refused, if one did.
	Webhook    string
	RetryAfter time.Duration
	// Message is the server's own explanation, for people only.
	Message string
}

// NoAnswer stands in for the reply to a call that has had none. alive says
// whether the server is answering others, which tells a hung call from an outage.
func NoAnswer(alive bool) Reply {
	if alive {
		return Reply{Outcome: TimedOut, Message: "the API server did not answer in time"}
	}
	return Reply{Outcome: Unreachable, Message: "cannot reach the API server: it does not answer"}
}

// CallError is the error of every failed API call.
type CallError struct{ Reply }

func (e *CallError) Error() string { return e.Message }

// ReplyOf returns the reply that an API call's error stands for.
func ReplyOf(err error) Reply {
	if err == nil {
		return Reply{Outcome: Accepted}
	}
	if failed, ok := errors.AsType[*CallError](err); ok {
		return failed.Reply
	}
	return Reply{Outcome: Unreachable, Message: err.Error()}
}

// Is reports whether an API call's error has the given outcome.
func Is(err error, outcome Outcome) bool { return ReplyOf(err).Outcome == outcome }

// Unless returns err, if it is none of the outcomes that are answers.
func Unless(err error, answers ...Outcome) error {
	if slices.Contains(answers, ReplyOf(err).Outcome) {
		return nil
	}
	return err
}
