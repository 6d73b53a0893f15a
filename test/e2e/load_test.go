package e2e

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func listsOwnPods(r *http.Request) bool {
	return r.URL.Path == "/api/v1/pods" && !r.URL.Query().Has("watch")
}

func TestTheWatchGoesOnWhileAListIsKeptWaiting(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]cloud.Fault{
		"queued": cloud.Hang,
		"throttled": func(w http.ResponseWriter, _ *http.Request) bool {
			rig.Refuse(w, http.StatusTooManyRequests, 1)
			return true
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "first", Kind: rig.Loose})
			proxy := s.NewProxy(t)
			node.Start(rig.Launch{Proxy: proxy})
			proxy.Break(func(w http.ResponseWriter, r *http.Request) bool { return listsOwnPods(r) && fault(w, r) })

			node.Cloud.Spot(2 * time.Minute)
			node.AwaitGone("first")
			s.Create(rig.App{Name: "late", Kind: rig.Loose})
			rig.Await(t, "the late pod's eviction", func() bool { return len(node.Told("late")) == 1 })
			assert.Equal(t, state.Draining, node.State().Phase, "only a list can show that the node is empty")
			proxy.Break(nil)
			node.AwaitPhase(state.Drained)
		})
	}
}

func TestASlowServerIsCheckedLessOften(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	proxy := s.NewProxy(t)
	node.Start(rig.Launch{Proxy: proxy})
	var lists atomic.Int32
	proxy.Break(func(_ http.ResponseWriter, r *http.Request) bool {
		if listsOwnPods(r) {
			lists.Add(1)
			time.Sleep(2 * second)
		}
		return false
	})

	node.Cloud.Spot(2 * time.Minute)
	rig.Await(t, "the first list", func() bool { return lists.Load() > 0 })
	time.Sleep(10 * second)
	assert.EqualValues(t, 1, lists.Load())
}

func TestADrainWatchesOnlyTheBudgetsOfItsPods(t *testing.T) {
	s, node := scene(t)
	other := s.AddNode("other")
	mine, theirs := blocked("mine"), rig.App{Name: "theirs", Kind: rig.Loose, Node: other, Budgets: rig.MinAvailable(2)}
	mine.On = []*rig.Node{node}
	s.Deploy(mine, theirs)
	node.Run()
	awaitWatch := func(since time.Time, selector string) {
		rig.Await(t, "a watch of budgets with the selector "+selector, func() bool {
			return slices.ContainsFunc(node.Requests(since), func(r rig.Request) bool {
				return r.Verb == "watch" && r.ObjectRef.Resource == "poddisruptionbudgets" &&
					rig.Must(url.Parse(r.RequestURI))(t).Query().Get("fieldSelector") == selector
			})
		})
	}

	noticed := time.Now()
	node.Request("20m")
	awaitWatch(noticed, "metadata.name!=theirs-0")

	arrived := time.Now()
	s.Create(rig.App{Name: "late", Kind: rig.Loose, Edit: func(pod *corev1.PodTemplateSpec) { pod.Labels["app"] = "theirs" }})
	awaitWatch(arrived, "")
}

func TestEachKindOfCallHasItsOwnFlow(t *testing.T) {
	s, node := scene(t)
	config := rig.Must(clientcmd.BuildConfigFromFlags("", s.Kubeconfig(t, s.URL, node.Credential())))(t)
	client := rig.Must(rest.HTTPClientFor(config))(t)
	for call, flow := range map[string]string{
		"PATCH /api/v1/nodes/" + node.Name:                            "lastcall-cordon",
		"GET /api/v1/nodes?fieldSelector=spec.unschedulable%3Dtrue":   "lastcall-nodes",
		"GET /api/v1/pods?fieldSelector=spec.nodeName%3D" + node.Name: "lastcall-pods",
		"POST /apis/lastcall-agent.github.io/v1/drains":               "lastcall-reports",
		"POST /api/v1/namespaces/default/events":                      "lastcall-reports",
		"GET /api/v1/namespaces/" + s.Name + "/pods":                  "lastcall",
		"POST /api/v1/namespaces/" + s.Name + "/pods/none/eviction":   "lastcall",
	} {
		method, path, _ := strings.Cut(call, " ")
		reply, err := client.Do(rig.Must(http.NewRequestWithContext(t.Context(), method, s.URL+path, nil))(t))
		require.NoError(t, err)
		assert.NoError(t, reply.Body.Close())
		schema := rig.Must(s.FlowcontrolV1().FlowSchemas().Get(t.Context(), flow, metav1.GetOptions{}))(t)
		assert.EqualValues(t, schema.UID, reply.Header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID), call)
	}
}
