package kube

import (
	"context"
	"errors"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func status(code int32, message string, causes ...metav1.StatusCause) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message, Details: &metav1.StatusDetails{Causes: causes}}}
}

func TestClassify(t *testing.T) {
	pods := corev1.Resource("pods")
	proxy := func(code int) error {
		return apierrors.NewGenericServerResponse(code, "POST", pods, "web", "<html>", 0, true)
	}
	const denied = `admission webhook "vm.example.com" denied the request: wait`
	for name, c := range map[string]struct {
		err  error
		want model.Outcome
	}{
		"no error":              {nil, model.Accepted},
		"a missing pod":         {apierrors.NewNotFound(pods, "web"), model.Gone},
		"a missing budget":      {apierrors.NewNotFound(policyv1.Resource("poddisruptionbudgets"), "web"), model.Conflict},
		"a missing subresource": {status(404, "the server could not find the requested resource"), model.Unsupported},
		"a proxy's 404":         {proxy(404), model.Unsupported},
		"a proxy's 503":         {proxy(503), model.Unreachable},
		"the server's 503":      {status(503, "etcd"), model.ServerError},
		"throttling":            {apierrors.NewTooManyRequests("busy", 3), model.Throttled},
		"a conflict":            {status(409, "the UID differs"), model.Conflict},
		"no right":              {status(403, "forbidden"), model.Forbidden},
		"a policy":              {status(422, "denied by a policy"), model.Forbidden},
		"a revoked token":       {status(401, "Unauthorized"), model.Unreachable},
		"a closing namespace":   {status(403, "", metav1.StatusCause{Type: corev1.NamespaceTerminatingCause}), model.NamespaceTerminating},
		"two budgets":           {status(500, "This pod has more than one PodDisruptionBudget"), model.ManyBudgets},
		"a webhook's no":        {status(403, denied), model.Forbidden},
		"a webhook's not yet":   {status(429, denied), model.Deferred},
		"a webhook's own 404":   {status(404, denied), model.Deferred},
		"a hung call":           {&url.Error{Err: context.DeadlineExceeded}, model.TimedOut},
		"a refused connection":  {&url.Error{Err: errors.New("refused")}, model.Unreachable},
	} {
		assert.Equal(t, c.want, model.ReplyOf(classify(c.err, true)).Outcome, name)
	}
	assert.True(t, model.Is(classify(context.DeadlineExceeded, false), model.Unreachable), "a timeout in an outage")
}

func TestAReplyKeepsItsParticulars(t *testing.T) {
	const cause = "The disruption budget web needs 2 healthy pods and has 2 currently"
	assert.Equal(t, model.Reply{Outcome: model.BudgetSpent, Budget: "web", Message: cause},
		model.ReplyOf(classify(status(429, "no", metav1.StatusCause{Type: policyv1.DisruptionBudgetCause, Message: cause}), true)))
	assert.Equal(t, 3*time.Second, model.ReplyOf(classify(apierrors.NewTooManyRequests("busy", 3), true)).RetryAfter)
	assert.Equal(t, "vm", model.ReplyOf(classify(status(403, `admission webhook "vm" denied the request`), true)).Webhook)
}
