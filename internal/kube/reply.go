package kube

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// classify turns client-go's error into a *model.CallError. alive says whether
// the server has been heard from lately, which tells a hung call from an outage.
func classify(err error, alive bool) error {
	if err == nil {
		return nil
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return &model.CallError{Reply: classifyStatus(status)}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return &model.CallError{Reply: model.NoAnswer(alive)}
	}
	return &model.CallError{Reply: model.Reply{Outcome: model.Unreachable, Message: "cannot reach the API server: " + text.WithoutURL(err).Error()}}
}

// webhookDenial is the only sign that a reply is an admission webhook's.
var webhookDenial = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)

// classifyStatus follows pkg/registry/core/pod/storage/eviction.go in Kubernetes.
func classifyStatus(err *apierrors.StatusError) model.Reply {
	status := err.Status()
	reply := model.Reply{Message: status.Message}
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		reply.RetryAfter = time.Duration(seconds) * time.Second
	}
	budget, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	// A reply without a Status body comes from something in front of the server.
	foreign := apierrors.IsUnexpectedServerError(err)

	code := int(status.Code)
	lasting := code == http.StatusForbidden || code == http.StatusUnprocessableEntity || code == http.StatusBadRequest
	if denial := webhookDenial.FindStringSubmatch(status.Message); denial != nil {
		reply.Webhook = denial[1]
	}

	switch {
	case reply.Webhook != "" && !lasting: // A webhook picks its own code, even 404 or 409.
		reply.Outcome = model.Deferred
	case byBudget:
		reply.Outcome = model.BudgetSpent
		reply.Budget = budgetName(budget.Message)
		reply.Message = budget.Message
	case code == http.StatusTooManyRequests:
		reply.Outcome = model.Throttled
	// The budget was deleted while the eviction was reading it.
	case code == http.StatusNotFound && status.Details != nil && status.Details.Kind == "poddisruptionbudgets":
		reply.Outcome = model.Conflict
	case code == http.StatusNotFound && !foreign && status.Details != nil && status.Details.Name != "":
		reply.Outcome = model.Gone
	case code == http.StatusNotFound, code == http.StatusMethodNotAllowed:
		reply.Outcome = model.Unsupported
	case code == http.StatusConflict:
		reply.Outcome = model.Conflict
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		reply.Outcome = model.NamespaceTerminating
	case lasting:
		reply.Outcome = model.Forbidden
	case strings.Contains(status.Message, "more than one PodDisruptionBudget"): // Only the text says so.
		reply.Outcome = model.ManyBudgets
	case code == http.StatusUnauthorized:
		reply.Outcome = model.Unreachable
		reply.Message = "the API server rejects our credential: " + status.Message
	case foreign && code > http.StatusInternalServerError:
		reply.Outcome = model.Unreachable
	default:
		reply.Outcome = model.ServerError
	}
	return reply
}

// budgetName picks the name out of "The disruption budget NAME needs ...".
func budgetName(cause string) string {
	rest, found := strings.CutPrefix(cause, "The disruption budget ")
	if !found {
		return ""
	}
	name, _, _ := strings.Cut(rest, " ")
	return name
}
