package drain

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// echoDelay is how long the watch may lag behind a write of our own.
const echoDelay = 5 * time.Second

// ErrNotListed is a view's error until the API server first answers.
var ErrNotListed = errors.New("no answer from the API server yet")

// ErrNodeGone is a view's error while its Node is deleted.
var ErrNodeGone = errors.New("does not exist")

// Observer hears of every change to a pod.
type Observer interface {
	Observe(model.Pod)
	// Remove has the pod as it was last seen. It may come again, with a later version.
	Remove(model.Pod)
}

// View is the latest known state of one node and its pods. It changes only on
// the loop's goroutine.
type View struct {
	Node model.Node
	Pods map[model.UID]model.Pod
	// HasNode and HasPods are set once each has been read.
	HasNode, HasPods bool
	NodeErr, PodErr  error
	// NodeAsOf and PodsAsOf are when the latest refresh that has been answered was asked for.
	NodeAsOf, PodsAsOf time.Time
	// Heard is when the pods were last listed or changed.
	Heard time.Time

	loop      *loop.Loop
	observer  Observer
	nodeWatch model.Watch[model.Node]
	podWatch  model.Watch[model.Pod]
	nodeAsked refreshes
	podsAsked refreshes
	// podsRefreshed is the latest refresh of the pods that has been answered.
	podsRefreshed model.RefreshID
	wrote         time.Time
}

// refreshes holds when each was asked for, until it is answered.
type refreshes map[model.RefreshID]time.Time

// answer returns when a refresh was asked for, or else the time given.
func (r refreshes) answer(id model.RefreshID, otherwise time.Time) time.Time {
	asked := cmp.Or(r[id], otherwise)
	maps.DeleteFunc(r, func(earlier model.RefreshID, _ time.Time) bool { return earlier <= id })
	return asked
}

// NewView watches a node and its pods for as long as the loop runs.
func NewView(l *loop.Loop, cluster Cluster, node string, observer Observer) *View {
	v := &View{
		Node: model.Node{Name: node}, Pods: map[model.UID]model.Pod{}, NodeErr: ErrNotListed, PodErr: ErrNotListed,
		loop: l, observer: observer, nodeAsked: refreshes{}, podsAsked: refreshes{},
		nodeWatch: cluster.WatchNode(l.Context(), node), podWatch: cluster.WatchPods(l.Context(), node),
	}
	loop.Receive(l, v.nodeWatch.Changes(), v.applyNode)
	loop.Receive(l, v.podWatch.Changes(), v.applyPods)
	return v
}

// Err says why the view cannot be trusted, if it cannot.
func (v *View) Err() error { return cmp.Or(v.NodeErr, v.PodErr) }

// SortedPods returns the pods by namespace and name.
func (v *View) SortedPods() []model.Pod {
	return slices.SortedFunc(maps.Values(v.Pods), model.ByName)
}

// RefreshNode reads the Node again, in case its watch has gone stale.
func (v *View) RefreshNode() { v.nodeAsked[v.nodeWatch.Refresh()] = v.loop.Now() }

// RefreshPods is RefreshNode for the pods.
func (v *View) RefreshPods() model.RefreshID {
	id := v.podWatch.Refresh()
	if v.PodErr != nil {
		clear(v.podsAsked) // They would pile up in an outage.
	}
	v.podsAsked[id] = v.loop.Now()
	return id
}

// Written takes in the node as a write of ours returned it.
func (v *View) Written(node model.Node) {
	if !v.newerThan(node) {
		v.Node = node
		v.wrote = v.loop.Now()
	}
}

func (v *View) newerThan(node model.Node) bool {
	order, err := resourceversion.CompareResourceVersion(v.Node.Version, node.Version)
	return err == nil && order > 0
}

func (v *View) applyNode(change model.Change[model.Node]) {
	switch {
	case change.Type == model.Broken:
		v.NodeErr = change.Err
		clear(v.nodeAsked) // Whoever still needs an answer asks again.
	case change.Type == model.Deleted, len(change.Objects) == 0:
		v.NodeErr = fmt.Errorf("node %q %w", v.Node.Name, ErrNodeGone)
		clear(v.nodeAsked)
	default:
		v.NodeErr = nil
		// A watch that is still catching up must not hide what we just wrote.
		node := change.Objects[0]
		if !v.newerThan(node) || v.loop.Now().Sub(v.wrote) > echoDelay {
			v.Node = node
			v.HasNode = true
		}
		v.NodeAsOf = v.nodeAsked.answer(change.Refresh, v.NodeAsOf)
	}
}

func (v *View) applyPods(change model.Change[model.Pod]) {
	v.PodErr = change.Err
	if change.Type == model.Broken {
		return
	}
	v.Heard = v.loop.Now()
	if change.Type == model.Listed {
		v.HasPods = true
		v.podsRefreshed = change.Refresh
		v.PodsAsOf = v.podsAsked.answer(change.Refresh, v.PodsAsOf)
		listed := make(map[model.UID]bool, len(change.Objects))
		for _, pod := range change.Objects {
			listed[pod.UID] = true
		}
		for uid, pod := range v.Pods {
			if !listed[uid] {
				v.remove(pod)
			}
		}
	}
	for _, pod := range change.Objects {
		if change.Type == model.Deleted {
			v.remove(pod)
			continue
		}
		v.Pods[pod.UID] = pod
		v.observer.Observe(pod)
	}
}

func (v *View) remove(pod model.Pod) {
	delete(v.Pods, pod.UID)
	v.observer.Remove(pod)
}
