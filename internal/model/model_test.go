package model

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseAnnotations(t *testing.T) {
	for _, c := range []struct {
		key, value string
		want       Annotations
	}{
		{EvictAnnotation, " Never\n", Annotations{Evict: EvictNever}},
		{EvictAnnotation, "last", Annotations{Evict: EvictLast}},
		{OrderAnnotation, "-3", Annotations{Order: new(int32(-3))}},
		{SurgeAnnotation, "yes", Annotations{Surge: Yes}},
		{OverrideAnnotation, "false", Annotations{Override: No}},
		{StopTimeAnnotation, "Grace", Annotations{StopTime: StopTime{Rule: StopGrace}}},
		{StopTimeAnnotation, "1m30s", Annotations{StopTime: StopTime{StopFixed, 90 * time.Second}}},
		{KarpenterAnnotation, "true", Annotations{Evict: EvictLate, Borrowed: true}},
		{KarpenterAnnotation, "1h30m", Annotations{Evict: EvictLate, Borrowed: true, LateFor: 90 * time.Minute}},
		{KarpenterAnnotation, "30", Annotations{}},
		{KarpenterAnnotation, "-5m", Annotations{}},
		{NotifyAnnotation, "true", Annotations{Notify: true}},
		{autoscalerAnnotation, "false", Annotations{Evict: EvictLate, Borrowed: true}},
		{autoscalerAnnotation, "true", Annotations{}},
	} {
		assert.EqualExportedValues(t, c.want, ParseAnnotations(map[string]string{c.key: c.value}), c)
	}
	assert.EqualExportedValues(t, Annotations{Evict: EvictLast}, ParseAnnotations(map[string]string{EvictAnnotation: "last", KarpenterAnnotation: "true"}))
}

func TestWhatAReleaseDisplaces(t *testing.T) {
	for _, c := range []struct {
		owners map[string]string
		want   map[string]*string
	}{
		{nil, map[string]*string{KarpenterAnnotation: nil, autoscalerAnnotation: nil}},
		{map[string]string{KarpenterAnnotation: "true", autoscalerAnnotation: "true"}, map[string]*string{}},
		{map[string]string{KarpenterAnnotation: "30m", autoscalerAnnotation: "false"}, map[string]*string{KarpenterAnnotation: new("30m")}},
		{map[string]string{KarpenterAnnotation: "false", autoscalerAnnotation: ""}, map[string]*string{KarpenterAnnotation: new("false"), autoscalerAnnotation: new("")}},
	} {
		assert.Equal(t, c.want, ParseAnnotations(c.owners).Displaced(), c.owners)
	}
}

func TestABadAnnotationIsNamedAndIgnored(t *testing.T) {
	for key, value := range map[string]string{
		EvictAnnotation: "nevr", OrderAnnotation: "2147483648", SurgeAnnotation: "", OverrideAnnotation: "maybe", NotifyAnnotation: "please", StopTimeAnnotation: "-5s",
	} {
		got := ParseAnnotations(map[string]string{key: value})
		require.Len(t, got.Problems, 1, key)
		assert.Contains(t, got.Problems[0], fmt.Sprintf("%s=%q is ignored: use ", key, value))
		assert.Equal(t, Annotations{Problems: got.Problems}, got)
	}
}

func FuzzAnnotations(f *testing.F) {
	for _, seed := range []string{"", "late", "true", "10", "20s", "grace", "1e99h"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, key := range []string{EvictAnnotation, OrderAnnotation, SurgeAnnotation, OverrideAnnotation, StopTimeAnnotation} {
			got := ParseAnnotations(map[string]string{key: value})
			problems := got.Problems
			got.Problems = nil
			require.NotEqual(t, assert.ObjectsAreEqual(Annotations{}, got), len(problems) == 0, "%s is either read or reported", key)
			require.GreaterOrEqual(t, got.StopTime.Duration, time.Duration(0))
			require.Less(t, len(fmt.Sprint(problems)), 1024, "a problem has to fit in an Event")
		}
	})
}

func TestPlacementOnly(t *testing.T) {
	for name, c := range map[string]struct {
		placement Placement
		want      bool
	}{
		"anywhere":                    {nil, false},
		"a zone":                      {Placement{{"topology.kubernetes.io/zone": "b"}}, false},
		"a pool named like the node":  {Placement{{"pool": "a"}}, false},
		"a host name that differs":    {Placement{{HostnameLabel: "a.internal"}}, true},
		"a storage driver's label":    {Placement{{"topology.topolvm.io/node": "a"}}, true},
		"the node's name":             {Placement{{"metadata.name": "a"}}, true},
		"this host or another":        {Placement{{HostnameLabel: "a"}, {HostnameLabel: "b"}}, false},
		"this host, in either of two": {Placement{{HostnameLabel: "a"}, {"metadata.name": "a"}}, true},
	} {
		assert.Equal(t, c.want, c.placement.Only("a"), name)
	}
}

func TestReplyOf(t *testing.T) {
	refused := &CallError{Reply{Outcome: BudgetSpent, Budget: "web"}}
	for _, c := range []struct {
		err     error
		want    Outcome
		refusal bool
	}{
		{nil, Accepted, false},
		{errors.New("no route"), Unreachable, false},
		{fmt.Errorf("evict: %w", refused), BudgetSpent, true},
		{&CallError{Reply{Outcome: Deferred}}, Deferred, true},
		{&CallError{Reply{Outcome: Throttled}}, Throttled, false},
		{&CallError{Reply{Outcome: Conflict}}, Conflict, false},
	} {
		assert.Equal(t, c.want, ReplyOf(c.err).Outcome)
		assert.Equal(t, c.refusal, ReplyOf(c.err).Outcome.Refusal(), c.want)
	}
}

func TestACloneIsEditedApart(t *testing.T) {
	node := Node{Labels: map[string]string{"a": "1"}, Taints: []Taint{{Key: "a"}}}
	for name, edit := range map[string]func(*Node){
		"cordon":     func(n *Node) { n.Cordoned = true },
		"label":      func(n *Node) { n.Labels["a"] = "2" },
		"annotation": func(n *Node) { n.Annotations["a"] = "2" },
		"taint":      func(n *Node) { n.Taints[0].Key = "b" },
	} {
		clone := node.Clone()
		require.True(t, clone.Unchanged(node))
		edit(&clone)
		assert.False(t, clone.Unchanged(node), name)
	}
}
