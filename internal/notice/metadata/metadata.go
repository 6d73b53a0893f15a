// Package metadata is the HTTP client that the cloud sources share.
package metadata

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// MaxBody caps a reply. Real ones are a few hundred bytes.
const MaxBody = 256 << 10

// Client makes requests to a metadata service.
type Client struct {
	base string
	http *http.Client
}

// New returns a client for a scheme and host. It uses no proxy and follows no
// redirect: only the machine's own service may say that the machine is going.
func New(base string) *Client {
	return &Client{
		base: strings.TrimRight(base, "/"),
		http: &http.Client{
			Transport:     &http.Transport{DisableCompression: true, MaxResponseHeaderBytes: 16 << 10},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// Do sends a request and reads the whole body, up to MaxBody, before it returns.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	response, err := c.http.Do(request)
	if err != nil {
		return nil, text.WithoutURL(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxBody+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the reply: %w", err)
	case len(body) > MaxBody:
		return nil, fmt.Errorf("the reply is larger than %d KiB", MaxBody>>10)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// Request is one call.
type Request struct {
	// Method defaults to GET.
	Method string
	Path   string
	Header map[string]string
	Body   []byte
}

// StatusError is a reply other than 200.
type StatusError struct{ Code int }

func (e StatusError) Error() string {
	return fmt.Sprintf("status %d %s", e.Code, http.StatusText(e.Code))
}

// Is lets a poller recognise a 429.
func (e StatusError) Is(target error) bool {
	return target == notice.ErrThrottled && e.Code == http.StatusTooManyRequests
}

// HasStatus reports whether err is a reply with the given status.
func HasStatus(err error, code int) bool { return errors.Is(err, StatusError{code}) }

// Fetch returns the body and the header of a reply, and an error unless it is a 200.
func (c *Client) Fetch(ctx context.Context, r Request) ([]byte, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, c.base+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return nil, nil, err
	}
	for key, value := range r.Header {
		request.Header.Set(key, value)
	}
	response, err := c.Do(request)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", request.URL.Path, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %w", request.URL.Path, StatusError{response.StatusCode})
	}
	return body, response.Header, err
}

// Unexpected returns the error for a body that is not understood.
func Unexpected(body []byte) error {
	return fmt.Errorf("unexpected reply %q", text.Clip(string(body), 80))
}
