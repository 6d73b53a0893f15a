package aws

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

const (
	// A hook's timeout is taken to lie between these. None can be shorter, and
	// the shortest is assumed where we may not ask.
	shortestTimeout = 30 * time.Second
	longestTimeout  = 10 * time.Minute
	// firstBeatWithin spreads out the instances that are scaled in together.
	firstBeatWithin = 5 * time.Second
	callTimeout     = 10 * time.Second
	// hookDelay is how long a hook may take to begin. It does so only once load
	// balancers have let the instance go, which takes 5 min by default.
	hookDelay = 10 * time.Minute
)

// hookAPI is the part of a group that concerns its lifecycle hook. As an interface
// it would have the linker keep every call of the SDK's client, which is 1.2 MiB.
type hookAPI struct {
	timeout             func(context.Context) (time.Duration, error)
	heartbeat, complete func(context.Context) error
}

// hook keeps a lifecycle action alive for as long as its notice stands.
type hook struct {
	api  hookAPI
	poll func(context.Context, func(notice.Report))
	// most is how long heartbeats go on if the machine is never handed back.
	most time.Duration

	mu sync.Mutex
	// stopBeating is non-nil from a notice, heard at since, until its withdrawal.
	stopBeating context.CancelFunc
	since       time.Time
	warning     error
}

func (h *hook) watch(ctx context.Context, report func(notice.Report)) {
	var beats sync.WaitGroup
	defer beats.Wait()
	h.poll(ctx, func(r notice.Report) {
		h.mu.Lock()
		switch {
		case r.Err != nil, slices.Contains(r.Unsure, lifecycleID):
		case len(r.Notices) > 0 && h.stopBeating == nil:
			var beating context.Context
			beating, h.stopBeating = context.WithTimeout(ctx, h.most)
			h.since = time.Now()
			beats.Go(func() { h.beat(beating) })
		case len(r.Notices) == 0 && h.stopBeating != nil:
			h.stopBeating()
			h.stopBeating = nil
			h.warning = nil
		}
		if h.warning != nil {
			r.Warnings = []string{h.warning.Error()}
		}
		h.mu.Unlock()
		report(r)
	})
}

// beat goes as slowly as the hook allows, since all instances share one rate limit.
func (h *hook) beat(ctx context.Context) {
	if !backoff.Sleep(ctx, rand.N(firstBeatWithin)) {
		return
	}
	asking, cancel := context.WithTimeout(ctx, firstBeatWithin)
	timeout, err := h.api.timeout(asking)
	cancel()
	if errors.Is(err, errNoSuchHook) {
		h.warn(err)
	}
	timeout = min(max(timeout, shortestTimeout), longestTimeout)
	for pause := time.Duration(0); backoff.Sleep(ctx, pause); {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		err := h.api.heartbeat(call)
		cancel()
		pause = timeout/2 + rand.N(timeout/6)
		if err != nil && !notHolding(err) && ctx.Err() == nil {
			h.warn(fmt.Errorf("the lifecycle hook may time out before the drain is done: %w", err))
			pause /= 3 // The next try is still within the timeout.
		}
	}
}

func (h *hook) warn(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.warning == nil {
		h.warning = err
	}
}

func (h *hook) handBack(ctx context.Context, _ notice.ID) error {
	h.mu.Lock()
	if h.stopBeating != nil {
		h.stopBeating()
	}
	early := h.since.IsZero() || time.Since(h.since) < hookDelay
	h.mu.Unlock()
	switch err := h.api.complete(ctx); {
	case !notHolding(err):
		return err
	case early:
		return fmt.Errorf("%w: %w", notice.ErrTooEarly, err)
	default:
		return fmt.Errorf("the hook is not holding the instance; check --aws-lifecycle-hook: %w", err)
	}
}
