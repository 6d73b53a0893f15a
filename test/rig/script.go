// Package rig runs the real lastcall binary against a throw-away control plane
// of real etcd, API server, controller manager and scheduler, with simulated
// kubelets. Everything listens on loopback, and nothing needs root.
package rig

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

// T is the part of testing.T that the rig uses, so that the demo and the
// benchmark can use the rig too.
type T interface {
	Helper()
	Errorf(format string, args ...any)
	FailNow()
	Failed() bool
	Logf(format string, args ...any)
	Cleanup(func())
}

// Script is a T outside of a test.
type Script struct {
	failed   bool
	cleanups []func()
}

type aborted struct{}

// Run calls f, cleans up after it, and reports whether it succeeded.
func Run(f func(T)) (ok bool) {
	s := &Script{}
	defer func() {
		panicked := recover()
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		if panicked != nil && panicked != (aborted{}) {
			panic(panicked)
		}
		ok = !s.failed
	}()
	f(s)
	return
}

// Helper implements T.
func (*Script) Helper() {}

// Logf implements T.
func (*Script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf implements T.
func (s *Script) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

// FailNow implements T.
func (s *Script) FailNow() {
	s.failed = true
	panic(aborted{})
}

// Failed implements T.
func (s *Script) Failed() bool { return s.failed }

// Cleanup implements T.
func (s *Script) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// timeout is how long Await waits. It is generous, as only failures use it up.
const timeout = 2 * time.Minute

// Await waits until a condition holds. It looks less often as it waits, since most
// conditions cost a request.
func Await(t T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(backoff.Pause(time.Since(began), 50*time.Millisecond, 250*time.Millisecond)) {
		if time.Since(began) > timeout {
			t.Errorf("gave up waiting for %s", what)
			t.FailNow()
		}
	}
}

// Must unwraps a result, as in Must(os.ReadFile(path))(t).
func Must[V any](value V, err error) func(T) V {
	return func(t T) V {
		t.Helper()
		if err != nil {
			t.Errorf("%v", err)
			t.FailNow()
		}
		return value
	}
}
