package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestAPodBlocksIfItMatchesAllOfAnyOneSelector(t *testing.T) {
	var blockers Blockers
	for _, value := range []string{"app=backup,tier!=test", "job in (a, b); busy", " "} {
		require.NoError(t, blockers.Set(value))
	}
	for set, blocks := range map[string]bool{"app=backup": true, "app=backup,tier=test": false, "job=b": true, "busy=no": true, "app=web": false} {
		has, err := labels.ConvertSelectorToLabelsMap(set)
		require.NoError(t, err)
		assert.Equal(t, blocks, blockers.Match(model.Pod{Labels: has}), set)
		assert.False(t, blockers.Match(model.Pod{Labels: has, Finished: true}), set)
	}
	assert.ErrorContains(t, blockers.Set("app: backup"), "write a label selector")
}
