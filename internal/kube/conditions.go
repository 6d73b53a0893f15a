package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// conditionReason marks a node's condition as ours. The admission policy knows it too.
const conditionReason = "SetByLastcall"

func toConditions(all []corev1.NodeCondition) (holding []model.Condition, ofDrains []model.DrainCondition) {
	for _, c := range all {
		kind := model.Condition(c.Type)
		holds := c.Status == corev1.ConditionTrue
		foreign := c.Reason != conditionReason
		if holds && foreign {
			holding = append(holding, kind)
		}
		if kind == model.MaintenancePlanned || kind == model.DrainInProgress || kind == model.Drained {
			ofDrains = append(ofDrains, model.DrainCondition{Type: kind, True: holds, Message: c.Message, Since: c.LastTransitionTime.UTC(), Foreign: foreign})
		}
	}
	return holding, ofDrains
}

// SetConditions makes those of a node's DrainConditions that are ours the wanted
// ones, and returns the node as the server has it.
func (c *Client) SetConditions(ctx context.Context, node model.Node, wanted []model.DrainCondition) (model.Node, error) {
	p := patch{Metadata: metadataPatch{UID: node.UID}}
	for _, w := range wanted {
		status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[w.True]
		p.Status.Conditions = append(p.Status.Conditions, conditionPatch{
			Type: conditionType(w.Type), Status: status, Reason: conditionReason, Message: w.Message, LastTransitionTime: metav1.NewTime(w.Since),
		})
	}
	for _, had := range node.DrainConditions {
		if !had.Foreign && !slices.ContainsFunc(wanted, func(w model.DrainCondition) bool { return w.Type == had.Type }) {
			p.Status.Conditions = append(p.Status.Conditions, conditionPatch{Type: conditionType(had.Type), Directive: "delete"})
		}
	}
	if len(p.Status.Conditions) == 0 {
		return node, nil
	}
	var written corev1.Node
	if err := c.patch(ctx, c.core.Patch(types.StrategicMergePatchType).Resource("nodes").Name(node.Name).SubResource("status"), p, &written); err != nil {
		return node, err
	}
	return toNode(&written), nil
}
