package fleet

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// shop is a namespace with one workload of four replicas, behind a Service.
type shop struct {
	owner           model.Owner
	controllers     []model.Controller
	ready, replicas int
}

func (s *shop) pods() (pods []model.Pod) {
	for i := range s.replicas {
		pods = append(pods, model.Pod{
			Ref: model.Ref{Name: fmt.Sprint(i)}, Node: "a", Owner: s.owner, Ready: i < s.ready, Labels: labels.Set{"app": "x", model.HashLabel: "1"},
		})
	}
	return pods
}

func (s *shop) read(context.Context, model.Query) model.Facts {
	for i := range s.controllers {
		s.controllers[i].Replicas = s.replicas
	}
	return model.Facts{
		Reply: model.Reply{Outcome: model.Accepted}, Controllers: model.NewBySelector(s.controllers...), Pods: model.PodsOf(s.pods()),
		Services: model.NewBySelector(model.Service{Selector: labels.Set{"app": "x"}}),
	}
}

func TestWhatAMovedWorkloadMustHaveAgain(t *testing.T) {
	controller := func(kind model.OwnerKind) []model.Controller {
		return []model.Controller{{Kind: kind, Name: "x", MaxUnavailable: 1, Selector: labels.Set{"app": "x"}.AsSelector()}}
	}
	deployment, set := model.Owner{Kind: model.ReplicaSet, Name: "x-1"}, model.Owner{Kind: model.StatefulSet, Name: "x"}
	for name, c := range map[string]struct {
		shop
		need int
	}{
		"a Deployment, what it needs":    {shop{deployment, controller(model.Deployment), 4, 4}, 3},
		"one that was short, as it was":  {shop{deployment, controller(model.Deployment), 2, 4}, 2},
		"a StatefulSet, all that it had": {shop{set, controller(model.StatefulSet), 4, 4}, 4},
		"an operator's, all that it had": {shop{model.Owner{Kind: "Cluster", Name: "x", Custom: true}, nil, 3, 4}, 3},
	} {
		read := Reader(c.read)
		moved, _, err := read.Moved(t.Context(), c.pods()[:1])
		require.NoError(t, err)
		had := c.ready
		shortOn := func(node string, ready, replicas int) []workload.ID {
			c.ready, c.replicas = ready, replicas
			ids, err := read.Short(t.Context(), node, moved)
			require.NoError(t, err)
			return ids
		}
		short := func(ready, replicas int) []workload.ID { return shortOn("another", ready, replicas) }
		assert.Len(t, shortOn("a", had-1, 4), 1, "%s, with a pod that does not start on the rebooted node", name)
		assert.Empty(t, shortOn("a", had, 4), name)
		assert.Len(t, short(c.need-1, 4), 1, name)
		assert.Empty(t, short(c.need, 4), name)
		assert.Empty(t, short(0, 0), "%s, scaled to nothing", name)
	}
}

func TestWhatWasReadyOnANodeMustBeReadyAgain(t *testing.T) {
	boot := time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	pod := func(name string, owner model.OwnerKind, ready bool) model.Pod {
		return model.Pod{Ref: model.Ref{Namespace: "ns", Name: name}, Owner: model.Owner{Kind: owner, Name: name}, Ready: ready, ReadySince: boot}
	}
	static := pod("etcd", "Node", true)
	static.Mirror = true
	before := []model.Pod{pod("ingress", model.DaemonSet, true), static, pod("broken", model.DaemonSet, false), pod("batch", model.Job, true)}
	nothing := Reader(func(context.Context, model.Query) model.Facts {
		return model.Facts{Reply: model.Reply{Outcome: model.Accepted}}
	})
	moved, _, err := nothing.Moved(t.Context(), before)
	require.NoError(t, err)

	for name, c := range map[string]struct {
		change func(*model.Pod)
		short  string
	}{
		"as they were":       {func(*model.Pod) {}, "[]"},
		"not Ready":          {func(p *model.Pod) { p.Ready = false }, "[ns/etcd ns/ingress]"},
		"Ready for a moment": {func(p *model.Pod) { p.ReadySince = boot.Add(time.Second) }, "[ns/etcd ns/ingress]"},
		"failed":             {func(p *model.Pod) { p.Ready, p.Finished = false, true }, "[ns/ingress]"},
		"gone":               {func(p *model.Pod) { p.Namespace = "other" }, "[]"},
	} {
		after := slices.Clone(before)
		for i := range after {
			c.change(&after[i])
		}
		assert.Equal(t, c.short, fmt.Sprint(Expectation{ReadySince: boot}.ShortHere(moved, after)), name)
	}
	assert.Equal(t, "[ns/ingress]", fmt.Sprint(Expectation{JustOpened: true}.ShortHere(moved, nil)))
}
