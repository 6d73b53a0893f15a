package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// release is a project's own download: the program, or a .tar.gz that holds it.
type release struct {
	program string
	url     string
	// sums is the URL of the published SHA-256, alone or in sha256sum's format.
	sums string
}

func (r release) download(ctx context.Context, dir string) error {
	sums, err := fetch(ctx, r.sums)
	if err != nil {
		return err
	}
	content, err := fetch(ctx, r.url)
	if err != nil {
		return err
	}
	if !listed(string(sums), fmt.Sprintf("%x", sha256.Sum256(content)), path.Base(r.url)) {
		return fmt.Errorf("%s does not match its checksum in %s", r.url, r.sums)
	}
	if strings.HasSuffix(r.url, ".tar.gz") {
		if content, err = extract(content, r.program); err != nil {
			return fmt.Errorf("find %s in %s: %w", r.program, r.url, err)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, r.program), content, 0o755)
}

func listed(sums, sum, name string) bool {
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] == sum && (len(fields) == 1 || strings.TrimLeft(fields[1], "*./") == name) {
			return true
		}
	}
	return false
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func extract(archive []byte, name string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == name {
			return io.ReadAll(files)
		}
	}
}
