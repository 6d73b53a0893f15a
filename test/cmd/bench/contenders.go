package main

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// runner is a drainer that is ready to go.
type runner struct {
	// actor is its name in the audit log.
	actor string
	// start gives the notice, and finish waits for the drainer to be done.
	start, finish func()
	// agent and heard, which is when it was served the notice, are for lastcall alone.
	agent *rig.Agent
	heard func() time.Time
}

// contender prepares a runner for a scene's first node.
type contender func(*rig.Scene, goal) runner

// notify gives a notice of two minutes, and returns the key that shows it.
func notify(source string, server *cloud.Server) cloud.Key {
	switch source {
	case "gcp":
		server.Set(cloud.GCPPreempted, "TRUE")
		return cloud.GCPPreempted
	case "azure":
		server.Set(cloud.AzureEvents, cloud.AzureDocument(cloud.AzureEvent("e", "Preempt", time.Now().Add(2*time.Minute), cloud.Machine)))
		return cloud.AzureEvents
	default:
		server.Spot(2 * time.Minute)
		return cloud.AWSSpot
	}
}

func lastcall(source string, flags ...string) contender {
	return func(s *rig.Scene, _ goal) runner {
		var key cloud.Key
		return runner{
			actor: s.Node.Name, agent: s.Node.Start(rig.Launch{Source: source, Flags: append([]string{"--gcp-preemption-window=2m"}, flags...)}),
			start:  func() { key = notify(source, s.Node.Cloud) },
			heard:  func() time.Time { return s.Node.Cloud.Served(key) },
			finish: func() { s.Node.AwaitPhase(state.Drained); s.Node.AwaitEvent("DrainComplete") },
		}
	}
}

func kubectl(s *rig.Scene, _ goal) runner {
	cmd := rig.KubectlCommand(s.T, s.Person(), "drain", s.Node.Name, "--ignore-daemonsets")
	var process *rig.Process
	return runner{
		actor:  s.Name,
		start:  func() { process = rig.Start(s.T, cmd) },
		finish: func() { process.Stop(syscall.SIGKILL) }, // It would go on polling each pod, at five a second.
	}
}

// limit knows the pods already and makes the call for every one at once, on a
// warm connection and with the agent's own token. The node is cordoned
// beforehand. Refused pods then take turns at asking every 20 ms.
func limit(s *rig.Scene, g goal) runner {
	ctx, pods := context.Background(), rig.Client(s.T, s.Kubeconfig(s.T, s.URL, s.Node.Credential())).CoreV1().Pods(s.Name)
	s.Node.Patch(`{"spec":{"unschedulable":true}}`)
	known := rig.Must(pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Node.Name}))(s.T).Items
	call := func(pod corev1.Pod) error {
		if g == evicted {
			return pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
		}
		owner := metav1.GetControllerOf(&pod)
		mark := model.Release{Version: model.ReleaseVersion, Deployment: pod.Labels["app"], ReplicaSet: owner.Name, ReplicaSetUID: model.UID(owner.UID), Hash: pod.Labels[model.HashLabel]}
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:%q},"ownerReferences":[{"uid":%q,"controller":false}]}}`,
			model.HashLabel, model.ReleaseAnnotation, rig.JSON(s.T, mark), owner.UID)
		_, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		return err
	}
	var calls sync.WaitGroup
	var turn sync.Mutex
	return runner{actor: s.Node.Name, finish: calls.Wait, start: func() {
		for _, pod := range known {
			calls.Go(func() {
				if call(pod) != nil {
					turn.Lock()
					defer turn.Unlock()
					for try := 0; try < 3000 && call(pod) != nil; try++ {
						time.Sleep(20 * time.Millisecond)
					}
				}
			})
		}
	}}
}
