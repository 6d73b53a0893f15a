package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

type conditions map[corev1.NodeConditionType]corev1.ConditionStatus

// awaitConditions waits for a node to have these beside Ready, and no others.
func awaitConditions(t *testing.T, node *rig.Node, want conditions) {
	t.Helper()
	rig.Await(t, fmt.Sprint("the conditions ", want), func() bool {
		got := conditions{}
		for _, c := range node.Get().Status.Conditions {
			got[c.Type] = c.Status
		}
		delete(got, corev1.NodeReady)
		return maps.Equal(want, got)
	})
}

type podNotice struct {
	Kind             string
	Deadline, StopAt time.Time
}

// awaitNotice waits for the trainer to have a notice with a deadline, or none.
func awaitNotice(s *rig.Scene, deadline time.Time) (n podNotice) {
	s.T.Helper()
	rig.Await(s.T, "the trainer's notice", func() bool {
		value, present := s.Pods("trainer")[0].Annotations[model.NoticeAnnotation]
		return present == !deadline.IsZero() && (!present || (json.Unmarshal([]byte(value), &n) == nil && n.Deadline.Equal(deadline)))
	})
	return n
}

func request(node *rig.Node, in time.Duration) time.Time {
	deadline := time.Now().Add(in).Truncate(second)
	node.Request(deadline.Format(time.RFC3339))
	return deadline
}

func trainer() rig.App {
	return rig.App{Name: "trainer", Kind: rig.Loose, Annotations: annotated(model.NotifyAnnotation, "true")}
}

func TestThePodAndTheClusterAreTold(t *testing.T) {
	s, node := scene(t)
	s.Deploy(trainer(), blocked("frozen"))
	node.Run("--drain-on-condition=MaintenancePlanned") // Its own must not count.
	planned := conditions{"MaintenancePlanned": "True", "DrainInProgress": "False", "Drained": "False"}

	far := request(node, 48*time.Hour)
	assert.WithinDuration(t, far.Add(-30*time.Minute), awaitNotice(s, far).StopAt, 5*second)
	awaitConditions(t, node, planned)
	assert.Equal(t, []string{"planned"}, node.NodeChanges())
	awaitNotice(s, request(node, 24*time.Hour))

	node.Request("")
	awaitNotice(s, time.Time{})
	awaitConditions(t, node, conditions{})
	assert.Empty(t, node.NodeChanges())

	told := awaitNotice(s, request(node, 10*time.Minute))
	assert.Equal(t, "request", told.Kind)
	awaitConditions(t, node, conditions{"MaintenancePlanned": "True", "DrainInProgress": "True", "Drained": "False"})
	assert.False(t, node.AwaitGone("trainer")[0].Told.Before(told.StopAt), "stopped before its stopAt")
	assert.NotContains(t, s.Pods("frozen")[0].Annotations, model.NoticeAnnotation)
	s.Kubectl(t, "delete", "pdb", "-n", s.Name, "--all")
	awaitConditions(t, node, conditions{"MaintenancePlanned": "True", "DrainInProgress": "False", "Drained": "True"})
	assert.Equal(t, allChanges, node.NodeChanges())

	node.Request("")
	awaitConditions(t, node, conditions{})
	assert.Empty(t, node.NodeChanges())
}

func TestAnAdministratorsConditionStaysTheirs(t *testing.T) {
	s, node := scene(t)
	s.Deploy(trainer())
	node.Patch(`{"status":{"conditions":[{"type":"Ready","status":"True"},{"type":"MaintenancePlanned","status":"True","reason":"Firmware"}]}}`, "status")
	agent := node.Run()
	awaitNotice(s, request(node, 48*time.Hour))
	awaitConditions(t, node, conditions{"MaintenancePlanned": "True", "DrainInProgress": "False", "Drained": "False"})

	agent.Stop(syscall.SIGKILL)
	output, code := lastcall(s, "uncordon", "--force", node.Name)
	require.Zero(t, code, output)
	awaitConditions(t, node, conditions{"MaintenancePlanned": "True"})
	awaitNotice(s, time.Time{})
	assert.Empty(t, node.NodeChanges())
}

func TestAKubeletsCredentialSetsConditionsAndCannotNotify(t *testing.T) {
	s, node := scene(t)
	s.Deploy(trainer())
	pem := s.KubeletPEM(t, node.Name, time.Hour)
	node.Start(rig.Launch{Kubeconfig: s.Kubeconfig(t, s.URL, api.AuthInfo{ClientCertificateData: pem, ClientKeyData: pem})})
	node.Request("10m")
	awaitConditions(t, node, conditions{"MaintenancePlanned": "True", "DrainInProgress": "False", "Drained": "True"})
	assert.Len(t, rig.Filter(node.AwaitEvent("Problem"), func(e corev1.Event) bool { return strings.Contains(e.Message, model.NoticeAnnotation) }), 1)
	requireClean(t, node.Lives(), 1)
}

func TestAnnouncementsCanBeTurnedOff(t *testing.T) {
	s, node := scene(t)
	s.Deploy(trainer())
	node.Run("--notify=false", "--node-conditions=false", "--taint=none")
	request(node, 48*time.Hour)
	node.AwaitPhase(state.Noticed)
	assert.Empty(t, node.NodeChanges())
	node.Request("10m")
	node.AwaitPhase(state.Drained)
	assert.Empty(t, rig.Filter(node.Requests(time.Time{}), func(r rig.Request) bool {
		return r.Verb == "patch" && (r.ObjectRef.Resource == "pods" || r.ObjectRef.Subresource == "status")
	}))
}

func TestKarpentersDurationLapses(t *testing.T) {
	s, node := scene(t)
	const key = "karpenter.sh/do-not-disrupt"
	s.Deploy(rig.App{Name: "young", Annotations: annotated(key, "1h")}, rig.App{Name: "old", Annotations: annotated(key, "1s")})
	node.Run()
	node.Request("10m")
	node.AwaitGone("old")
	assert.Empty(t, node.Told("young"))
}
