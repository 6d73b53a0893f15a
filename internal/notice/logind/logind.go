// Package logind hears that systemd is about to shut the machine down, and
// holds the shutdown until the node is drained.
package logind

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

const (
	shutdownID  notice.ID = "shutdown"
	scheduledID notice.ID = "scheduled"

	// pollEvery is needed because some cancellations, and on systemd 252 every
	// scheduled shutdown, come with no signal.
	pollEvery      = time.Second
	reconnectPause = 250 * time.Millisecond
	// minPollGap keeps a flood of signals from becoming a flood of calls.
	minPollGap = 50 * time.Millisecond
	// lockCheckEvery is how often the other lock holders are looked at.
	lockCheckEvery = 30 * time.Second
	// unlockedWindow is assumed for a shutdown that we came too late to hold.
	unlockedWindow = 15 * time.Second
)

var errIncomplete = errors.New("logind does not report PreparingForShutdown and InhibitDelayMaxUSec")

// inhibitor holds a delay lock and reports shutdowns.
//
// Any local user can send a PrepareForShutdown signal. So a signal is never
// believed, whoever it seems to be from: it only prompts us to ask logind, and
// the bus routes that question to the name's current owner.
type inhibitor struct {
	address string

	mu sync.Mutex
	// lock outlives a restart of the bus, and of logind.
	lock *os.File
	// window is that of the shutdown under way; zero if there is none.
	window time.Duration
}

// handBack lets the shutdown go on.
func (s *inhibitor) handBack(context.Context, notice.ID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.window > 0 { // The shutdown may have been cancelled meanwhile.
		s.unlock()
	}
	return nil
}

func (s *inhibitor) unlock() {
	if s.lock != nil {
		_ = s.lock.Close() // The descriptor is gone whatever this returns.
		s.lock = nil
	}
}

func (s *inhibitor) watch(ctx context.Context, report func(notice.Report)) {
	for live := true; live; live = backoff.Sleep(ctx, reconnectPause) {
		report(notice.Report{Err: s.session(ctx, report)})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlock()
}

// session reports until the connection fails.
func (s *inhibitor) session(ctx context.Context, report func(notice.Report)) error {
	b, err := dial(ctx, s.address)
	if err != nil {
		return err
	}
	defer b.Close()
	signals := make(chan *dbus.Signal, 16)
	b.Signal(signals)
	subscribing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := b.AddMatchSignalContext(subscribing,
		dbus.WithMatchSender(service), dbus.WithMatchInterface(manager), dbus.WithMatchMember("PrepareForShutdown")); err != nil {
		return fmt.Errorf("subscribe to logind: %w", err)
	}

	var checked time.Time
	var rival, genuine bool
	for {
		if time.Since(checked) > lockCheckEvery {
			checked = time.Now()
			rival = b.kubeletHoldsLock(ctx)
		}
		// Talos has a stand-in for logind, on which a lock of ours would drop the kubelet's.
		var r notice.Report
		if !genuine {
			_, r.Err = b.status(ctx)
		}
		genuine = r.Err == nil
		if genuine {
			r = s.poll(ctx, b)
		}
		if rival {
			r.Warnings = append(r.Warnings, KubeletAdvice().String())
		}
		report(r)
		backoff.Sleep(ctx, minPollGap)
		select {
		case <-time.After(pollEvery):
		case _, open := <-signals: // Closed when the connection or ctx ends.
			if !open {
				return errors.New("the system bus closed the connection")
			}
			for len(signals) > 0 {
				<-signals
			}
		}
	}
}

// poll locks before it asks, so that no shutdown can slip in between.
func (s *inhibitor) poll(ctx context.Context, b bus) notice.Report {
	s.mu.Lock()
	needsLock := s.lock == nil && s.window == 0
	s.mu.Unlock()
	var lock *os.File
	var lockErr error
	if needsLock {
		lock, lockErr = b.inhibit(ctx)
	}
	now, err := b.status(ctx)

	s.mu.Lock()
	if lock != nil {
		s.lock = lock
	}
	if err != nil {
		s.mu.Unlock()
		return notice.Report{Err: err}
	}
	cancelled := s.window > 0 && !now.preparing
	r := s.interpret(now)
	s.mu.Unlock()
	switch {
	case cancelled:
		return s.poll(ctx, b) // Lock again at once.
	case lockErr != nil && !now.preparing:
		return notice.Report{Err: lockErr}
	default:
		return r
	}
}

func (s *inhibitor) interpret(now status) notice.Report {
	r := notice.Report{Limit: now.limit}
	switch {
	case now.preparing:
		// The limit is fixed when the shutdown begins; raising it then does nothing.
		if s.window == 0 {
			s.window = max(now.limit, time.Second)
			if s.lock == nil {
				s.window = min(s.window, unlockedWindow)
			}
		}
		r.Notices = []notice.Notice{{ID: shutdownID, Kind: notice.Shutdown, Window: s.window, Returnable: true, Holding: true}}
	case now.scheduled != "":
		s.window = 0
		r.Notices = []notice.Notice{{ID: scheduledID, Kind: notice.Shutdown, Deadline: now.due, Detail: "scheduled " + now.scheduled}}
	default:
		s.window = 0
		if now.scheduleUnknown {
			r.Unsure = []notice.ID{scheduledID}
		}
	}
	return r
}

// Inspect returns logind's limit, and whether the kubelet holds a lock. It
// takes no lock itself.
func Inspect(ctx context.Context, address string) (limit time.Duration, kubelet bool, err error) {
	b, err := dial(ctx, address)
	if err != nil {
		return 0, false, err
	}
	defer b.Close()
	now, err := b.status(ctx)
	return now.limit, err == nil && b.kubeletHoldsLock(ctx), err
}
