package drill

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	probeEvery   = 100 * time.Millisecond
	probeTimeout = 5 * time.Second
	// maxBody is as much of a reply as is read.
	maxBody = 1 << 20
)

// request is one that has ended.
type request struct {
	sent time.Time
	// failure is empty if it was answered.
	failure string
}

// probe sends steady requests to one URL.
type probe struct {
	address *url.URL
	client  *http.Client

	mu       sync.Mutex
	requests []request
}

func newProbe(address *url.URL) *probe {
	return &probe{address: address, client: &http.Client{
		Timeout: probeTimeout,
		// Each request picks an endpoint anew, and none is repeated in silence.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// name leaves out the parts of the URL that may hold a secret.
func (p *probe) name() string {
	return (&url.URL{Scheme: p.address.Scheme, Host: p.address.Host, Path: p.address.Path}).String()
}

// run keeps its schedule whatever becomes of earlier requests. It returns when
// sending has ended and they have too, which abort cuts short.
func (p *probe) run(sending, abort context.Context) {
	var open sync.WaitGroup
	defer open.Wait()
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	for {
		open.Go(func() { p.send(abort) })
		select {
		case <-sending.Done():
			return
		case <-ticker.C:
		}
	}
}

func (p *probe) send(ctx context.Context) {
	r := request{sent: time.Now()}
	err := p.get(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		r.failure = text.Plain(text.WithoutURL(err).Error())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, r)
}

func (p *probe) get(ctx context.Context) error {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, p.address.String(), nil)
	if err != nil {
		return err
	}
	get.Header.Set("User-Agent", "lastcall-drill")
	reply, err := p.client.Do(get)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("status %d", reply.StatusCode)
	}
	_, err = io.Copy(io.Discard, io.LimitReader(reply.Body, maxBody))
	return err
}

// since returns what became of the requests that were sent from a time on, and have ended.
func (p *probe) since(from, origin time.Time) Probe {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := Probe{URL: p.name(), Failures: []Failure{}}
	for _, r := range p.requests {
		if r.sent.Before(from) {
			continue
		}
		found.Sent++
		if r.failure != "" {
			found.Failures = append(found.Failures, Failure{workload.InSeconds(r.sent.Sub(origin)), r.failure})
		}
	}
	slices.SortFunc(found.Failures, func(a, b Failure) int { return cmp.Compare(a.At, b.At) })
	found.Failed = len(found.Failures)
	return found
}

// probes are those of one drill.
type probes []*probe

// start runs them in the background. stop returns once every request has ended.
func (ps probes) start(abort context.Context) (stop func()) {
	sending, end := context.WithCancel(abort)
	var running sync.WaitGroup
	for _, p := range ps {
		running.Go(func() { p.run(sending, abort) })
	}
	return func() {
		end()
		running.Wait()
	}
}

// check sends requests for a while, and fails if any does.
func (ps probes) check(ctx context.Context) error {
	if len(ps) == 0 {
		return nil
	}
	began := time.Now()
	stop := ps.start(ctx)
	backoff.Sleep(ctx, baseline)
	stop()
	for _, p := range ps {
		found := p.since(began, began)
		if found.Failed > 0 {
			return fmt.Errorf("%s fails before the drill, which has not begun: %d of %s, the first with: %s\nGive a URL that answers from here within %s, with a status under 400",
				found.URL, found.Failed, text.Count(found.Sent, "request"), found.Failures[0].Error, text.Duration(probeTimeout))
		}
	}
	return nil
}
