package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const (
	// The server is asked to hold each poll for one second only. A dead
	// connection looks like a long poll, and is noticed when that should end.
	holdSeconds = "1"
	pollTimeout = 1800 * time.Millisecond
	// minCycle keeps errors, and a server that does not hold, from spinning us.
	minCycle       = 250 * time.Millisecond
	throttledCycle = time.Second
)

type longPoll struct {
	client *metadata.Client
	key    string
	parse  func([]byte) notice.Report
}

func (p longPoll) watch(ctx context.Context, report func(notice.Report)) {
	// No value has the ETag 0, so the first reply is the present value, even
	// one that was set before we started.
	const unknown = "0"
	for etag := unknown; ctx.Err() == nil; {
		began := time.Now()
		r, latest := p.fetch(ctx, etag)
		report(r)
		changed := latest != etag && latest != ""
		etag = latest
		if latest == "" {
			etag = unknown
		}
		if errors.Is(r.Err, notice.ErrThrottled) {
			backoff.Sleep(ctx, throttledCycle)
		} else if !changed {
			backoff.Sleep(ctx, minCycle-time.Since(began))
		}
	}
}

func (p longPoll) fetch(ctx context.Context, etag string) (notice.Report, string) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	query := url.Values{"wait_for_change": {"true"}, "last_etag": {etag}, "timeout_sec": {holdSeconds}}
	body, header, err := p.client.Fetch(ctx, request(p.key+"?"+query.Encode()))
	if metadata.HasStatus(err, http.StatusNotFound) {
		err = fmt.Errorf("%w; under GKE Workload Identity only a hostNetwork pod sees this key", err)
	}
	if err != nil {
		return notice.Report{Err: err}, ""
	}
	return p.parse(body), header.Get("ETag")
}
