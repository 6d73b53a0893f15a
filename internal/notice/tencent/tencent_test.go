package tencent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/noticetest"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

const when = "2030-03-04 13:06:07"

func TestTimeIsUTCPlus8(t *testing.T) {
	server := noticetest.Server(t)
	reports := noticetest.Watch(t, newSource(server.URL))
	reports.Await(noticetest.Quiet)
	server.Set(cloud.TencentSpot, when+"\n")
	assert.Equal(t, "2030-03-04T05:06:07Z", reports.Await(noticetest.Noticed).Notices[0].Deadline.Format(time.RFC3339))
}

func TestUnreadableTime(t *testing.T) {
	assert.Equal(t, []notice.Notice{{ID: "spot", Kind: notice.Spot, Window: window}}, parse([]byte("2030/03/04 13:06:07")).Notices)
	require.Error(t, parse([]byte("2030-03-0")).Err, "half a time is no notice")
}

func TestFaults(t *testing.T) {
	noticetest.Faults(t, newSource, func(s *cloud.Server) { s.Set(cloud.TencentSpot, when) })
}

func FuzzParse(f *testing.F) { noticetest.Fuzz(f, parse, when) }
