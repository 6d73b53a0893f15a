package drain

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Cluster is the API server. Its errors are classified by model.ReplyOf.
type Cluster interface {
	// Alive reports whether the server has been heard from lately.
	Alive() bool
	// ServerTime returns the time by the server's clock.
	ServerTime() time.Time

	WatchNode(ctx context.Context, name string) model.Watch[model.Node]
	WatchPods(ctx context.Context, node string) model.Watch[model.Pod]
	UpdateNode(ctx context.Context, node model.Node, edit func(model.Node) model.Node) (model.Node, error)
	SetConditions(ctx context.Context, node model.Node, wanted []model.DrainCondition) (model.Node, error)

	Evict(ctx context.Context, pod model.Pod, grace time.Duration) error
	EvictIfUnchanged(ctx context.Context, pod model.Pod, grace time.Duration) error
	RehearseEviction(ctx context.Context, pod model.Pod) error
	MarkDisrupted(ctx context.Context, pod model.Pod) error
	Delete(ctx context.Context, pod model.Pod, grace time.Duration) error

	Release(ctx context.Context, pod model.Pod, release model.Release) error
	Readopt(ctx context.Context, pod model.Pod) error
	Withdraw(ctx context.Context, pod model.Pod, by model.Withdrawal) error
	Restore(ctx context.Context, pod model.Pod) error
	Notify(ctx context.Context, pod model.Pod, notice string) error
	AnswerEviction(ctx context.Context, pod model.Pod, answer model.EvictionAnswer) error
	ForgetEviction(ctx context.Context, pod model.Pod) error

	// Follow answers a query until ctx ends or there is no more to say.
	Follow(ctx context.Context, q model.Query, scope model.Scope, deliver func(model.Facts))
}
