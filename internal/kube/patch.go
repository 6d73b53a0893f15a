package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// patch has every field that lastcall ever patches, on a node or a pod. The
// admission policy in the Helm chart allows these and no others.
type patch struct {
	Metadata metadataPatch `json:"metadata"`
	Spec     struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
		// An empty list clears the taints; nil leaves them.
		Taints []model.Taint `json:"taints,omitzero"`
	} `json:"spec,omitzero"`
	Status struct {
		Conditions []conditionPatch `json:"conditions"`
	} `json:"status,omitzero"`
}

// conditionType is a pod's or a node's.
type conditionType string

// conditionPatch sends every field, so that an empty one clears what is there.
type conditionPatch struct {
	// Directive is "delete" to remove the condition.
	Directive          string                 `json:"$patch,omitempty"`
	Type               conditionType          `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason"`
	Message            string                 `json:"message"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
}

type metadataPatch struct {
	// UID and ResourceVersion are preconditions.
	UID             model.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
	// A nil value removes its key.
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
	OwnerReferences []ownerPatch       `json:"ownerReferences,omitempty"`
}

// ownerPatch is merged into the owner reference that has its UID.
type ownerPatch struct {
	// Directive is "delete" to remove the reference.
	Directive  string          `json:"$patch,omitempty"`
	APIVersion string          `json:"apiVersion,omitempty"`
	Kind       model.OwnerKind `json:"kind,omitempty"`
	Name       string          `json:"name,omitempty"`
	UID        model.UID       `json:"uid"`
	Controller *bool           `json:"controller,omitempty"`
}

func mapPatch(from, to map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key := range from {
		if _, kept := to[key]; !kept {
			changes[key] = nil
		}
	}
	for key, value := range to {
		if old, had := from[key]; !had || old != value {
			changes[key] = &value
		}
	}
	return changes
}

func (c *Client) patch(ctx context.Context, request *rest.Request, p patch, out runtime.Object) error {
	body, err := json.Marshal(p)
	if err != nil {
		return fmt.Errorf("encode a patch: %w", err)
	}
	return c.write(ctx, request.Body(body), out)
}
