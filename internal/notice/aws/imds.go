// Package aws hears EC2's notices: spot interruptions, rebalance
// recommendations, scheduled maintenance and Auto Scaling's target state.
package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

// tokenTimeout bounds a token request, during which the SDK blocks all others.
const tokenTimeout = 700 * time.Millisecond

var errHopLimit = errors.New("the request for an IMDSv2 token timed out. Its reply crosses one network hop by default: " +
	"run the pod with hostNetwork, or raise the instance's metadata hop limit to 2")

// client reads metadata keys.
type client struct {
	imds *imds.Client
	http *metadata.Client
	// tokenLost is set while requests for a token time out.
	tokenLost atomic.Bool
}

func newClient(url string) *client {
	c := &client{http: metadata.New(url)}
	c.imds = imds.New(imds.Options{
		Endpoint:   url,
		HTTPClient: c,
		Retryer:    aws.NopRetryer{}, // The next poll is the retry.
		// AWS_EC2_METADATA_DISABLED is about credentials. It must not deafen us.
		ClientEnableState:     imds.ClientEnabled,
		DisableDefaultTimeout: true,
	})
	return c
}

// statusKey carries, in a call's context, where to note the status of its
// reply. The SDK hides a 401 in an error that cannot be unwrapped.
type statusKey struct{}

// Do implements imds.HTTPClient.
func (c *client) Do(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPut {
		response, err := c.http.Do(request)
		if status, wanted := request.Context().Value(statusKey{}).(*int); wanted && err == nil {
			*status = response.StatusCode
		}
		return response, err
	}
	ctx, cancel := context.WithTimeout(request.Context(), tokenTimeout)
	defer cancel()
	response, err := c.http.Do(request.WithContext(ctx))
	if request.Context().Err() == nil {
		c.tokenLost.Store(errors.Is(err, context.DeadlineExceeded))
	}
	return response, err
}

// get returns a key under /latest/meta-data.
func (c *client) get(ctx context.Context, key string) ([]byte, error) {
	body, err := c.getOnce(ctx, key)
	if metadata.HasStatus(err, http.StatusUnauthorized) && !c.tokenLost.Load() {
		body, err = c.getOnce(ctx, key) // The SDK has dropped the old token.
	}
	if err != nil && !metadata.HasStatus(err, http.StatusNotFound) && c.tokenLost.Load() {
		return nil, errHopLimit
	}
	return body, err
}

func (c *client) getOnce(ctx context.Context, key string) ([]byte, error) {
	status := http.StatusOK
	out, err := c.imds.GetMetadata(context.WithValue(ctx, statusKey{}, &status), &imds.GetMetadataInput{Path: key})
	if failed, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return nil, fmt.Errorf("%s: %w", key, failed.Err)
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("%s: %w", key, metadata.StatusError{Code: status})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	defer out.Content.Close()
	return io.ReadAll(out.Content)
}

// poller returns a source for one key, for which 404 means no notice.
func (c *client) poller(name notice.SourceName, key string, every time.Duration, parse func([]byte) notice.Report) notice.Source {
	return notice.Poll(name, every, func(ctx context.Context) notice.Report {
		body, err := c.get(ctx, key)
		return metadata.Optional(body, err, parse)
	})
}
