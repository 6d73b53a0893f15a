package aws

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
)

var errNotHolding = &smithy.GenericAPIError{Code: "ValidationError", Message: "No active Lifecycle Action found with instance ID i-0"}

type fakeHook struct {
	lasts               time.Duration
	timeoutErr, callErr error
	beats               []time.Time
}

func (f *fakeHook) timeout(context.Context) (time.Duration, error) { return f.lasts, f.timeoutErr }
func (f *fakeHook) complete(context.Context) error                 { return f.callErr }

func (f *fakeHook) heartbeat(context.Context) error {
	f.beats = append(f.beats, time.Now())
	return f.callErr
}

// scaleIn has a notice stand for a time, and returns the last warnings.
func scaleIn(t *testing.T, api *fakeHook, d time.Duration) (h *hook, warnings []string) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	standing := func(context.Context) notice.Report { return notice.Report{Notices: []notice.Notice{{ID: lifecycleID}}} }
	h = &hook{api: hookAPI{api.timeout, api.heartbeat, api.complete}, poll: notice.Poll("", slowEvery, standing).Watch, most: time.Hour}
	h.watch(ctx, func(r notice.Report) { warnings = r.Warnings })
	return h, warnings
}

func TestHeartbeatsAreAsRareAsTheHookAllows(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		api         fakeHook
		least, most time.Duration
		warns       string
	}{
		"the default hook":     {fakeHook{lasts: time.Hour}, 300 * s, 400 * s, ""},
		"the shortest":         {fakeHook{lasts: 30 * s}, 15 * s, 20 * s, ""},
		"no right to ask":      {fakeHook{timeoutErr: errors.New("denied")}, 15 * s, 20 * s, ""},
		"one yet to begin":     {fakeHook{lasts: 300 * s, callErr: errNotHolding}, 150 * s, 200 * s, ""},
		"a name that is wrong": {fakeHook{timeoutErr: errNoSuchHook, callErr: errNotHolding}, 15 * s, 20 * s, "no lifecycle hook"},
		"throttling":           {fakeHook{lasts: 300 * s, callErr: errors.New("throttled")}, 50 * s, 67 * s, "may time out"},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, warnings := scaleIn(t, &c.api, 30*time.Minute)
			beats, pauses := c.api.beats, map[time.Duration]bool{}
			assert.WithinRange(t, beats[0], began, began.Add(firstBeatWithin), name)
			for i := range beats[1:] {
				assert.WithinRange(t, beats[i+1], beats[i].Add(c.least), beats[i].Add(c.most), name)
				pauses[beats[i+1].Sub(beats[i])] = true
			}
			assert.Greater(t, len(pauses), 2, "%s: no jitter", name)
			if assert.Equal(t, c.warns != "", len(warnings) > 0, name) && c.warns != "" {
				assert.Contains(t, warnings[0], c.warns, name)
			}
		})
	}
}

func TestAHookThatHasNotBegunIsAFaultOnlyLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := scaleIn(t, &fakeHook{callErr: errNotHolding}, time.Minute)
		require.ErrorIs(t, h.handBack(t.Context(), lifecycleID), notice.ErrTooEarly)
		time.Sleep(hookDelay)
		err := h.handBack(t.Context(), lifecycleID)
		require.ErrorContains(t, err, "check --aws-lifecycle-hook")
		require.NotErrorIs(t, err, notice.ErrTooEarly)
	})
}
