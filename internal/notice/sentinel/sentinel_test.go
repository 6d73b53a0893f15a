package sentinel

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAFileWantsAReboot(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "reboot-required")
	assert.Zero(t, read(path))
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	assert.Len(t, read(path).Notices, 1)

	for path, warning := range map[string]string{dir: "is a directory", filepath.Join(dir, "unmounted", "file"): "folder that does not exist"} {
		r := read(path)
		assert.Empty(t, r.Notices)
		require.Len(t, r.Warnings, 1)
		assert.Contains(t, r.Warnings[0], warning)
	}
}
