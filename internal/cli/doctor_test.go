package cli

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
)

func TestDoctorStartsFromItsContainersAgent(t *testing.T) {
	for first, want := range map[string]bool{"/usr/bin/lastcall run": true, "/usr/bin/lastcall history": false, "/sbin/init run": false} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		o := newAgentOptions(flags)
		require.NoError(t, flags.Parse([]string{"--source=none"}))
		inherited, err := inheritFlags(flags, strings.ReplaceAll(first+" --dry-run=true --source=aws --on spot=cordon --on=freeze=drain ", " ", "\x00"))
		require.NoError(t, err)
		assert.Equal(t, want, inherited, first)
		assert.Equal(t, want, o.dryRun && flags.Changed("dry-run") && len(o.policy.Actions) == 2, first)
		assert.Equal(t, []notice.PlatformName{noSource}, o.sources.chosen, "a flag of its own comes first")
	}
}
