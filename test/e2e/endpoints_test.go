package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// spared is a StatefulSet that can do without the pod that it has on node.
func spared(s *rig.Scene, node *rig.Node) rig.App {
	return rig.App{Name: "db", Kind: rig.StatefulSet, Service: true, On: []*rig.Node{s.AddNode("spare"), node}}
}

func awaitWithdrawal(t *testing.T, node *rig.Node, app string) {
	t.Helper()
	rig.Await(t, app+" to be marked unready", func() bool { life := node.Lives(app)[0]; return len(life.Withdrawals) > 0 && !life.Ready })
}

func TestAHoldOutlastsTheKubeletsTick(t *testing.T) {
	s, node := scene(t)
	db := spared(s, node)
	dozer, sleeper := db, db
	dozer.Name, dozer.PreStop = "dozer", 2*second
	sleeper.Name, sleeper.PreStop, sleeper.Grace = "sleeper", 12*second, 30*second
	s.Deploy(db, dozer, sleeper)
	node.Run("--endpoint-delay=12s")
	node.Request("now")

	life := node.AwaitGone("db")[0]
	require.GreaterOrEqual(t, len(life.Withdrawals), 2)
	assert.Greater(t, life.Told.Sub(life.Withdrawals[0]), 11*second)
	assert.Greater(t, life.Told.Sub(life.Withdrawals[len(life.Withdrawals)-1]), 4*second, "the hold did not start again")
	assert.NotEmpty(t, node.AwaitGone("dozer")[0].Withdrawals, "a sleep that is shorter than the hold does not replace it")
	assert.Empty(t, node.AwaitGone("sleeper")[0].Withdrawals)
}

// The kubelet is stopped, so that only lastcall can have put the pod back.
func TestAPodIsPutBackIntoItsEndpoints(t *testing.T) {
	t.Parallel()
	withdraw := func(t *testing.T) (*rig.Scene, *rig.Node, *rig.Agent) {
		s, node := scene(t)
		s.Deploy(spared(s, node))
		node.Die()
		agent := node.Run("--endpoint-delay=10m")
		node.Request("20m")
		awaitWithdrawal(t, node, "db")
		return s, node, agent
	}
	awaitBack := func(t *testing.T, s *rig.Scene, node *rig.Node) {
		s.AwaitReady("db", 2)
		assert.Empty(t, node.Told())
		assert.NotContains(t, rig.JSON(t, s.Pods("db")[1].Status), "astcall")
	}
	t.Run("the notice is withdrawn", func(t *testing.T) {
		s, node, _ := withdraw(t)
		node.Request("")
		awaitBack(t, s, node)
	})
	t.Run("it is withdrawn while the agent is down", func(t *testing.T) {
		s, node, agent := withdraw(t)
		agent.Stop(syscall.SIGKILL)
		node.Request("")
		node.Run()
		awaitBack(t, s, node)
	})
	t.Run("the other replica's node is cordoned", func(t *testing.T) {
		s, node, _ := withdraw(t)
		s.Kubectl(t, "cordon", s.Name+"-spare")
		awaitBack(t, s, node)
	})
	t.Run("a person interrupts their drain", func(t *testing.T) {
		s, node := scene(t)
		s.Deploy(spared(s, node))
		node.Die()
		agent := node.Run()
		drain := rig.Start(t, rig.Command(s.Binary, "drain", node.Name, "--ignore-daemonsets", "--endpoint-delay=10m", "--kubeconfig="+s.Person()))
		awaitWithdrawal(t, node, "db")
		drain.AwaitOutput(t, "marked unready")
		assert.Equal(t, 1, drain.Stop(syscall.SIGINT))
		awaitBack(t, s, node)
		assert.NotContains(t, agent.Output(), "PodRestored", "the agent got in the person's way")
	})
}

func TestAMachineThatDiesEarly(t *testing.T) {
	t.Parallel()
	t.Run("and boots again", func(t *testing.T) {
		s, node := scene(t)
		s.Deploy(rig.App{Name: "web", Service: true})
		s.AddNode("spare")
		node.Die()
		agent := node.Run("--endpoint-delay=10m")
		node.Request("20m")
		awaitWithdrawal(t, node, "web")
		awaitChanges(t, node)
		agent.Stop(syscall.SIGKILL)

		stored := node.State()
		stored.BootID = "earlier"
		node.Annotate(state.Annotation, rig.JSON(t, stored))
		node.Patch(`{"status":{"nodeInfo":{"bootID":"earlier"}}}`, "status")
		node.Request("")
		node.Run()
		node.AwaitEvent("NodeRestored")
		assert.False(t, node.Lives()[0].Ready, "it was made Ready before the kubelet had started it")
		assert.Len(t, s.Pods("web"), 2)

		node.Patch(`{"status":{"nodeInfo":{"bootID":"later"}}}`, "status")
		node.Revive()
		awaitSettled(t, s, "web", 1)
		s.AwaitReady("web", 1)
	})
	t.Run("leaves a pod that no other drain counts on", func(t *testing.T) {
		s, dead := scene(t)
		node, spare := s.AddNode("b"), s.AddNode("spare")
		s.Deploy(rig.App{Name: "db", Kind: rig.StatefulSet, Service: true, On: []*rig.Node{dead, node}},
			rig.App{Name: "frozen", Kind: rig.Loose, Node: node, Budgets: rig.MinAvailable(1)})
		dead.Patch(`{"spec":{"unschedulable":true}}`)
		dead.Die()
		node.Run()
		node.Request("20m")
		awaitRefusals(t, node)

		// The cloud removes the Node, and its pod reads as Ready for a while yet.
		s.Kubectl(t, "delete", "node", dead.Name)
		awaitRefusals(t, node)
		awaitRefusals(t, node)
		require.Empty(t, node.Lives("db")[0].Withdrawals)
		s.Kubectl(t, "delete", "pod", "-n", s.Name, dead.Lives()[0].Name, "--force")
		node.AwaitGone("db")
		assert.NotEmpty(t, spare.Lives("db"))
	})
}

func TestAWebhooksRefusalIsARefusalWhateverItsCode(t *testing.T) {
	s, node := scene(t)
	codes := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError}
	for _, code := range codes {
		s.Deploy(rig.App{Name: fmt.Sprint("code", code), Kind: rig.Loose})
	}
	s.GuardEvictions("guard.example.com", func(pod string) int { return rig.Must(strconv.Atoi(pod[4:7]))(t) })
	agent := node.Run()

	cutoff := shortSpot(node)
	assert.Equal(t, len(codes), node.AwaitPhase(state.Drained).LastResult.Overridden.Count)
	for _, life := range node.AwaitGone() {
		assert.False(t, life.Told.Before(cutoff), life.Name)
		assert.Contains(t, s.AwaitEvent(s.Name, life.Name, "BudgetOverridden")[0].Message, "guard.example.com")
		assert.Regexp(t, `cannot evict yet.*guard\.example\.com.*`+life.Name, agent.Output())
	}
	assert.NotContains(t, agent.Output(), "forbids us")
}

func TestOperatorsGetWhatTheyRequire(t *testing.T) {
	s, node := scene(t)
	spare := s.AddNode("spare")
	labelled := func(key, value string) func(*corev1.PodTemplateSpec) {
		return func(p *corev1.PodTemplateSpec) {
			p.Labels[key], p.Spec.PriorityClassName = value, string(model.NodeCritical)
		}
	}
	s.Deploy(
		rig.App{Name: "job", Kind: rig.Loose, Annotations: annotated(model.EvictAnnotation, "late")}, // It holds later waves.
		rig.App{Name: "kafka", Kind: rig.StatefulSet, Service: true, On: []*rig.Node{node, spare}, Edit: labelled("strimzi.io/broker-role", "true")},
		rig.App{Name: "vm", Kind: rig.Loose, Service: true, Edit: labelled("kubevirt.io", "virt-launcher")},
		rig.App{Name: "hotplug", Kind: rig.Loose, Edit: func(p *corev1.PodTemplateSpec) { p.Labels["kubevirt.io"] = "hotplug-disk" }},
	)
	var kafka, vm atomic.Int32
	s.GuardEvictions("operator.example.com", func(pod string) int {
		switch {
		case strings.HasPrefix(pod, "kafka") && kafka.Add(1) < 3:
			return http.StatusInternalServerError
		case strings.HasPrefix(pod, "vm") && vm.Add(1) < 3:
			return http.StatusTooManyRequests
		default:
			return 0
		}
	})
	agent := node.Run()

	node.Request("20m")
	for _, life := range node.AwaitGone("kafka", "vm", "hotplug") {
		assert.True(t, life.Evicted(), life.Name)
		assert.Empty(t, life.Withdrawals, life.Name)
	}
	assert.True(t, node.Lives("hotplug")[0].Told.After(node.Lives("vm")[0].Stopped))
	assert.NotContains(t, agent.Output(), "PodReleased")
}

func TestAPodThatTurnsUnhealthyWhileWithdrawnGetsNoTrafficBack(t *testing.T) {
	t.Parallel()
	const gate = "example.com/registered"
	for name, c := range map[string]struct {
		// fails is the condition that turns False, and midway has it do so between
		// Restore's read and its write.
		fails  corev1.PodConditionType
		midway bool
	}{
		"it stays healthy":             {},
		"a probe fails":                {fails: corev1.ContainersReady},
		"a readiness gate closes":      {fails: gate},
		"a probe fails at the moment":  {fails: corev1.ContainersReady, midway: true},
		"something else changes on it": {fails: "example.com/other", midway: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "web", Kind: rig.Loose, Edit: func(p *corev1.PodTemplateSpec) {
				p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
			}})
			node.Die() // Its kubelet would make the pod Ready by itself.
			set := func(condition corev1.PodConditionType, status corev1.ConditionStatus) {
				patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":%q}]}}`, condition, status)
				_, err := s.CoreV1().Pods(s.Name).Patch(t.Context(), "web-0", types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
				assert.NoError(t, err)
			}
			set(gate, corev1.ConditionTrue)
			proxy := s.NewProxy(t)
			// The admission policy would stop the agent's token, and does not bind a person's.
			client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Kubeconfig(t, proxy.URL, s.AdminToken())}))(t)
			require.NoError(t, client.Withdraw(t.Context(), onlyPodOn(s, client, node), model.ByAgent))
			withdrawn := onlyPodOn(s, client, node)

			fail := sync.OnceFunc(func() { set(c.fails, corev1.ConditionFalse) })
			if c.midway {
				proxy.Break(func(_ http.ResponseWriter, r *http.Request) bool {
					if r.Method == http.MethodPatch {
						fail()
					}
					return false
				})
			} else if c.fails != "" {
				fail()
			}
			healthy := c.fails != corev1.ContainersReady && c.fails != gate
			assert.Equal(t, healthy, client.Restore(t.Context(), withdrawn) == nil)
			assert.Equal(t, healthy, onlyPodOn(s, client, node).Ready)
		})
	}
}

// onlyPodOn returns the scene's one pod on a node.
func onlyPodOn(s *rig.Scene, client *kube.Client, node *rig.Node) model.Pod {
	pods := rig.Must(client.Pods(context.Background(), node.Name))(s.T)
	return rig.Filter(pods, func(p model.Pod) bool { return p.Namespace == s.Name })[0]
}

func TestAStaleWatchOnTheReplicasLetsNoPodGo(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web", Service: true, On: []*rig.Node{s.AddNode("spare"), node}, Edit: func(p *corev1.PodTemplateSpec) {
		p.Annotations[model.OrderAnnotation] = "1"
	}}, rig.App{Name: "first", Kind: rig.Loose, Annotations: annotated(model.EvictAnnotation, "late")})
	s.Kubectl(t, "patch", "deployment", "web", "-n", s.Name, "-p", `{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}`)
	proxy := s.NewProxy(t)
	node.Start(rig.Launch{Proxy: proxy})
	node.Request("20m")

	// The count says that web can spare this pod, which waits only for its wave.
	rig.Await(t, "a watch of the replicas", func() bool {
		return slices.ContainsFunc(node.Requests(time.Time{}), func(r rig.Request) bool { return r.Verb == "watch" && isOfReplicas(r) })
	})
	proxy.FreezeWatches()
	s.Kubectl(t, "cordon", s.Name+"-spare")
	s.Kubectl(t, "delete", "pod", "-n", s.Name, "--field-selector=spec.nodeName="+s.Name+"-spare")
	s.Kubectl(t, "delete", "pod", "-n", s.Name, "first-0")

	rig.Await(t, "the last pod to be released or evicted", func() bool {
		life := node.Lives("web")[0]
		return !life.Released.IsZero() || !life.Told.IsZero()
	})
	assert.Empty(t, node.Told("web"))
}

func isOfReplicas(r rig.Request) bool { return strings.Contains(r.RequestURI, "labelSelector") }

func TestAPodThatHasJustBeenMadeReadyIsNotEvicted(t *testing.T) {
	s, node := scene(t)
	s.Deploy(spared(s, node))
	node.Die()
	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Kubeconfig(t, s.URL, node.Credential())}))(t)
	read := func() model.Pod { return onlyPodOn(s, client, node) }
	require.NoError(t, client.Withdraw(t.Context(), read(), model.ByAgent))
	stale := read()
	require.NoError(t, client.Restore(t.Context(), stale))
	require.NoError(t, client.Withdraw(t.Context(), stale, model.ByAgent))

	assert.Equal(t, model.Conflict, model.ReplyOf(client.EvictIfUnchanged(t.Context(), stale, second)).Outcome)
	assert.NoError(t, client.EvictIfUnchanged(t.Context(), read(), second))
}
