package metadata

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// tokenTimeout leaves a poll the time to ask without a token.
	tokenTimeout = 700 * time.Millisecond
	// tokenSeconds is the longest life that AWS and Alibaba give a token.
	tokenSeconds = "21600"
)

// ErrTokenLost means that a key could not be read, and that the request for a token got no reply.
var ErrTokenLost = errors.New("the request for a token timed out")

// Session reads keys under /latest/meta-data from a service that hands out
// tokens, as EC2's and Alibaba's do. It is safe for concurrent use.
type Session struct {
	client *Client
	header string
	// token is nil until one has been asked for.
	token atomic.Pointer[token]
}

// token is the outcome of asking for one. Tokens are optional on many
// machines, so a failure is not yet an error.
type token struct {
	header map[string]string
	lost   bool
}

// NewSession returns a session whose token goes in the named header.
func NewSession(base, header string) *Session { return &Session{client: New(base), header: header} }

// Get returns a key's value. A token that is refused is renewed.
func (s *Session) Get(ctx context.Context, key string) ([]byte, error) {
	request := Request{Path: "/latest/meta-data/" + key}
	t := s.token.Load()
	if t != nil {
		request.Header = t.header
		if body, _, err := s.client.Fetch(ctx, request); !refused(err) {
			return body, err
		}
	}
	t = s.renew(ctx)
	request.Header = t.header
	body, _, err := s.client.Fetch(ctx, request)
	if refused(err) && t.lost {
		return nil, fmt.Errorf("%s: %w", key, ErrTokenLost)
	}
	return body, err
}

func refused(err error) bool {
	return HasStatus(err, http.StatusUnauthorized) || HasStatus(err, http.StatusForbidden)
}

func (s *Session) renew(ctx context.Context) *token {
	limited, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	body, _, err := s.client.Fetch(limited, Request{
		Method: http.MethodPut, Path: "/latest/api/token", Header: map[string]string{s.header + "-ttl-seconds": tokenSeconds},
	})
	t := &token{lost: errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil}
	if fields := strings.Fields(string(body)); err == nil && len(fields) == 1 {
		t.header = map[string]string{s.header: fields[0]}
	}
	s.token.Store(t)
	return t
}
