package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
)

// The oracle is a scan. A search must find all that it does, in the same order.
func TestASearchMissesNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	forms := []string{"app=%d", "app in (%d)", "app in (%d,1)", "app!=%d", "app=%d,tier=1", "tier,app notin (%d)", "!tier,app=%d", "zone=%d", "app=%d,tier="}
	budgets := []Budget{{Selector: labels.Everything()}, {Selector: labels.Nothing()}}
	var pods []Pod
	for i := range 100 {
		selector, err := labels.Parse(fmt.Sprintf(forms[r.IntN(len(forms))], r.IntN(10)))
		require.NoError(t, err)
		budgets = append(budgets, Budget{Ref: Ref{Name: fmt.Sprint(i)}, Selector: selector})
		pod := Pod{UID: UID(fmt.Sprint(i)), Labels: map[string]string{"app": fmt.Sprint(r.IntN(10)), "tier": []string{"", "1"}[r.IntN(2)]}}
		delete(pod.Labels, []string{"app", "tier", "none"}[r.IntN(3)])
		pods = append(pods, pod)
	}

	byLabel := PodsOf(pods)
	for _, b := range budgets {
		matched := func(among []*Pod) []*Pod {
			return slices.DeleteFunc(slices.Clone(among), func(p *Pod) bool { return !b.Selector.Matches(p.LabelSet()) })
		}
		assert.True(t, slices.Equal(matched(byLabel.All()), matched(byLabel.Near(b.Selector))), b.Selector)
	}
	bySelector := NewBySelector(budgets...)
	for pair := range slices.Chunk(pods, 2) {
		matching := func(among []Budget) []Budget {
			return slices.DeleteFunc(slices.Clone(among), func(b Budget) bool {
				return !b.Selector.Matches(pair[0].LabelSet()) && !b.Selector.Matches(pair[1].LabelSet())
			})
		}
		assert.Equal(t, matching(budgets), matching(bySelector.Near(pair...)))
	}
}

func TestASearchGoesByTheLabelThatTellsWorkloadsApart(t *testing.T) {
	var services []Service
	var pods []Pod
	for i := range 100 {
		set := labels.Set{"chart": "shop", "component": fmt.Sprint(i), "release": "prod"}
		services = append(services, Service{Selector: set})
		pods = append(pods, Pod{Labels: set})
	}
	assert.Equal(t, services[7:8], NewBySelector(services...).Near(pods[7]))
	assert.Equal(t, []*Pod{&pods[7]}, PodsOf(pods).Near(services[7].PodSelector()))
}
