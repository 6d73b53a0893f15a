package gate

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const sec = time.Second

// stage is one pod behind a Service, on a node that is cordoned. test/e2e shows
// that a real API server gives these answers.
type stage struct {
	mu       sync.Mutex
	pod      model.Pod
	node     model.Node
	services []model.Service
	denied   string
	writes   int
	// answer, if set, is the agent's to every request.
	answer *model.EvictionAnswer
}

func newStage() *stage {
	return &stage{
		pod: model.Pod{
			Ref: model.Ref{Namespace: "shop", Name: "web"}, UID: "1", Node: "a", Ready: true,
			Labels: map[string]string{"app": "web"}, Owner: model.Owner{Kind: model.ReplicaSet},
		},
		node:     model.Node{Name: "a", Cordoned: true},
		services: []model.Service{{Selector: map[string]string{"app": "web"}}},
	}
}

func (s *stage) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *stage) ServerTime() time.Time { return time.Now() }

func (s *stage) Pod(context.Context, model.Ref) (pod model.Pod, err error) {
	s.edit(func() { pod = s.pod })
	return pod, nil
}

func (s *stage) Node(context.Context, string) (node model.Node, err error) {
	s.edit(func() { node = s.node })
	return node, nil
}

func (s *stage) Read(context.Context, model.Query) model.Facts {
	return model.Facts{Reply: model.Reply{Outcome: model.Accepted}, Services: model.NewBySelector(s.services...)}
}

func (s *stage) RequestEviction(_ context.Context, _ model.Pod, request model.EvictionRequest) error {
	if s.denied == "patch pods" {
		return &model.CallError{Reply: model.Reply{Outcome: model.Forbidden, Message: "forbidden"}}
	}
	s.edit(func() {
		s.pod.Annotations.Request = &request
		s.writes++
		s.writeAnswer()
	})
	return nil
}

func (s *stage) writeAnswer() {
	if request := s.pod.Annotations.Request; s.answer != nil && request != nil {
		s.pod.Annotations.Answer = new(*s.answer)
		s.pod.Annotations.Answer.Asked = request.Last
	}
}

func (s *stage) ForgetEviction(context.Context, model.Pod) error {
	s.edit(func() { s.pod.Annotations = model.Annotations{} })
	return nil
}

func (s *stage) Allowed(_ context.Context, p model.Permission) (bool, error) {
	return p.String() != s.denied, nil
}

func (s *stage) gate(t *testing.T) *Gate {
	return New(t.Context(), Config{Cluster: s, Timeout: 5 * time.Minute, Log: slog.New(slog.DiscardHandler)})
}

var eviction = model.EvictionReview{ID: "review", Pod: model.Ref{Namespace: "shop", Name: "web"}, By: "drainer"}

// heldFor retries as a drainer does, each time at another replica, and returns how long that took.
func (s *stage) heldFor(t *testing.T, pause time.Duration) time.Duration {
	began := time.Now()
	for s.gate(t).Admit(t.Context(), eviction).Held {
		require.Less(t, time.Since(began), time.Hour, "it is held for ever")
		time.Sleep(pause)
	}
	return time.Since(began)
}

func TestWhatIsNeitherHeldNorMarked(t *testing.T) {
	for name, edit := range map[string]func(*stage, *model.EvictionReview){
		"a dry run":             func(_ *stage, r *model.EvictionReview) { r.DryRun = true },
		"our own":               func(_ *stage, r *model.EvictionReview) { r.Own = true },
		"another pod's":         func(_ *stage, r *model.EvictionReview) { r.PodUID = "2" },
		"no eviction":           func(_ *stage, r *model.EvictionReview) { r.Pod = model.Ref{} },
		"a node that stays":     func(s *stage, _ *model.EvictionReview) { s.node.Cordoned = false },
		"an unready pod":        func(s *stage, _ *model.EvictionReview) { s.pod.Ready = false },
		"one with no Service":   func(s *stage, _ *model.EvictionReview) { s.services[0].Selector["app"] = "db" },
		"a terminating one":     func(s *stage, _ *model.EvictionReview) { s.pod.DeleteAt = time.Now() },
		"a DaemonSet's":         func(s *stage, _ *model.EvictionReview) { s.pod.Owner.Kind = model.DaemonSet },
		"one that we never may": func(s *stage, _ *model.EvictionReview) { s.pod.Annotations.Evict = model.EvictNever },
		"the gate's own":        func(s *stage, _ *model.EvictionReview) { s.pod.Labels["app.kubernetes.io/name"] = "lastcall-gate" },
		"one it may not mark":   func(s *stage, _ *model.EvictionReview) { s.denied = "patch pods" },
	} {
		s, review := newStage(), eviction
		edit(s, &review)
		assert.False(t, s.gate(t).Admit(t.Context(), review).Held, name)
		assert.Zero(t, s.writes, name)
	}
}

func TestHowLongAnEvictionIsHeld(t *testing.T) {
	waiting := &model.EvictionAnswer{}
	tainted := func(key string) func(*stage) {
		return func(s *stage) {
			s.node = model.Node{Taints: []model.Taint{{Key: key}}}
			s.answer = waiting
		}
	}
	for name, c := range map[string]struct {
		edit        func(*stage)
		pause, want time.Duration
	}{
		"no agent":                  {func(*stage) {}, 5 * sec, 10 * sec},
		"no agent, slow retries":    {func(*stage) {}, 10 * time.Minute, 10 * time.Minute},
		"no Service, but it asks":   {func(s *stage) { s.services, s.pod.Annotations.Surge = nil, model.Yes }, 5 * sec, 10 * sec},
		"a node being deleted":      {func(s *stage) { s.node = model.Node{Terminating: true} }, 5 * sec, 10 * sec},
		"prepared at once":          {func(s *stage) { s.answer = &model.EvictionAnswer{Prepared: true} }, sec, sec},
		"never prepared":            {func(s *stage) { s.answer = waiting }, 5 * sec, 5 * time.Minute},
		"the same under Karpenter":  {tainted("karpenter.sh/disrupted"), 10 * sec, 5 * time.Minute},
		"the same under autoscaler": {tainted("ToBeDeletedByClusterAutoscaler"), 10 * sec, 100 * sec},
		"the agent dies at 32 s": {func(s *stage) {
			s.answer = waiting
			time.AfterFunc(32*sec, func() { s.edit(func() { s.answer = nil }) })
		}, 5 * sec, 45 * sec},
		"a mark from the future": {func(s *stage) {
			far := time.Now().Add(24 * time.Hour)
			s.pod.Annotations.Request = &model.EvictionRequest{First: far, Last: far, Unanswered: far, Until: far}
		}, 5 * sec, 10 * sec},
		"a mark with a later limit": {func(s *stage) {
			s.answer = waiting
			s.pod.Annotations.Request = &model.EvictionRequest{First: time.Now(), Last: time.Now(), Unanswered: time.Now(), Until: time.Now().Add(time.Hour)}
		}, 5 * sec, 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newStage()
			c.edit(s)
			assert.Equal(t, c.want, s.heldFor(t, c.pause), name)
			time.Sleep(c.pause)
			assert.Zero(t, s.heldFor(t, c.pause), "%s: held again after a budget's refusal", name)
		})
	}
}

func TestQuickRetriesCostFewWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage()
		s.heldFor(t, sec/10)
		assert.Equal(t, 4, s.writes)
	})
}

// The kubelet puts the pod back every 10 s, at any offset from a drainer's tries, and a
// hold takes 5 s.
func TestADrainerInStepWithTheKubeletGetsThroughAfterAWholeHold(t *testing.T) {
	for offset := sec / 4; offset < 10*sec; offset += sec / 2 {
		synctest.Test(t, func(t *testing.T) {
			s := newStage()
			say := func(answer model.EvictionAnswer) {
				s.edit(func() {
					s.answer = &answer
					s.writeAnswer()
				})
			}
			say(model.EvictionAnswer{})
			var kubelet sync.WaitGroup
			kubelet.Go(func() {
				time.Sleep(offset)
				for range 3 {
					since := time.Now()
					s.edit(func() { s.pod.Withdrawn, s.pod.WithdrawnSince = model.ByAgent, since })
					time.Sleep(5 * sec)
					say(model.EvictionAnswer{Prepared: true, WithdrawnSince: since})
					time.Sleep(5 * sec)
				}
			})
			assert.Less(t, s.heldFor(t, 10*sec), 16*sec, offset)
			s.edit(func() { assert.GreaterOrEqual(t, time.Since(s.pod.WithdrawnSince), 5*sec, offset) })
			kubelet.Wait()
		})
	}
}

func TestTheMessageSaysWhatIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage()
		s.answer = &model.EvictionAnswer{Reason: "waiting\x1b[2J for its replacement"}
		review := eviction
		review.By = model.Identity("x\n" + strings.Repeat("y", 5000))
		say := func() string { return s.gate(t).Admit(t.Context(), review).Message }

		assert.Equal(t, "lastcall holds shop/web for at most 5m more: asking the agent on node a to replace it first", say())
		assert.Regexp(t, `^x y{100,120}…$`, s.pod.Annotations.Request.By)
		time.Sleep(5 * sec)
		assert.Equal(t, "lastcall holds shop/web for at most 4m55s more: waiting [2J for its replacement", say())
		time.Sleep(295 * sec)
		assert.Equal(t, "lastcall no longer holds shop/web, as it was not prepared within 5m", say())
	})
}

func TestAMarkThatNoAgentRemovesIsSwept(t *testing.T) {
	for goesOn, want := range map[bool]time.Duration{false: 20 * sec, true: 30 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			s := newStage()
			s.gate(t).Admit(t.Context(), eviction)
			s.edit(func() { s.node.Cordoned = goesOn })
			time.Sleep(want - sec)
			s.edit(func() { assert.NotNil(t, s.pod.Annotations.Request) })
			time.Sleep(2 * sec)
			s.edit(func() { assert.Nil(t, s.pod.Annotations.Request, fmt.Sprint("going: ", goesOn)) })
		})
	}
}

func TestTheProbeNamesAMissingRight(t *testing.T) {
	s := newStage()
	probe := model.EvictionReview{Pod: model.Ref{Name: model.GateProbe}, DryRun: true}
	assert.Equal(t, model.Admission{Held: true, Message: model.GateWorks}, s.gate(t).Admit(t.Context(), probe))
	s.denied = "list services"
	assert.Equal(t, "the gate has no right to list services", s.gate(t).Admit(t.Context(), probe).Message)
}
