// Package alibaba hears the interruption of an Alibaba Cloud spot instance.
package alibaba

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const (
	window  = 5 * time.Minute
	spotKey = "instance/spot/termination-time"
)

// instanceID matches a providerID of the form "<region>.i-<id>", which has no scheme.
var instanceID = regexp.MustCompile(`^[a-z0-9-]+\.i-[a-z0-9]+$`)

// Platform declares Alibaba Cloud.
func Platform() notice.Platform {
	return notice.Platform{
		Name:       "alibaba",
		Sources:    func(o notice.Options) []notice.Source { return []notice.Source{newSource(o.URL)} },
		URL:        func() string { return "http://100.100.100.200" },
		ProviderID: func(id string) bool { return notice.Scheme("alicloud")(id) || instanceID.MatchString(id) },
		InstanceOf: notice.InstanceIn(`\.(i-[a-z0-9]+)$`),
		Instance: func(ctx context.Context, o notice.Options) (string, error) {
			return metadata.Name((&source{client: metadata.New(o.URL)}).get(ctx, "instance-id"))
		},
		Firmware: func(dmi notice.DMI) bool { return dmi.Read("product_name") == "Alibaba Cloud ECS" },
	}
}

type source struct {
	client *metadata.Client
	// token is nil until one has been asked for, and empty if none was given.
	token atomic.Pointer[string]
}

func newSource(url string) notice.Source {
	s := &source{client: metadata.New(url)}
	return notice.Poll("alibaba", time.Second, s.fetch)
}

func (s *source) fetch(ctx context.Context) notice.Report {
	body, err := s.get(ctx, spotKey)
	if metadata.HasStatus(err, http.StatusUnauthorized) || metadata.HasStatus(err, http.StatusForbidden) {
		s.token.Store(nil)
		body, err = s.get(ctx, spotKey)
	}
	return metadata.Optional(body, err, parse)
}

func (s *source) get(ctx context.Context, key string) ([]byte, error) {
	token := s.token.Load()
	if token == nil {
		// Tokens are optional by default, so a failure here is not yet an error.
		body, _, err := s.client.Fetch(ctx, metadata.Request{
			Method: http.MethodPut, Path: "/latest/api/token",
			Header: map[string]string{"X-aliyun-ecs-metadata-token-ttl-seconds": "21600"},
		})
		token = new("")
		if fields := strings.Fields(string(body)); err == nil && len(fields) == 1 {
			*token = fields[0]
		}
		s.token.Store(token)
	}
	request := metadata.Request{Path: "/latest/meta-data/" + key}
	if *token != "" {
		request.Header = map[string]string{"X-aliyun-ecs-metadata-token": *token}
	}
	body, _, err := s.client.Fetch(ctx, request)
	return body, err
}

func parse(body []byte) notice.Report { return metadata.TerminationTime(body, window, time.UTC) }
