package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/internal/model"
)

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

// DecodeReview reads an AdmissionReview. One that is not about an eviction names no pod.
func DecodeReview(body []byte) (model.EvictionReview, error) {
	var review admissionv1.AdmissionReview
	err := json.Unmarshal(body, &review)
	if err != nil {
		return model.EvictionReview{}, err
	}
	q := review.Request
	if review.TypeMeta != reviewType || q == nil || q.UID == "" {
		return model.EvictionReview{}, errors.New("it is no AdmissionReview of admission.k8s.io/v1 with a request and its uid")
	}
	decoded := model.EvictionReview{ID: model.UID(q.UID), By: model.Identity(q.UserInfo.Username)}
	if q.Resource.Resource != "pods" || q.SubResource != "eviction" {
		return decoded, nil
	}

	var eviction policyv1.Eviction
	if len(q.Object.Raw) > 0 {
		err = json.Unmarshal(q.Object.Raw, &eviction)
	}
	decoded.Pod = model.Ref{Namespace: q.Namespace, Name: q.Name}
	decoded.DryRun = q.DryRun != nil && *q.DryRun
	_, decoded.Own = eviction.Labels[model.OwnEvictionLabel]
	if options := eviction.DeleteOptions; options != nil {
		// kubectl drain --dry-run=server says so here alone.
		decoded.DryRun = decoded.DryRun || len(options.DryRun) > 0
		if options.Preconditions != nil && options.Preconditions.UID != nil {
			decoded.PodUID = model.UID(*options.Preconditions.UID)
		}
	}
	return decoded, err
}

// EncodeAdmission returns the reply to a review. A refusal names no time to retry
// after, for which client-go would sleep without a word to its user.
func EncodeAdmission(review model.UID, a model.Admission) []byte {
	response := &admissionv1.AdmissionResponse{UID: types.UID(review), Allowed: !a.Held}
	switch {
	case a.Held:
		response.Result = &metav1.Status{Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: a.Message}
	case a.Message != "":
		response.Warnings = []string{a.Message}
	}
	body, _ := json.Marshal(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: response}) // It holds only strings and numbers.
	return body
}

// Pod reads one pod.
func (c *Client) Pod(ctx context.Context, ref model.Ref) (model.Pod, error) {
	var pod corev1.Pod
	err := c.do(ctx, named(c.core.Get(), "pods", ref), &pod)
	return toPod(&pod), err
}

// RequestEviction writes the gate's mark. A pod's first also drops any answer to an earlier one.
func (c *Client) RequestEviction(ctx context.Context, pod model.Pod, request model.EvictionRequest) error {
	mark, err := json.Marshal(request)
	if err != nil {
		return fmt.Errorf("encode the request: %w", err)
	}
	annotations := map[string]*string{model.RequestAnnotation: new(string(mark))}
	if request.First.Equal(request.Last) {
		annotations[model.AnswerAnnotation] = nil
	}
	return c.patchPod(ctx, pod, metadataPatch{Annotations: annotations})
}

// AnswerEviction writes the agent's mark.
func (c *Client) AnswerEviction(ctx context.Context, pod model.Pod, answer model.EvictionAnswer) error {
	mark, err := json.Marshal(answer)
	if err != nil {
		return fmt.Errorf("encode the answer: %w", err)
	}
	metadata := metadataPatch{Annotations: map[string]*string{model.AnswerAnnotation: new(string(mark))}}
	if answer.DoNotDisrupt != "" {
		metadata.Annotations[model.KarpenterAnnotation] = &answer.DoNotDisrupt
		metadata.ResourceVersion = pod.Version // On a pod that has been given back since, it would stay.
	}
	return c.patchPod(ctx, pod, metadata)
}

// ForgetEviction removes both marks, on condition that the pod has not changed.
func (c *Client) ForgetEviction(ctx context.Context, pod model.Pod) error {
	annotations := map[string]*string{model.RequestAnnotation: nil, model.AnswerAnnotation: nil}
	return c.patchPod(ctx, pod, metadataPatch{ResourceVersion: pod.Version, Annotations: annotations})
}

// ProbeGate sends the dry run that a gate refuses, as another drainer would.
func (c *Client) ProbeGate(ctx context.Context, namespace string) model.Reply {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: model.GateProbe}}
	return model.ReplyOf(c.DryRun().postEviction(ctx, eviction))
}

// GateIsInstalled reports whether the chart has configured a gate.
func (c *Client) GateIsInstalled(ctx context.Context) (bool, error) {
	request := c.core.Get().AbsPath("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations")
	list, err := getJSON[metav1.PartialObjectMetadataList](ctx, c, request.Param("labelSelector", model.NameLabel+"="+model.GateName))
	return len(list.Items) > 0, err
}
