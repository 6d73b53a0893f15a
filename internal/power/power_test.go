package power

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func harmless(t *testing.T, line string) Switch {
	s := Switch{Bus: "unix:path=" + filepath.Join(t.TempDir(), "nowhere")}
	require.NoError(t, s.Command.Set(line))
	return s
}

func TestACommandIsSplitAndRunWithoutAShell(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, harmless(t, `touch "`+dir+`/two words" `+dir+`/$HOME\ x`).Reboot(t.Context()))
	assert.FileExists(t, dir+"/two words")
	assert.FileExists(t, dir+"/$HOME x")

	assert.Equal(t, Command{"sh", "-c", "sync && true"}, harmless(t, `sh -c 'sync && true'`).Command)
	require.ErrorContains(t, new(Command).Set("sync && true"), "sh -c")
	require.ErrorContains(t, new(Command).Set(`echo "open`), "quotes")
}

func TestOnlyAnExitCodeMeansThatNoRebootIsComing(t *testing.T) {
	require.EqualError(t, harmless(t, `sh -c 'echo not today; exit 3'`).Reboot(t.Context()), "--reboot-command: exit status 3: not today")
	require.NoError(t, harmless(t, `sh -c 'kill $$'`).Reboot(t.Context()))
}

func TestCheckNamesTheFix(t *testing.T) {
	require.NoError(t, harmless(t, "true").Check(t.Context()))
	require.ErrorContains(t, harmless(t, "no-such-program").Check(t.Context()), "--reboot-command cannot be run")
	require.ErrorContains(t, harmless(t, "").Check(t.Context()), "logind.enabled")
}
