package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// nodes reads a cluster from words: w is a worker and c a control-plane node,
// "-" makes it not Ready and "d" drained.
func nodes(words string) (all []model.Node) {
	for i, word := range strings.Fields(words) {
		node := model.Node{Name: fmt.Sprint(i)}.Clone()
		if word[0] == 'c' {
			node.Labels["node-role.kubernetes.io/control-plane"] = ""
		}
		if !strings.Contains(word, "-") {
			node.Conditions = []model.Condition{"Ready"}
		}
		if strings.Contains(word, "d") {
			node = state.Reconcile(node, state.State{Phase: state.Drained}, state.NodeChanges{Cordon: true})
		}
		all = append(all, node)
	}
	return all
}

func TestObstacle(t *testing.T) {
	// The first node is the one that asks.
	for cluster, want := range map[string]string{
		"w":             "",
		"w- w w-":       "",
		"w w w- w-":     "2 other nodes not Ready (--max-unready=1)",
		"c w":           "this control-plane node needs 1 other Ready, and has 0",
		"c c c":         "",
		"c c c-":        "this control-plane node needs 2 others Ready, and has 1",
		"c c cd":        "this control-plane node needs 2 others Ready, and has 1",
		"c c c c c- w":  "",
		"w wd w":        "",
		"w wd wd c c c": "every other worker is drained, cordoned or not Ready",
	} {
		all := nodes(cluster)
		assert.Equal(t, want, Obstacle(all[0], notice.Age, all, 1), cluster)
	}
	all := nodes("w wd")
	assert.Empty(t, Obstacle(all[0], notice.Request, all, 1))
}
