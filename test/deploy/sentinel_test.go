package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyARebootThatIsDueMakesTheSentinel(t *testing.T) {
	for answer, want := range map[string]struct{ sentinel, fails bool }{
		"echo Reboot should not be necessary.":                            {},
		"echo Reboot is required to fully utilize these updates.; exit 1": {sentinel: true},
		"echo Error: Failed to download metadata >&2; exit 1":             {fails: true},
		"exit 127": {fails: true},
	} {
		dir := t.TempDir()
		sentinel := filepath.Join(dir, "reboot-required")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "needs-restarting"), []byte("#!/bin/sh\n"+answer), 0o755))
		check := exec.Command("../../packaging/systemd/needs-restarting")
		check.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "LASTCALL_REBOOT_SENTINEL=" + sentinel}

		output, err := check.CombinedOutput()
		assert.Equal(t, want.fails, err != nil, "%s: %s", answer, output)
		_, err = os.Stat(sentinel)
		assert.Equal(t, want.sentinel, err == nil, answer)
	}
}
