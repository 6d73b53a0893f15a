package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInstallFromReleases(t *testing.T) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	packer := tar.NewWriter(zipper)
	require.NoError(t, packer.WriteHeader(&tar.Header{Name: "v1/packed", Size: 6}))
	_, err := packer.Write([]byte("packed"))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	require.NoError(t, zipper.Close())

	files := map[string]string{
		"/plain":        "plain",
		"/plain.sha256": fmt.Sprintf("%x", sha256.Sum256([]byte("plain"))),
		"/a.tar.gz":     archive.String(),
		"/SHA256SUMS":   fmt.Sprintf("00  other.tar.gz\n%x  a.tar.gz\n", sha256.Sum256(archive.Bytes())),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(files[r.URL.Path])) }))
	defer server.Close()
	t.Setenv("PATH", t.TempDir()) // No conda, and none of the programs.
	cache := t.TempDir()

	tampered := bundle{name: "bad", programs: []string{"plain"}, releases: []release{{"plain", server.URL + "/plain", server.URL + "/SHA256SUMS"}}}
	_, err = tampered.find(t.Context(), cache, "plain")
	require.ErrorContains(t, err, "does not match its checksum")
	require.NoFileExists(t, filepath.Join(cache, "bad", "bin", "plain"))

	good := bundle{name: "good", programs: []string{"plain", "packed"}, releases: []release{
		{"plain", server.URL + "/plain", server.URL + "/plain.sha256"},
		{"packed", server.URL + "/a.tar.gz", server.URL + "/SHA256SUMS"},
	}}
	for _, program := range good.programs {
		path, err := good.find(t.Context(), cache, program)
		require.NoError(t, err)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, program, string(content))
		server.Close() // The second comes from the cache.
	}

	t.Setenv("PATH", filepath.Join(cache, "good", "bin"))
	path, err := good.find(t.Context(), t.TempDir(), "plain")
	require.NoError(t, err)
	require.Equal(t, filepath.Join(cache, "good", "bin", "plain"), path, "PATH comes first")
}
