package node

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/noticetest"
)

func TestRequests(t *testing.T) {
	soft := parseRequest(" Now\n").Notices[0]
	assert.True(t, soft.Deadline.IsZero() && soft.Window == 0)
	assert.Equal(t, 90*time.Second, parseRequest("1m30s").Notices[0].Window)
	assert.Equal(t, int64(1898827567), parseRequest("2030-03-04T05:06:07+01:00").Notices[0].Deadline.Unix())

	for _, bad := range []string{"", "true", "1", "0s", "-5m", "tomorrow", "2030-03-04", "0001-01-01T00:00:00Z"} {
		r := parseRequest(bad)
		assert.Empty(t, r.Notices, bad)
		assert.Contains(t, r.Warnings[0], "RFC 3339")
	}
}

func TestConditionsAndTaints(t *testing.T) {
	o := Options{Conditions: []string{"KernelDeadlock", "Other"}, Taints: []string{"example.com/retire"}}
	r := o.read(time.Now(), model.Node{Conditions: []model.Condition{"Ready", "KernelDeadlock"}, Taints: []model.Taint{{Key: "example.com/retire"}}})
	assert.Equal(t, []notice.Notice{
		{ID: "condition:KernelDeadlock", Kind: notice.Condition, Detail: "KernelDeadlock"},
		{ID: "taint:example.com/retire", Kind: notice.Taint, Detail: "example.com/retire"},
	}, r.Notices)
}

func TestARequestThatIsWrittenAsALabelGetsAWarning(t *testing.T) {
	labelled := model.Node{Labels: map[string]string{RebootAnnotation: "true"}}
	r := Options{}.read(time.Now(), labelled)
	assert.Empty(t, r.Notices)
	assert.Equal(t, []string{`label lastcall/reboot="true" is ignored: write it as an annotation`}, r.Warnings)
	assert.Empty(t, Options{Labels: Labels{{Key: RebootAnnotation}}}.read(time.Now(), labelled).Warnings)
}

func TestAgeIsSpreadOverItsLastTenth(t *testing.T) {
	due := func(age time.Duration) (n int) {
		for i := range 200 {
			node := model.Node{UID: model.UID(fmt.Sprint("uid-", i))}
			n += len(Options{MaxAge: 100 * time.Hour}.read(node.Created.Add(age), node).Notices)
		}
		return n
	}
	assert.Zero(t, due(90*time.Hour))
	assert.InDelta(t, 100, due(95*time.Hour), 30)
	assert.Equal(t, 200, due(100*time.Hour))
}

func FuzzRequest(f *testing.F) {
	noticetest.Fuzz(f, func(value []byte) notice.Report { return parseRequest(string(value)) }, "now", "5m", "2030-03-04T05:06:07Z")
}

func TestWhichValuesAskForAReboot(t *testing.T) {
	now := time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	for value, want := range map[string]bool{
		"true": true, "now": true, "kernel 6.12": true, "2030-03-04T05:00:00Z": true,
		"": false, "false": false, `"No"`: false, "never": false, "2030-03-04T05:00:01Z": false,
	} {
		assert.Equal(t, want, AsksForReboot(now, value), value)
	}
}

func TestLabels(t *testing.T) {
	var o Options
	require.NoError(t, o.Labels.Set("qos.coreweave.cloud/pending-preemption=true:2m, retire"))
	read := func(key, value string) []notice.Notice {
		return o.read(time.Now(), model.Node{Labels: map[string]string{key: value}}).Notices
	}
	const selector = "qos.coreweave.cloud/pending-preemption=true"
	assert.Equal(t, []notice.Notice{{ID: "label:" + selector, Kind: notice.Label, Window: 2 * time.Minute, Detail: selector}},
		read("qos.coreweave.cloud/pending-preemption", "true"))
	assert.Empty(t, read("qos.coreweave.cloud/pending-preemption", "false"))
	assert.Equal(t, []notice.Notice{{ID: "label:retire", Kind: notice.Label, Detail: "retire"}}, read("retire", ""))
	assert.Empty(t, read("retire", "false"))
	assert.Empty(t, read("other", "true"))
	for _, bad := range []string{"=true:2m", "a:", "a:0", "a=b:soon", "a=b=c", "a/b/c"} {
		assert.ErrorContains(t, new(Labels).Set(bad), "KEY[=VALUE][:WINDOW]", bad)
	}
}
