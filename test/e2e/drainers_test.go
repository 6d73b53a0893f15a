package e2e

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// A drainer empties a node as somebody else's program does, unless ctx ends first.
// It reports whether it has had every pod evicted.
type drainer func(ctx context.Context, t *testing.T, s *rig.Scene, node *rig.Node) bool

func podsOn(s *rig.Scene, node *rig.Node) []corev1.Pod {
	return rig.Must(s.CoreV1().Pods(s.Name).List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name}))(s.T).Items
}

func evict(ctx context.Context, s *rig.Scene, pod string) error {
	return s.CoreV1().Pods(s.Name).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}})
}

// evictAll tries each pod side by side, with a pause that doubles from first to longest.
func evictAll(ctx context.Context, s *rig.Scene, pods []corev1.Pod, first, longest time.Duration, spares func(name string) bool) bool {
	var tries sync.WaitGroup
	for _, pod := range pods {
		tries.Go(func() {
			for pause := first; ; pause = min(2*pause, longest) {
				if !spares(pod.Name) {
					err := evict(ctx, s, pod.Name)
					if err == nil || apierrors.IsNotFound(err) {
						return
					}
				}
				if !backoff.Sleep(ctx, pause) {
					return
				}
			}
		})
	}
	tries.Wait()
	return ctx.Err() == nil
}

func none(string) bool { return false }

// kubectl is the real one.
func kubectl(ctx context.Context, t *testing.T, s *rig.Scene, node *rig.Node) bool {
	drain := rig.Start(t, rig.KubectlCommand(t, s.Person(), "drain", node.Name, "--ignore-daemonsets"))
	for drain.Running() && ctx.Err() == nil {
		backoff.Sleep(ctx, second/10)
	}
	return drain.Stop(syscall.SIGKILL) == 0
}

// karpenter taints the node, never cordons it, and evicts at once.
func karpenter(ctx context.Context, _ *testing.T, s *rig.Scene, node *rig.Node) bool {
	taintForDeletion(s, node, "karpenter.sh/disrupted")
	return evictAll(ctx, s, podsOn(s, node), second/10, 10*second, none)
}

// waryKarpenter reads do-not-disrupt before each try, as versions after 1.14 do.
func waryKarpenter(ctx context.Context, _ *testing.T, s *rig.Scene, node *rig.Node) bool {
	taintForDeletion(s, node, "karpenter.sh/disrupted")
	return evictAll(ctx, s, podsOn(s, node), second/10, 10*second, func(name string) bool {
		pod, err := s.CoreV1().Pods(s.Name).Get(ctx, name, metav1.GetOptions{})
		return err == nil && karpenterSpares(*pod)
	})
}

func karpenterSpares(pod corev1.Pod) bool {
	lasts, err := time.ParseDuration(pod.Annotations[doNotDisrupt])
	return pod.Annotations[doNotDisrupt] == "true" || (err == nil && time.Since(pod.Status.StartTime.Time) < lasts)
}

// autoscaler abandons the node if its second look finds a pod with no controller,
// or if an eviction is refused for 2 min.
func autoscaler(ctx context.Context, t *testing.T, s *rig.Scene, node *rig.Node) bool {
	taintForDeletion(s, node, "ToBeDeletedByClusterAutoscaler")
	node.Patch(`{"spec":{"unschedulable":true}}`)
	time.Sleep(5 * second)
	pods := podsOn(s, node)
	blocks := func(pod corev1.Pod) bool {
		return metav1.GetControllerOf(&pod) == nil && pod.Annotations[safeToEvict] != "true"
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return assert.False(t, slices.ContainsFunc(pods, blocks), "it abandons the scale-down") && evictAll(ctx, s, pods, 10*second, 10*second, none)
}

// inBackground starts a drainer, and returns a function that makes it give up.
func (d drainer) inBackground(t *testing.T, s *rig.Scene, node *rig.Node) (giveUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { d(ctx, t, s, node) })
	giveUp = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(giveUp)
	return giveUp
}
