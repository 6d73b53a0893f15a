package logind

import (
	"math"
	"os"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

func properties(limit uint64, kind string, due uint64) map[string]dbus.Variant {
	return map[string]dbus.Variant{
		"PreparingForShutdown": dbus.MakeVariant(false),
		"InhibitDelayMaxUSec":  dbus.MakeVariant(limit),
		"ScheduledShutdown":    dbus.MakeVariantWithSignature([]any{kind, due}, dbus.ParseSignatureMust("(st)")),
	}
}

func TestParseStatus(t *testing.T) {
	got, err := parseStatus(properties(math.MaxUint64, "", math.MaxUint64))
	require.NoError(t, err)
	assert.Equal(t, status{limit: maxLimit}, got)

	got, err = parseStatus(properties(5e6, "reboot", 1798176356587955))
	require.NoError(t, err)
	assert.Equal(t, status{limit: 5 * time.Second, scheduled: "reboot", due: time.UnixMicro(1798176356587955).UTC()}, got)

	_, err = parseStatus(nil)
	require.ErrorIs(t, err, errIncomplete)
}

func TestAScheduleThatCannotBeReadSpoilsNothingElse(t *testing.T) {
	got, err := readStatus(func(name string) (dbus.Variant, error) {
		if name == "ScheduledShutdown" {
			return dbus.Variant{}, os.ErrInvalid
		}
		return properties(5e6, "", 0)[name], nil
	})
	require.NoError(t, err)
	assert.Equal(t, notice.Report{Limit: 5 * time.Second, Unsure: []notice.ID{scheduledID}}, new(inhibitor).interpret(got))
}

func TestAdviceWorksOnEveryHost(t *testing.T) {
	assert.Contains(t, KubeletAdvice().Fix, "shutdownGracePeriod, shutdownGracePeriodCriticalPods and shutdownGracePeriodByPodPriority")
	assert.Contains(t, LimitAdvice(0, model.Ref{}, time.Minute).Fix, "--kill-who=main", "--kill-whom takes systemd 252")
}

func TestWindow(t *testing.T) {
	locked, late := &inhibitor{lock: os.Stdin}, &inhibitor{}
	assert.Equal(t, time.Minute, locked.interpret(status{preparing: true, limit: time.Minute}).Notices[0].Window)
	assert.Equal(t, time.Minute, locked.interpret(status{preparing: true, limit: time.Hour}).Notices[0].Window, "the limit was raised too late")
	assert.Equal(t, unlockedWindow, late.interpret(status{preparing: true, limit: time.Minute}).Notices[0].Window)
}

func TestShortLimitNamesTheFile(t *testing.T) {
	limit := new(inhibitor).interpret(status{limit: 5 * time.Second}).Limit
	assert.Contains(t, advise(limit, model.Ref{Namespace: "ns", Name: "db"}, 65*time.Second), "for 5s, but pod ns/db needs 1m5s: set InhibitDelayMaxSec=65 under [Login] in "+DropIn)
}

func FuzzStatus(f *testing.F) {
	f.Add(uint64(5e6), "reboot", uint64(1798176356587955))
	f.Fuzz(func(t *testing.T, limit uint64, kind string, due uint64) {
		got, err := parseStatus(properties(limit, kind, due))
		require.NoError(t, err)
		require.True(t, got.limit >= 0 && got.limit <= maxLimit && got.due.Year() < 2200)
	})
}
