// Package aws hears EC2's notices: spot interruptions, rebalance
// recommendations, scheduled maintenance and Auto Scaling's target state.
package aws

import (
	"context"
	"errors"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

var errHopLimit = errors.New("the request for an IMDSv2 token timed out. Its reply crosses one network hop by default: " +
	"run the pod with hostNetwork, or raise the instance's metadata hop limit to 2")

// client reads metadata keys. The SDK's client builds its middleware anew for
// each call, which an idle agent would pay for five times a second.
type client struct{ session *metadata.Session }

func newClient(url string) client {
	return client{metadata.NewSession(url, "X-aws-ec2-metadata-token")}
}

// get returns a key under /latest/meta-data.
func (c client) get(ctx context.Context, key string) ([]byte, error) {
	body, err := c.session.Get(ctx, key)
	if errors.Is(err, metadata.ErrTokenLost) {
		return nil, errHopLimit
	}
	return body, err
}

// fetch returns a poll of one key, for which 404 means no notice.
func (c client) fetch(key string, parse func([]byte) notice.Report) func(context.Context) notice.Report {
	return func(ctx context.Context) notice.Report {
		body, err := c.get(ctx, key)
		return metadata.Optional(body, err, parse)
	}
}
