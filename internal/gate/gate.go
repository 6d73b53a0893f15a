package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// decideTimeout bounds the calls that a decision takes. After it the eviction passes.
	decideTimeout = 3 * time.Second
	// maxLinger outlasts a pod's hold, and lingerPoll is how often the pod is read once that should be over.
	maxLinger  = 7 * time.Second
	lingerPoll = 400 * time.Millisecond
	// maxLingering bounds the evictions that are kept open, each of which has one
	// of the API server's seats.
	maxLingering = 24
)

// Cluster is the API server.
type Cluster interface {
	ServerTime() time.Time
	Pod(context.Context, model.Ref) (model.Pod, error)
	Node(ctx context.Context, name string) (model.Node, error)
	Read(context.Context, model.Query) model.Facts
	RequestEviction(context.Context, model.Pod, model.EvictionRequest) error
	ForgetEviction(context.Context, model.Pod) error
	Allowed(context.Context, model.Permission) (bool, error)
}

// Config is what a gate needs.
type Config struct {
	Cluster Cluster
	// Timeout is the longest that a pod's eviction is held.
	Timeout time.Duration
	Version string
	Log     *slog.Logger
}

// Gate decides on evictions. It is safe for concurrent use.
type Gate struct {
	Config
	metrics *metrics
	// life ends the sweeps, and swept holds the UID of each pod that has one.
	life      context.Context
	swept     sync.Map
	lingering chan struct{}
}

// New returns a gate whose work in the background lasts until ctx ends.
func New(ctx context.Context, cfg Config) *Gate {
	return &Gate{Config: cfg, metrics: newMetrics(cfg.Version), life: ctx, lingering: make(chan struct{}, maxLingering)}
}

// Admit decides on an eviction before ctx ends. Whatever goes wrong, it passes.
func (g *Gate) Admit(ctx context.Context, review model.EvictionReview) model.Admission {
	if review.DryRun && review.Pod.Name == model.GateProbe {
		return g.answerProbe(ctx)
	}
	v, err := g.decide(ctx, review)
	if v.holding {
		v = g.linger(ctx, review, v)
	}
	if err != nil {
		v = verdict{reason: Failed, message: fmt.Sprintf("lastcall cannot hold %s: %v", review.Pod, err)}
	}

	g.metrics.count(v.reason)
	level := slog.LevelDebug
	if !v.reason.holds() && v.message != "" {
		level = slog.LevelWarn
	}
	g.Log.Log(ctx, level, "eviction", "pod", review.Pod.String(), "by", review.By.Printable(), "held", v.reason.holds(), "reason", v.reason, "detail", v.message)
	return model.Admission{Held: v.reason.holds(), Message: v.message}
}

// decide takes nothing from the review but a name, which anybody who can reach the gate may forge.
func (g *Gate) decide(ctx context.Context, review model.EvictionReview) (verdict, error) {
	unconcerned := verdict{reason: Unconcerned}
	if review.DryRun || review.Own || review.Pod.Name == "" {
		return unconcerned, nil
	}
	ctx, cancel := context.WithTimeout(ctx, decideTimeout)
	defer cancel()

	pod, err := g.Cluster.Pod(ctx, review.Pod)
	if err != nil || !concerns(review, pod) {
		return unconcerned, model.Unless(err, model.Gone)
	}
	node, err := g.Cluster.Node(ctx, pod.Node)
	if err != nil || !node.Going() {
		return verdict{reason: NodeStays}, model.Unless(err, model.Gone)
	}
	if standing(g.Cluster.ServerTime(), pod) == nil {
		facts := g.Cluster.Read(ctx, model.Query{Resource: model.Services, Namespace: pod.Namespace})
		if facts.Outcome != model.Accepted {
			return unconcerned, &model.CallError{Reply: facts.Reply}
		}
		if !isNeeded(pod, facts.Services.All()) {
			return unconcerned, nil
		}
	}

	now := g.Cluster.ServerTime()
	request, changed := renew(now, g.Timeout, review.By, pod, node)
	if changed {
		err = g.Cluster.RequestEviction(ctx, pod, request)
		if err != nil {
			return unconcerned, model.Unless(err, model.Gone)
		}
		g.sweepLater(pod)
	}
	return judge(now, request, pod), nil
}

// linger keeps an eviction open until its pod is prepared. The kubelet puts a
// withdrawn pod back every 10 s, after which it needs another hold. A drainer that
// retries every 10 s could fall into that hold each time.
func (g *Gate) linger(ctx context.Context, review model.EvictionReview, v verdict) verdict {
	select {
	case g.lingering <- struct{}{}:
		defer func() { <-g.lingering }()
	default:
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, maxLinger)
	defer cancel()
	end, _ := ctx.Deadline()
	// To linger in vain would only put the drainer's next try off.
	for v.holding && v.holdLeft+lingerPoll < time.Until(end) && backoff.Sleep(ctx, max(v.holdLeft, lingerPoll)) {
		pod, err := g.Cluster.Pod(ctx, review.Pod)
		now := g.Cluster.ServerTime()
		request := standing(now, pod)
		if err != nil || request == nil || !concerns(review, pod) {
			break // The drainer's next try is decided afresh.
		}
		v = judge(now, *request, pod)
	}
	return v
}

// rights are all that the gate has.
var rights = []model.Permission{
	{Verb: "get", Resource: "pods"},
	{Verb: "patch", Resource: "pods"},
	{Verb: "get", Resource: "nodes"},
	{Verb: "list", Resource: "services"},
}

// Check says why the gate could hold no eviction now, if it could not.
func (g *Gate) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, decideTimeout)
	defer cancel()
	var missing []error
	for _, right := range rights {
		allowed, err := g.Cluster.Allowed(ctx, right)
		if err != nil {
			return err
		}
		if !allowed {
			missing = append(missing, fmt.Errorf("the gate has no right to %s", right))
		}
	}
	return errors.Join(missing...)
}

func (g *Gate) answerProbe(ctx context.Context) model.Admission {
	err := g.Check(ctx)
	if err != nil {
		return model.Admission{Held: true, Message: err.Error()}
	}
	return model.Admission{Held: true, Message: model.GateWorks}
}
