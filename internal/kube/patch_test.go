package kube

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestANodePatchHasOnlyWhatChanged(t *testing.T) {
	from := model.Node{Version: "7", Cordoned: true, Labels: map[string]string{"a": "1", "b": "2"}, Taints: []model.Taint{{Key: "t", Effect: model.NoSchedule}}}
	for want, edit := range map[string]func(*model.Node){
		`{"metadata":{"resourceVersion":"7"}}`:                                func(*model.Node) {},
		`{"metadata":{"resourceVersion":"7"},"spec":{"unschedulable":false}}`: func(n *model.Node) { n.Cordoned = false },
		`{"metadata":{"resourceVersion":"7"},"spec":{"taints":[]}}`:           func(n *model.Node) { n.Taints = nil },
		`{"metadata":{"resourceVersion":"7","labels":{"a":null}}}`:            func(n *model.Node) { delete(n.Labels, "a") },
		`{"metadata":{"resourceVersion":"7","labels":{"b":"3"}}}`:             func(n *model.Node) { n.Labels["b"] = "3" },
		`{"metadata":{"resourceVersion":"7","annotations":{"c":""}}}`:         func(n *model.Node) { n.Annotations["c"] = "" },
	} {
		to := from.Clone()
		edit(&to)
		got, err := json.Marshal(nodePatch(from, to))
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got))
	}
}
