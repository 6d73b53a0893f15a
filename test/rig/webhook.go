package rig

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// GuardEvictions puts an admission webhook before the scene's evictions. Given
// a pod's name, verdict returns the status code to refuse with, or 0 to allow.
func (s *Scene) GuardEvictions(name string, verdict func(pod string) int) {
	const probe = "is-the-webhook-on"
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		code := http.StatusForbidden
		if review.Request.Name != probe {
			code = verdict(review.Request.Name)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: code == 0, Result: &metav1.Status{Code: int32(code), Message: "not yet"}}
		_ = json.NewEncoder(w).Encode(review) // The API server reports a broken reply.
	}))
	s.T.Cleanup(server.Close)

	ctx, configurations := context.Background(), s.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	Must(configurations.Create(ctx, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: name, SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: Must(cert.EncodeCertificates(server.Certificate()))(s.T)},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Name}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			}},
		}},
	}, metav1.CreateOptions{}))(s.T)
	s.T.Cleanup(func() { _ = configurations.Delete(ctx, s.Name, metav1.DeleteOptions{}) })
	Await(s.T, "the webhook to be on", func() bool {
		err := s.CoreV1().Pods(s.Name).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: probe}})
		return err != nil && strings.Contains(err.Error(), "denied the request")
	})
}
