package main

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	agent         *rig.Agent
}

// cpu returns the agent's CPU time so far, or zero for a baseline.
func (r runner) cpu(t rig.T) time.Duration {
	if r.agent == nil {
		return 0
	}
	return cpuTime(t, r.agent)
}

// contender prepares a runner for a scene's first node.
type contender func(*rig.Scene) runner

func notify(source string, server *cloud.Server) {
	switch source {
	case "gcp":
		server.Set(cloud.GCPPreempted, "TRUE")
	case "azure":
		server.Set(cloud.AzureEvents, cloud.AzureDocument(cloud.AzureEvent("e", "Preempt", time.Now().Add(2*time.Minute), cloud.Machine)))
	default:
		server.Spot(2 * time.Minute)
	}
}

func lastcall(source string) contender {
	return func(s *rig.Scene) runner {
		return runner{
			actor: s.Node.Name, agent: s.Node.Start(rig.Launch{Source: source, Flags: []string{"--gcp-preemption-window=2m"}}),
			start:  func() { notify(source, s.Node.Cloud) },
			finish: func() { s.Node.AwaitPhase(state.Drained); s.Node.AwaitEvent("DrainComplete") },
		}
	}
}

func kubectl(s *rig.Scene) runner {
	cmd := rig.KubectlCommand(s.T, s.Person(), "drain", s.Node.Name, "--ignore-daemonsets")
	var process *rig.Process
	return runner{
		actor:  s.Name,
		start:  func() { process = rig.Start(s.T, cmd) },
		finish: func() { process.Stop(syscall.SIGKILL) }, // It would go on polling each pod, at five a second.
	}
}

// limit knows the pods already and evicts them all at once, on a warm
// connection and with the agent's own token. The node is cordoned beforehand.
// Refused pods then take turns at asking every 20 ms.
func limit(s *rig.Scene) runner {
	client := rig.Client(s.T, s.Kubeconfig(s.T, s.URL, s.Node.Credential()))
	s.Node.Patch(`{"spec":{"unschedulable":true}}`)
	ctx := context.Background()
	pods := rig.Must(client.CoreV1().Pods(s.Name).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Node.Name}))(s.T).Items
	evict := func(pod corev1.Pod) error {
		return client.CoreV1().Pods(s.Name).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
	}
	var calls sync.WaitGroup
	var turn sync.Mutex
	return runner{actor: s.Node.Name, finish: calls.Wait, start: func() {
		for _, pod := range pods {
			calls.Go(func() {
				if evict(pod) != nil {
					turn.Lock()
					defer turn.Unlock()
					for try := 0; try < 3000 && evict(pod) != nil; try++ {
						time.Sleep(20 * time.Millisecond)
					}
				}
			})
		}
	}}
}

// sample is one drain, as the audit log has it. Times are in seconds.
type sample struct {
	// first and last run from the notice to an eviction's acceptance.
	first, last float64
	// These split last at the drainer's first request and at its first eviction.
	hearing, preparing, evicting float64
	requests                     float64
	// The agent's peak memory, and its CPU time until every pod was told.
	peakMiB, cpu float64
}

// series is one contender's runs: the medians, and the range of last.
type series struct {
	sample
	fastest, slowest float64
}

func (s *sample) fields() []*float64 {
	return []*float64{&s.first, &s.last, &s.hearing, &s.preparing, &s.evicting, &s.requests, &s.peakMiB, &s.cpu}
}

// race drains like nodes with each contender in turn.
func (b *bench) race(runs int, app rig.App, contenders ...contender) []series {
	samples := make([][]sample, len(contenders))
	for range runs {
		for i, prepare := range contenders {
			b.isolated(func(t rig.T) { samples[i] = append(samples[i], drainOnce(b.cluster.NewScene(t), app, prepare)) })
		}
	}
	results := make([]series, len(contenders))
	for i, all := range samples {
		for field, target := range results[i].fields() {
			*target = median(all, func(s sample) float64 { return *s.fields()[field] })
		}
		slices.SortFunc(all, func(a, b sample) int { return cmp.Compare(a.last, b.last) })
		results[i].fastest, results[i].slowest = all[0].last, all[len(all)-1].last
	}
	return results
}

func drainOnce(s *rig.Scene, app rig.App, prepare contender) sample {
	s.Deploy(app)
	s.AddNode("spare")
	r := prepare(s)
	// Let the cluster settle, and land at a random phase of any poll.
	time.Sleep(500*time.Millisecond + rand.N(time.Second))

	idleCPU := r.cpu(s.T)
	noticed := time.Now()
	r.start()
	rig.Await(s.T, "every pod to be told", func() bool { return len(s.Node.Told()) == max(app.Replicas, 1) })
	cpu := r.cpu(s.T) - idleCPU
	for _, life := range s.Node.Told() {
		require.True(s.T, life.Evicted(), "%s was deleted past its budget", life.Name)
	}
	// Pods stop only now, so that the simulated kubelet takes no CPU from the drain.
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	require.NoError(s.T, s.CoreV1().Pods(s.Name).DeleteCollection(context.Background(), atOnce, metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Node.Name}))
	r.finish()

	requests := s.Requests(s.T, r.actor, noticed)
	var told []float64
	heard, evicting := math.Inf(1), math.Inf(1)
	for _, request := range requests {
		sent := request.Received.Sub(noticed).Seconds()
		if heard = min(heard, sent); request.Eviction() {
			evicting = min(evicting, sent)
		}
		if request.Eviction() && request.ResponseStatus.Code == http.StatusCreated {
			told = append(told, request.Answered.Sub(noticed).Seconds())
		}
	}
	result := sample{first: slices.Min(told), last: slices.Max(told), requests: float64(len(requests)), cpu: cpu.Seconds()}
	result.hearing, result.preparing, result.evicting = heard, evicting-heard, result.last-evicting
	if r.agent != nil {
		result.peakMiB = memoryMiB(s.T, r.agent, "VmHWM")
	}
	return result
}
