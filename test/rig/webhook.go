package rig

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

// Target is a kind of write that a webhook sees.
type Target string

// The targets.
const (
	Evictions  Target = "pods/eviction CREATE"
	Deletes    Target = "pods/ DELETE"
	PodPatches Target = "pods/ UPDATE"
	Statuses   Target = "pods/status UPDATE"
	NodeWrites Target = "nodes/ UPDATE"
)

// Review is a write that is up for admission.
type Review struct {
	Target Target
	// Name is the pod's or the node's.
	Name   string
	DryRun bool
}

// Verdict is what a webhook does. The zero value allows at once.
type Verdict struct {
	Delay time.Duration
	// Code is the status to refuse with.
	Code int
	// Down hangs up, which the API server turns into a 500.
	Down bool
	// Defuse turns an eviction into a dry run.
	Defuse bool
}

// Webhook is a mutating admission webhook before a scene's pods and nodes. It
// lets all that the rig and the controllers do pass.
type Webhook struct {
	verdict func(Review) Verdict
	// Abandoned counts the writes that their client cancelled during a Delay.
	Abandoned atomic.Int32
}

const webhookProbe = "is-the-webhook-on"

func (h *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil {
		return
	}
	var verdict Verdict
	switch q := review.Request; {
	case q.Name == webhookProbe:
		verdict.Code = http.StatusForbidden
	case q.UserInfo.Username != "admin":
		verdict = h.verdict(Review{Target(q.Resource.Resource + "/" + q.SubResource + " " + string(q.Operation)), q.Name, *q.DryRun})
	}
	if verdict.Delay > 0 && !backoff.Sleep(r.Context(), verdict.Delay) {
		h.Abandoned.Add(1)
	}
	if verdict.Down {
		panic(http.ErrAbortHandler)
	}
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: verdict.Code == 0, Result: &metav1.Status{Code: int32(verdict.Code), Message: "not yet"},
	}
	if verdict.Defuse {
		review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		review.Response.Patch = []byte(`[{"op":"add","path":"/deleteOptions/dryRun","value":["All"]}]`)
	}
	_ = json.NewEncoder(w).Encode(review) // The API server reports a broken reply.
}

// Admit installs the scene's one webhook.
func (s *Scene) Admit(name string, verdict func(Review) Verdict) *Webhook {
	webhook := &Webhook{verdict: verdict}
	server := httptest.NewUnstartedServer(webhook)
	server.EnableHTTP2 = true
	server.StartTLS()
	s.T.Cleanup(server.Close)
	s.T.Cleanup(server.CloseClientConnections)

	on := func(name string, resources []string, operations ...registrationv1.OperationType) registrationv1.MutatingWebhook {
		return registrationv1.MutatingWebhook{
			Name: name, SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: Must(cert.EncodeCertificates(server.Certificate()))(s.T)},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Name}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: operations, Rule: registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: resources},
			}},
		}
	}
	nodes := on("nodes."+name, []string{"nodes"}, registrationv1.Update)
	nodes.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"scene": s.Name}}

	ctx, configurations := context.Background(), s.AdmissionregistrationV1().MutatingWebhookConfigurations()
	Must(configurations.Create(ctx, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Webhooks: []registrationv1.MutatingWebhook{
			on(name, []string{"pods/eviction"}, registrationv1.Create),
			on("pods."+name, []string{"pods", "pods/status"}, registrationv1.Update, registrationv1.Delete),
			nodes,
		},
	}, metav1.CreateOptions{}))(s.T)
	s.T.Cleanup(func() { _ = configurations.Delete(ctx, s.Name, metav1.DeleteOptions{}) })
	Await(s.T, "the webhook to be on", func() bool {
		err := s.CoreV1().Pods(s.Name).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: webhookProbe}})
		return err != nil && strings.Contains(err.Error(), "denied the request")
	})
	return webhook
}

// Always returns the verdicts of a webhook that treats each target in one way.
func Always(verdicts map[Target]Verdict) func(Review) Verdict {
	return func(r Review) Verdict { return verdicts[r.Target] }
}

// GuardEvictions is Admit for evictions alone. Given a pod's name, code returns
// the status to refuse with, or 0 to allow.
func (s *Scene) GuardEvictions(name string, code func(pod string) int) {
	s.Admit(name, func(r Review) Verdict {
		if r.Target != Evictions {
			return Verdict{}
		}
		return Verdict{Code: code(r.Name)}
	})
}
