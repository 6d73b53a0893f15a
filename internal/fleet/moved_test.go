package fleet

import (
	"context"
	"fmt"
	"testing"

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
		Reply: model.Reply{Outcome: model.Accepted}, Controllers: s.controllers, Pods: s.pods(), Services: []model.Service{{Selector: labels.Set{"app": "x"}}},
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
		short := func(ready, replicas int) []workload.ID {
			c.ready, c.replicas = ready, replicas
			ids, err := read.Short(t.Context(), moved)
			require.NoError(t, err)
			return ids
		}
		assert.Len(t, short(c.need-1, 4), 1, name)
		assert.Empty(t, short(c.need, 4), name)
		assert.Empty(t, short(0, 0), "%s, scaled to nothing", name)
	}
}
