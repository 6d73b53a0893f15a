package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestWithdrawnAzureRebootRestoresTheNode(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"), rig.App{Name: "web"})
	node.Start(rig.Launch{Source: "azure", Flags: []string{"--azure-approve"}})

	node.Cloud.Set(cloud.AzureEvents, cloud.AzureDocument(cloud.AzureEvent("e1", "Reboot", time.Now().Add(15*time.Minute), cloud.Machine)))
	node.AwaitGone("web")
	node.Cloud.Set(cloud.AzureEvents, cloud.AzureDocument())

	assert.Equal(t, record.Cancelled, node.AwaitPhase(state.Idle).LastResult.Ending)
	assert.Empty(t, node.NodeChanges())
	assert.Empty(t, node.Told("frozen"))
	assert.Empty(t, node.Cloud.Approvals())
}

func TestAzureApprovalWaitsForPodsAndVolumes(t *testing.T) {
	s, node := scene(t)
	s.Deploy(
		rig.App{Name: "db", Kind: rig.StatefulSet, StopsIn: second, Edit: withDisk(t, s, "db")},
		rig.App{Name: "daemon", Kind: rig.DaemonSet, Edit: withDisk(t, s, "daemon")},
	)
	inUse := func(names ...string) {
		for i, name := range names {
			names[i] = "kubernetes.io/csi/disk.example.com^" + s.Name + name
		}
		node.Patch(fmt.Sprintf(`{"status":{"volumesInUse":%s}}`, rig.JSON(t, names)), "status")
	}
	inUse("db", "daemon")
	node.Start(rig.Launch{Source: "azure", Flags: []string{"--azure-approve"}})

	soon := time.Now().Add(10 * time.Minute)
	node.Cloud.Set(cloud.AzureEvents, cloud.AzureDocument(
		cloud.AzureEvent("shared", "Reboot", soon, cloud.Machine, "other"), cloud.AzureEvent("alone", "Redeploy", soon, cloud.Machine)))
	node.AwaitGone("db")
	polls := node.Cloud.Requests(cloud.AzureEvents)
	rig.Await(t, "a few more polls", func() bool { return node.Cloud.Requests(cloud.AzureEvents) > polls+4 })
	assert.Equal(t, state.Draining, node.State().Phase)
	assert.Empty(t, node.Cloud.Approvals())

	inUse("daemon")
	node.AwaitEvent("MachineHandedBack")
	assert.Equal(t, []string{`{"StartRequests":[{"EventId":"alone"}]}`}, node.Cloud.Approvals())
}

func TestFarMaintenanceIsAnEventAndFollowsAReschedule(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web"})
	node.Patch(`{"spec":{"providerID":"aws:///eu-west-1a/` + cloud.Instance + `"}}`)
	schedule := func(in time.Duration) {
		node.Cloud.Set(cloud.AWSMaintenance, fmt.Sprintf(`[{"EventId":"e","Code":"instance-stop","State":"active","NotBefore":%q}]`,
			time.Now().Add(in).UTC().Format("2 Jan 2006 15:04:05 GMT")))
	}
	schedule(14 * 24 * time.Hour)
	node.Start(rig.Launch{Source: "auto"})
	assert.Contains(t, node.AwaitEvent("NoticeHeard")[0].Message, "in 14d; will drain at")
	node.AwaitPhase(state.Noticed)
	assert.Equal(t, []string{"planned"}, node.NodeChanges())

	due := time.Now().Add(6 * second)
	schedule(30*time.Minute + 7*second)
	assert.True(t, node.AwaitGone("web")[0].Told.After(due), "drained before --lead")
	schedule(24 * time.Hour)
	node.AwaitEvent("NodeRestored")
}

func TestRebalanceHint(t *testing.T) {
	s, node := scene(t)
	other := s.AddNode("b")
	s.Deploy(rig.App{Name: "web", Kind: rig.Loose})
	for _, n := range []*rig.Node{node, other} {
		n.Cloud.Rebalance()
	}
	other.Run()
	assert.Contains(t, other.AwaitEvent("NoticeHeard")[0].Message, "only reported")
	assert.Empty(t, other.NodeChanges())

	node.Run("--on=rebalance=cordon", "--rebalance-ttl=10s")
	node.AwaitEvent("NodeCordoned")
	node.AwaitEvent("NodeRestored")
	polls := node.Cloud.Requests(cloud.AWSRebalance)
	rig.Await(t, "more polls", func() bool { return node.Cloud.Requests(cloud.AWSRebalance) > polls+1 })
	assert.Empty(t, node.NodeChanges())
	assert.Empty(t, node.Told())
	assert.Len(t, node.AwaitEvent("NoticeHeard"), 1)
}

// autoScaling is a loopback Auto Scaling API that records its calls.
type autoScaling struct {
	mu    sync.Mutex
	calls []url.Values
	// begun means that the hook holds the instance.
	begun atomic.Bool
}

func (a *autoScaling) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	action := r.FormValue("Action")
	a.calls = append(a.calls, r.Form)
	if strings.Contains(action, "LifecycleAction") && !a.begun.Load() {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `<ErrorResponse><Error><Code>ValidationError</Code><Message>No active Lifecycle Action found</Message></Error></ErrorResponse>`)
		return
	}
	fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><AutoScalingInstances><member><AutoScalingGroupName>pool</AutoScalingGroupName>`+
		`</member></AutoScalingInstances><LifecycleHooks><member><LifecycleHookName>drain</LifecycleHookName>`+
		`<HeartbeatTimeout>3600</HeartbeatTimeout></member></LifecycleHooks></%[1]sResult></%[1]sResponse>`, action)
}

func (a *autoScaling) find(action string) url.Values {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.calls, func(call url.Values) bool { return call.Get("Action") == action }); i >= 0 {
		return a.calls[i]
	}
	return nil
}

func (a *autoScaling) await(t *testing.T, action string) url.Values {
	rig.Await(t, action, func() bool { return a.find(action) != nil })
	return a.find(action)
}

func startWithAutoScaling(t *testing.T, node *rig.Node, flag string) *autoScaling {
	api := &autoScaling{}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	node.Start(rig.Launch{Flags: []string{flag}, Env: []string{"AWS_ENDPOINT_URL=" + server.URL}})
	return api
}

func TestLifecycleHookIsKeptAliveAndThenCompleted(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	api := startWithAutoScaling(t, node, "--aws-lifecycle-hook=drain")
	node.Cloud.Set(cloud.AWSLifecycle, "Terminated")

	api.await(t, "RecordLifecycleActionHeartbeat")
	awaitRefusals(t, node)
	assert.Nil(t, api.find("CompleteLifecycleAction"))
	s.Kubectl(t, "delete", "pdb", "-n", s.Name, "--all")
	call := api.await(t, "CompleteLifecycleAction")
	assert.Equal(t, []string{"pool", "drain", cloud.Instance, "CONTINUE"},
		[]string{call.Get("AutoScalingGroupName"), call.Get("LifecycleHookName"), call.Get("InstanceId"), call.Get("LifecycleActionResult")})
	requireClean(t, node.Lives(), 1)

	api.begun.Store(true)
	node.AwaitEvent("MachineHandedBack")
	assert.Empty(t, rig.Filter(s.Events(t, "default", node.Name), func(e corev1.Event) bool { return e.Reason == "Problem" }))
}

func TestTerminationWaitsForAnEmptyNode(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web"}, rig.App{Name: "bare", Kind: rig.Bare})
	api := startWithAutoScaling(t, node, "--aws-terminate")
	node.Request("now")

	assert.Equal(t, 1, node.AwaitPhase(state.Drained).LastResult.Left.Count)
	assert.Contains(t, node.AwaitEvent("Problem")[0].Message, "not terminating")
	require.Nil(t, api.find("TerminateInstanceInAutoScalingGroup"))
	assert.Empty(t, node.Told("bare"))

	s.Kubectl(t, "delete", "pod", "-n", s.Name, "bare-0")
	assert.Equal(t, "false", api.await(t, "TerminateInstanceInAutoScalingGroup").Get("ShouldDecrementDesiredCapacity"))
}
