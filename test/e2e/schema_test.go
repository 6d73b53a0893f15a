package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// The server drops what the schema lacks, from a record that is stored already too.
func TestTheSchemaKeepsARecordOfVersion1Whole(t *testing.T) {
	s, _ := scene(t)
	path := filepath.Join(rig.Root(), "internal", "record", "testdata", "v1.json")
	var sent, kept struct{ Spec, Status json.RawMessage }
	require.NoError(t, json.Unmarshal(rig.Must(os.ReadFile(path))(t), &sent))
	require.NoError(t, json.Unmarshal([]byte(s.Kubectl(t, "create", "--dry-run=server", "--validate=false", "-o", "json", "-f", path)), &kept))
	assert.JSONEq(t, string(sent.Spec), string(kept.Spec))
	assert.JSONEq(t, string(sent.Status), string(kept.Status))
}

func TestKubectlExplainsARecord(t *testing.T) {
	s, _ := scene(t)
	assert.Regexp(t, `(?s)downSeconds\s+<number>\s+For how long it was down`, s.Kubectl(t, "explain", "drain.status.workloads"))
}
