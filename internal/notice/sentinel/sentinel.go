// Package sentinel hears a package manager ask for a reboot, by leaving a file.
package sentinel

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

const pollEvery = time.Second

// Key identifies the one notice that the source gives.
func Key() notice.Key { return notice.Key{Source: "sentinel", ID: "file"} }

// Source wants a reboot while there is a file at path.
func Source(path string) notice.Source {
	return notice.Source{Name: Key().Source, Watch: func(ctx context.Context, report func(notice.Report)) {
		for more := true; more; more = backoff.Sleep(ctx, pollEvery) {
			report(read(path))
		}
	}}
}

func read(path string) notice.Report {
	warn := func(problem string) notice.Report {
		return notice.Report{Warnings: []string{"--reboot-sentinel " + path + " " + problem}}
	}
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir(): // A container runtime makes one where a file that is absent is mounted.
		return warn("is a directory, and is ignored: name the file, and in a pod mount its folder")
	case err == nil:
		return notice.Report{Notices: []notice.Notice{{ID: Key().ID, Kind: notice.RebootRequired, Detail: path}}}
	case !errors.Is(err, fs.ErrNotExist):
		return notice.Report{Err: err}
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return warn("is in a folder that does not exist: check the path, and in a pod mount the folder")
	}
	return notice.Report{}
}
