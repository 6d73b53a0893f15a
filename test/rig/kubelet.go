package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Pod annotations that script a simulated application.
const (
	startsIn = "rig/starts-in"
	stopsIn  = "rig/stops-in"
)

// Never is the time that an application takes if it does not start or stop.
const Never = 1000 * time.Hour

// What the real kubelet does.
const (
	// statusTick is how often it corrects the status of its pods.
	statusTick = 10 * time.Second
	// sigtermTime is the least that a container gets after its preStop hook.
	sigtermTime = 2 * time.Second
	// killTime is how far past its grace a pod that has to be killed lasts.
	killTime   = 2 * time.Second
	exitKilled = 137
)

// becomes is a condition that turns True now.
func becomes(condition corev1.PodConditionType) string {
	return fmt.Sprintf(`{"type":%q,"status":"True","reason":null,"message":null,"lastTransitionTime":%q}`, condition, time.Now().UTC().Format(time.RFC3339))
}

// Life is what a kubelet saw of one pod.
type Life struct {
	Namespace, Name, App, Node string
	// OwnGrace is the pod's, and Grace is the first that it was given.
	OwnGrace, Grace time.Duration
	// Told is when its deletion timestamp appeared, and Stopped when it ended.
	Told, Stopped time.Time
	// Clean means that the application finished before it was killed.
	Clean bool
	// Disruption is the reason of its DisruptionTarget condition when it was told.
	Disruption string
	Ready      bool
	// Started is when it was first Ready, and Released when it left its ReplicaSet.
	Started, Released time.Time
	// Withdrawals holds each time that the running pod was marked unready.
	Withdrawals []time.Time
	// Gone means that the object has been removed.
	Gone bool
}

// Evicted reports whether the pod was told through the eviction API.
func (l Life) Evicted() bool { return l.Disruption == "EvictionByEvictionAPI" }

// kubelets plays the kubelet of every simulated node, and records the pods of
// real ones too.
type kubelets struct {
	ctx    context.Context
	client *kubernetes.Clientset

	mu    sync.Mutex
	alive map[string]bool
	// died holds when each dead machine went.
	died  map[string]time.Time
	lives map[types.UID]*Life
	// ticks counts the times that withdrawn pods were made Ready again.
	ticks int
	// withdrawn holds the running pods that somebody has marked unready.
	withdrawn map[types.UID]*corev1.Pod
	// byNamespace keeps lookups quick in a cluster of thousands of pods.
	byNamespace map[string][]*Life
}

func startKubelets(t T, client *kubernetes.Clientset) *kubelets {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	k := &kubelets{
		ctx: ctx, client: client, alive: map[string]bool{}, died: map[string]time.Time{},
		lives: map[types.UID]*Life{}, withdrawn: map[types.UID]*corev1.Pod{}, byNamespace: map[string][]*Life{},
	}
	handle := func(gone bool) func(any) {
		return func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok { // The watch fell behind, and a list showed it.
				object = missed.Obj
			}
			if pod, ok := object.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
				k.observe(pod, gone)
			}
		}
	}
	informer := coreinformers.NewPodInformer(client, "", 0, nil)
	Must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle(false), UpdateFunc: func(_, pod any) { handle(false)(pod) }, DeleteFunc: handle(true),
	}))(t)
	go informer.RunWithContext(ctx)
	go k.tick()
	return k
}

func (k *kubelets) tick() {
	for backoff.Sleep(k.ctx, statusTick) {
		k.mu.Lock()
		k.ticks++
		for _, pod := range k.withdrawn {
			if k.alive[pod.Spec.NodeName] {
				go k.setStatus(pod, `{"conditions":[`+becomes(corev1.PodReady)+`]}`)
			}
		}
		k.mu.Unlock()
	}
}

// AwaitStatusTick returns just after the kubelets have set the pods' conditions back.
func (s *Scene) AwaitStatusTick() {
	ticks := func() int {
		s.kubelets.mu.Lock()
		defer s.kubelets.mu.Unlock()
		return s.kubelets.ticks
	}
	before := ticks()
	Await(s.T, "the kubelets' tick", func() bool { return ticks() > before })
}

func (k *kubelets) observe(pod *corev1.Pod, gone bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	scripted := func(key string) time.Duration {
		d, _ := time.ParseDuration(pod.Annotations[key]) // No script means no delay.
		return d
	}
	life := k.lives[pod.UID]
	if life == nil {
		life = &Life{Namespace: pod.Namespace, Name: pod.Name, App: pod.Labels["app"], Node: pod.Spec.NodeName}
		life.OwnGrace = time.Duration(*pod.Spec.TerminationGracePeriodSeconds) * time.Second
		k.lives[pod.UID], k.byNamespace[pod.Namespace] = life, append(k.byNamespace[pod.Namespace], life)
		bound := time.Now()
		k.after(scripted(startsIn), life, func() { k.start(pod, life, bound, len(k.lives)) })
	}
	wasReady := life.Ready
	life.Gone, life.Ready = gone, false
	for _, c := range pod.Status.Conditions {
		life.Ready = life.Ready || (c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue)
		if c.Type == corev1.DisruptionTarget && life.Told.IsZero() {
			life.Disruption = c.Reason
		}
	}
	if life.Ready {
		life.Started = cmp.Or(life.Started, time.Now())
	}
	if pod.Annotations[model.ReleaseAnnotation] != "" {
		life.Released = cmp.Or(life.Released, time.Now())
	}
	switch running := pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning; {
	case !running || life.Ready || gone:
		delete(k.withdrawn, pod.UID)
	case wasReady:
		k.withdrawn[pod.UID], life.Withdrawals = pod, append(life.Withdrawals, time.Now())
	}
	if pod.DeletionTimestamp == nil || !life.Told.IsZero() {
		return
	}
	// Like the real one, this kubelet honours only the first grace.
	life.Told, life.Grace = time.Now(), time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second
	var hook time.Duration
	if l := pod.Spec.Containers[0].Lifecycle; l != nil && l.PreStop != nil && l.PreStop.Sleep != nil {
		hook = min(time.Duration(l.PreStop.Sleep.Seconds)*time.Second, life.Grace)
	}
	lasts, clean := hook+scripted(stopsIn), true
	if lasts > max(life.Grace, hook+sigtermTime) {
		lasts, clean = life.Grace+killTime, false
	}
	k.after(lasts, life, func() {
		life.Stopped, life.Clean = time.Now(), clean
		go k.stop(pod, clean)
	})
}

// after runs f under the lock, unless the pod's machine is dead by then.
func (k *kubelets) after(delay time.Duration, life *Life, f func()) {
	time.AfterFunc(delay, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.alive[life.Node] {
			f()
		}
	})
}

func (k *kubelets) start(pod *corev1.Pod, life *Life, bound time.Time, serial int) {
	if life.Told.IsZero() {
		ip := fmt.Sprintf("10.%d.%d.%d", 100+serial>>16, serial>>8&255, serial&255)
		go k.setStatus(pod, fmt.Sprintf(`{"phase":"Running","podIP":%q,"podIPs":[{"ip":%[1]q}],"startTime":%q,"conditions":[%s,%s]}`,
			ip, bound.UTC().Format(time.RFC3339), becomes(corev1.PodReady), becomes(corev1.ContainersReady)))
	}
}

func (k *kubelets) stop(pod *corev1.Pod, clean bool) {
	phase, ended := corev1.PodSucceeded, corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}
	if !clean {
		phase, ended.Reason, ended.ExitCode = corev1.PodFailed, "Error", exitKilled
	}
	var containers []corev1.ContainerStatus
	for _, c := range pod.Spec.Containers {
		containers = append(containers, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: corev1.ContainerState{Terminated: &ended}})
	}
	status, _ := json.Marshal(corev1.PodStatus{Phase: phase, ContainerStatuses: containers, Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionFalse}, {Type: corev1.ContainersReady, Status: corev1.ConditionFalse},
	}})
	k.setStatus(pod, string(status))
	k.remove(pod)
}

// remove deletes a stopped pod's object. Like the real kubelet, it tries until that has gone.
func (k *kubelets) remove(pod *corev1.Pod) {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	for {
		err := k.client.CoreV1().Pods(pod.Namespace).Delete(k.ctx, pod.Name, options)
		gone := err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
		if gone || !backoff.Sleep(k.ctx, time.Second) {
			return
		}
	}
}

func (k *kubelets) setStatus(pod *corev1.Pod, status string) {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, pod.UID, status)
	_, _ = k.client.CoreV1().Pods(pod.Namespace).Patch(k.ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
}

// SetStatus has the kubelet report a pod as the test says. One that is to stay
// unready after it has been Ready has to be Pending, or the next tick undoes it.
func (s *Scene) SetStatus(pod corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus) {
	since := time.Now().UTC().Format(time.RFC3339)
	s.kubelets.setStatus(&pod, fmt.Sprintf(`{"phase":%q,"startTime":%q,"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%[2]q},{"type":"ContainersReady","status":%[3]q}]}`,
		phase, since, ready))
}

func (k *kubelets) setAlive(node string, alive bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.alive[node] = alive; alive {
		delete(k.died, node)
	} else {
		k.died[node] = time.Now()
	}
}

// deaths returns when each dead machine went.
func (k *kubelets) deaths() map[string]time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.died)
}

// Lives returns every pod that a namespace has had on any node, by name.
func (c *Cluster) Lives(namespace string) []Life {
	c.kubelets.mu.Lock()
	defer c.kubelets.mu.Unlock()
	var lives []Life
	for _, life := range c.kubelets.byNamespace[namespace] {
		lives = append(lives, *life)
	}
	slices.SortStableFunc(lives, func(a, b Life) int { return strings.Compare(a.Name, b.Name) })
	return lives
}
