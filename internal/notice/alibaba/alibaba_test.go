package alibaba

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/noticetest"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

const when = "2030-03-04T05:06:07Z"

func TestNoticeAfterTheTokenExpires(t *testing.T) {
	server := noticetest.Server(t)
	reports := noticetest.Watch(t, newSource(server.URL))
	reports.Await(noticetest.Quiet)
	server.ExpireTokens()
	server.Set(cloud.AlibabaSpot, when)
	r := reports.Await(noticetest.Noticed)
	require.Equal(t, notice.Spot, r.Notices[0].Kind)
	assert.Equal(t, when, r.Notices[0].Deadline.Format(time.RFC3339))
}

func TestFaults(t *testing.T) {
	noticetest.Faults(t, newSource, func(s *cloud.Server) { s.Set(cloud.AlibabaSpot, when) })
}

func FuzzParse(f *testing.F) { noticetest.Fuzz(f, parse, when) }
