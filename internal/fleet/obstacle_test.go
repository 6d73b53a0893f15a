package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// cluster reads nodes from words. w is a worker and c a control-plane node. After
// that, "-" is not Ready, "d" drained for a condition, "p" drained for a person,
// "q" waiting in line, "a" waiting aside, "h" holding a turn that its Node does not
// show yet, and a digit the zone. The first node is the one that asks.
func cluster(words string) (all []model.Node, holders []string) {
	for i, word := range strings.Fields(words) {
		has := func(letters string) bool { return strings.ContainsAny(word[1:], letters) }
		node := model.Node{Name: fmt.Sprint(i)}.Clone()
		if word[0] == 'c' {
			node.Labels[model.ControlPlaneLabel] = ""
		}
		if at := strings.IndexAny(word, "123"); at > 0 {
			node.Labels[model.ZoneLabel] = "zone-" + word[at:at+1]
		}
		if !has("-") {
			node.Conditions = []model.Condition{"Ready"}
		}
		switch {
		case has("dp"):
			cause := notice.Entry{Kind: map[bool]notice.Kind{true: notice.Request, false: notice.Condition}[has("p")]}
			node = state.Reconcile(node, state.State{Phase: state.Drained, SoftDone: true, Notices: []notice.Entry{cause}}, state.NodeChanges{Cordon: true})
		case has("qa"):
			node = state.Reconcile(node, state.State{Phase: state.Waiting, Wait: state.Wait{Aside: has("a")}}, state.NodeChanges{})
		case has("h"):
			holders = append(holders, node.Name)
		}
		all = append(all, node)
	}
	return all, holders
}

func expect(t *testing.T, r Request, cases map[string]string) {
	t.Helper()
	for words, want := range cases {
		all, holders := cluster(words)
		r.Node = all[0]
		assert.Equal(t, want, Limits{MaxUnready: 1, MaxDrained: Share{33, true}}.Obstacle(r, all, holders).Reason, words)
	}
}

const (
	lastWorker = "every other worker is drained, cordoned or not Ready"
	noQuorum   = "this control-plane node needs 2 others Ready, and has 1"
	notLast    = "control-plane nodes go last and alone, and other nodes have or await a turn"
	otherZone  = "one zone goes at a time, and a node is out in zone-2"
)

func TestObstaclesToADrainThatNobodyAskedFor(t *testing.T) {
	expect(t, Request{Kind: notice.Age}, map[string]string{
		"w":                      "",
		"w- w w-":                "",
		"w w w- w-":              "2 other nodes not Ready (--max-unready=1)",
		"c w":                    "this control-plane node needs 1 other Ready, and has 0",
		"c c c":                  "",
		"c c c-":                 noQuorum,
		"c c cd":                 noQuorum,
		"c c ch":                 noQuorum,
		"c c c c c- w":           "",
		"c c c c ch w":           notLast,
		"c c c wq":               notLast,
		"c c c wa wq-":           "",
		"w w ch c c":             "a control-plane node has a turn, and goes alone",
		"w wd wd c c c":          lastWorker,
		"w wh":                   lastWorker,
		"w wd w":                 "as many nodes are out as may be: 1 of 3 (--max-drained=33%)",
		"w wp w":                 "",
		"w wd wd w w w w w w w":  "",
		"w wd wd wh w w w w w w": "as many nodes are out as may be: 3 of 10 (--max-drained=33%)",
		"w1 wd1 w2 w w w w":      "",
		"w1 wd2 w2 w w w w":      otherZone,
		"w1 wp2 w2 w w w w":      "",
	})
}

func TestObstaclesToARequest(t *testing.T) {
	expect(t, Request{Kind: notice.Request, Asked: true}, map[string]string{"w wd": "", "w1 wd2 w": "", "w1 wh2 w": otherZone, "c c ch": noQuorum})
}

func TestObstaclesToAReboot(t *testing.T) {
	expect(t, Request{Kind: notice.RebootRequest, Asked: true, Reboot: true}, map[string]string{
		"w": "", "c w": "", "w wd w": "", "w wh": lastWorker, "c c c-": noQuorum,
		"c c-": "this control-plane node needs 1 other Ready, and has 0",
	})
}

func TestShare(t *testing.T) {
	for text, want := range map[string]int{"33%": 3, "100%": 10, "1%": 1, "4": 4} {
		var share Share
		require.NoError(t, share.Set(text))
		assert.Equal(t, want, share.Of(10), text)
	}
	for _, text := range []string{"", "0", "0%", "101%", "-1", "0.33", "half"} {
		assert.ErrorContains(t, new(Share).Set(text), "such as 3", text)
	}
}
