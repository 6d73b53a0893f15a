package state

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

var (
	taint    = model.Taint{Key: DefaultTaintKey, Effect: model.NoSchedule}
	all      = NodeChanges{Cordon: true, Taint: taint, Exclude: true}
	draining = State{Phase: Draining}
	idle     = State{Phase: Idle}
)

func TestOnlyOurMarksAreUndone(t *testing.T) {
	for theirs := range 8 {
		before := model.Node{Cordoned: theirs&1 != 0}.Clone()
		if theirs&2 != 0 {
			before.Taints = []model.Taint{{Key: "other", Effect: model.NoSchedule}, taint}
		}
		if theirs&4 != 0 {
			before.Labels[ExcludeLabel] = "true"
		}
		marked := Reconcile(before, draining, all)
		require.True(t, marked.Cordoned)
		require.Contains(t, marked.Taints, taint)
		require.Contains(t, marked.Labels, ExcludeLabel)
		require.True(t, Reconcile(marked, draining, all).Unchanged(marked), "a second write")
		assert.True(t, Reconcile(marked, idle, NodeChanges{}).Unchanged(before), "case %d", theirs)
	}
}

func TestPeopleAndTheAgentDoNotUndoEachOther(t *testing.T) {
	marked := Reconcile(model.Node{}, draining, all)
	byBoth := CordonByHand(marked)
	assert.True(t, Reconcile(byBoth, State{Phase: Idle, Changed: all}, NodeChanges{}).Cordoned)

	handedOver := UncordonByHand(byBoth)
	assert.True(t, handedOver.Cordoned)
	assert.False(t, Reconcile(handedOver, idle, NodeChanges{}).Cordoned)
	assert.True(t, Erase(marked).Unchanged(model.Node{}))
}

func TestALostRecordFallsBackOnMemory(t *testing.T) {
	marked := Reconcile(model.Node{}, draining, all)
	delete(marked.Annotations, Annotation)
	assert.True(t, Reconcile(marked, State{Phase: Idle, Changed: all}, NodeChanges{}).Unchanged(model.Node{}))
}

func TestACustomTaintIsErasedWhateverBecameOfTheState(t *testing.T) {
	custom := model.Taint{Key: "leaving", Effect: model.NoSchedule}
	before := model.Node{Taints: []model.Taint{{Key: "theirs", Effect: model.NoSchedule}}}
	garbled := Reconcile(before, draining, NodeChanges{Cordon: true, Taint: custom})
	garbled.Annotations[Annotation] = "{"
	assert.True(t, Erase(garbled).Unchanged(before))

	unsigned := before.Clone()
	unsigned.Taints = append(unsigned.Taints, custom)
	unsigned.Annotations[Annotation] = `{"version":2,"changed":{"taint":{"key":"leaving","effect":"NoSchedule"}}}`
	assert.True(t, Erase(unsigned).Unchanged(before))
}

func TestScaleDownDisabledIsPutBackAsItWas(t *testing.T) {
	for _, before := range []map[string]string{{}, {GuardAnnotation: "true"}, {GuardAnnotation: "false"}, {GuardAnnotation: ""}} {
		node := model.Node{Annotations: before}
		guarded := Reconcile(node, draining, NodeChanges{Guard: Guard{Set: true}})
		assert.Equal(t, "true", guarded.Annotations[GuardAnnotation])
		assert.Equal(t, before, Reconcile(guarded, idle, NodeChanges{}).Annotations)
		assert.Equal(t, before, Erase(guarded).Annotations)
	}
}

func TestUnreadableStateIsKeptUntilADrain(t *testing.T) {
	for _, raw := range []string{"", "{", "null", `{"version":2}`} {
		node := model.Node{Annotations: map[string]string{Annotation: raw}}
		_, err := Read(node)
		require.ErrorContains(t, err, Annotation)
		assert.True(t, Reconcile(node, idle, NodeChanges{}).Unchanged(node))
		_, err = Read(Reconcile(node, draining, all))
		assert.NoError(t, err)
	}
}

// Together the files hold every field of format 1. They must open whole in every release.
func TestFormat1(t *testing.T) {
	for _, file := range []string{"testdata/v1.json", "testdata/v1-far-deadline.json", "testdata/v1-reboot.json", "testdata/v1-guarded.json"} {
		raw, err := os.ReadFile(file)
		require.NoError(t, err)
		stored, err := Read(model.Node{Annotations: map[string]string{Annotation: strings.TrimSpace(string(raw))}})
		require.NoError(t, err)
		node := model.Node{}.Clone()
		stored.store(node)
		assert.JSONEq(t, string(raw), node.Annotations[Annotation])
	}
}

func FuzzState(f *testing.F) {
	whole, err := os.ReadFile("testdata/v1.json")
	require.NoError(f, err)
	for _, seed := range []string{string(whole), "", "null", `{"version":1}`, `{"version":1,"changed":{"cordon":true}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		node := model.Node{Annotations: map[string]string{Annotation: raw}}
		stored, _ := Read(node)
		stored.Phase = Draining
		changed := Reconcile(node, stored, all)
		_, err := Read(changed)
		require.NoError(t, err, "what we store has to open again")
		require.True(t, Reconcile(changed, stored, all).Unchanged(changed), "it would be written for ever")
		require.True(t, Reconcile(changed, idle, NodeChanges{}).Unchanged(model.Node{}), "the node is not restored")
	})
}

func TestOfTwoClaimsOneAtMostOutranks(t *testing.T) {
	now := time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	hard := func(in time.Duration) Claim { return Claim{ToDrainHard, now.Add(in * time.Second)} }
	// Each row outranks those before it, and holds claims that are equal.
	rows := [][]Claim{{{}}, {{Urgency: ToReport}}, {{Urgency: ToCordon}}, {{Urgency: ToDrainSoft}}, {hard(-60), hard(-1)}, {hard(120)}, {hard(29), hard(30)}}
	for i, row := range rows {
		for j, others := range rows {
			for _, claim := range row {
				for _, other := range others {
					assert.Equal(t, i > j, claim.Outranks(other, now), "%v against %v", claim, other)
				}
			}
		}
	}
}
