package kube

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestASlowListTakesNoObjectBackInTime(t *testing.T) {
	change := func(kind model.ChangeType, version string, pods ...model.Pod) event[model.Pod] {
		return event[model.Pod]{model.Change[model.Pod]{Type: kind, Objects: pods}, version}
	}
	pod := func(uid model.UID, version string) model.Pod { return model.Pod{UID: uid, Version: version} }
	w := listWatch[model.Pod]{uid: func(p model.Pod) model.UID { return p.UID }}

	got := w.update(change(model.Listed, "10", pod("same", "10"), pod("changed", "5"), pod("deleted", "5")), []event[model.Pod]{
		change(model.Updated, "9", pod("same", "9")), change(model.Updated, "11", pod("changed", "11")),
		change(model.Deleted, "12", pod("deleted", "12")), change(model.Updated, "13", pod("new", "13")),
	})
	assert.Equal(t, change(model.Listed, "13", pod("same", "10"), pod("changed", "11"), pod("new", "13")), got)
}

func TestAWatchLeavesOutWhatDoesNotMatter(t *testing.T) {
	mine := func(object fact) bool { return strings.HasPrefix(object.name, "mine") }
	assert.Equal(t, "metadata.name!=a,metadata.name!=b", leaveOut([]fact{{name: "a"}, {name: "mine"}, {name: "b"}}, mine))
	assert.Empty(t, leaveOut([]fact{{name: "mine"}}, mine))

	var many []fact
	for i := range 1000 {
		many = append(many, fact{name: fmt.Sprint("other", i)})
	}
	assert.InDelta(t, maxSelector-20, len(leaveOut(many, mine)), 20)
}

func TestNews(t *testing.T) {
	budget := func(allowed int) fact { return fact{name: "web", budget: &model.Budget{Allowed: allowed}} }
	matters := func(object fact) bool { return object.budget.Allowed > 0 }
	for name, c := range map[string]struct {
		before, after fact
		kind          model.ChangeType
		news          bool
	}{
		"no change that we use": {budget(1), budget(1), model.Updated, false},
		"a change":              {budget(1), budget(2), model.Updated, true},
		"it comes to matter":    {budget(0), budget(1), model.Updated, true},
		"it ceases to":          {budget(1), budget(0), model.Updated, true},
		"it never does":         {budget(0), budget(-1), model.Updated, false},
		"a new one":             {fact{}, budget(1), model.Updated, true},
		"a deletion":            {budget(1), budget(1), model.Deleted, true},
		"a list":                {budget(0), budget(0), model.Listed, true},
	} {
		change := model.Change[fact]{Type: c.kind, Objects: []fact{c.after}}
		assert.Equal(t, c.news, isNews(map[string]fact{c.before.name: c.before}, change, matters), name)
	}
}
