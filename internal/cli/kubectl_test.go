package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/cli/manual"
)

func TestKubectlsSpellings(t *testing.T) {
	for arg, want := range map[string]string{
		"a": "a", "no": "no", "node": "node", "no/a": "a", "Node/a": "a", "NODES/a.b": "a.b", "nodes.v1./a": "a", "pod/a": "pod/a", "node/": "node/",
	} {
		assert.Equal(t, want, nodeName(arg))
	}
	for value, want := range map[string]manual.DryRun{"true": manual.ClientDryRun, "false": manual.NoDryRun, "server": manual.ServerDryRun, "all": ""} {
		got, err := parseDryRun(value)
		assert.Equal(t, want, got, value)
		assert.Equal(t, want == "", err != nil, value)
	}
	for value, want := range map[string]time.Duration{"90s": 90 * time.Second, "0": 0, "-1s": 0} {
		got := time.Hour
		require.NoError(t, timeoutValue(&got).Set(value))
		assert.Equal(t, want, got, value)
	}
	assert.Error(t, timeoutValue(new(time.Duration)).Set("--1s"))
}
