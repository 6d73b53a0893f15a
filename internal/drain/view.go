package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// echoDelay is how long the watch may lag behind a write of our own.
const echoDelay = 5 * time.Second

var errNotListed = errors.New("no answer from the API server yet")

// view is the latest known state of one node and its pods.
type view struct {
	nodeFeed model.Watch[model.Node]
	podFeed  model.Watch[model.Pod]

	node model.Node
	pods map[model.UID]model.Pod
	// hasNode and hasPods are set once each has been read.
	hasNode, hasPods bool
	nodeErr, podErr  error
	// heard is when the pods were last listed or changed.
	heard time.Time
	// refreshed is the latest refresh of the pods that has been answered.
	refreshed model.RefreshID
	wrote     time.Time

	// onPod and onGone, if set, hear of every change to a pod.
	onPod  func(model.Pod)
	onGone func(model.UID)
}

func newView(ctx context.Context, cluster Cluster, name string) *view {
	return &view{
		nodeFeed: cluster.WatchNode(ctx, name),
		podFeed:  cluster.WatchPods(ctx, name),
		node:     model.Node{Name: name},
		pods:     map[model.UID]model.Pod{},
		nodeErr:  errNotListed,
		podErr:   errNotListed,
	}
}

// err says why the view cannot be trusted, if it cannot.
func (v *view) err() error { return cmp.Or(v.nodeErr, v.podErr) }

// refresh lists both again, in case a watch has gone stale.
func (v *view) refresh() {
	v.nodeFeed.Refresh()
	v.podFeed.Refresh()
}

func (v *view) applyNode(now time.Time, change model.Change[model.Node]) {
	switch {
	case change.Type == model.Broken:
		v.nodeErr = change.Err
	case change.Type == model.Deleted, len(change.Objects) == 0:
		v.nodeErr = fmt.Errorf("node %q does not exist", v.node.Name)
	default:
		v.nodeErr = nil
		// A watch that is still catching up must not hide what we just wrote.
		if node := change.Objects[0]; !v.newerThan(node) || now.Sub(v.wrote) > echoDelay {
			v.node, v.hasNode = node, true
		}
	}
}

// written takes in the node as a write of ours returned it.
func (v *view) written(now time.Time, node model.Node) {
	if !v.newerThan(node) {
		v.node, v.wrote = node, now
	}
}

func (v *view) newerThan(node model.Node) bool {
	order, err := resourceversion.CompareResourceVersion(v.node.Version, node.Version)
	return err == nil && order > 0
}

func (v *view) applyPods(now time.Time, change model.Change[model.Pod]) {
	if v.podErr = change.Err; change.Type == model.Broken {
		return
	}
	v.heard = now
	if change.Type == model.Listed {
		v.hasPods, v.refreshed = true, change.Refresh
		listed := make(map[model.UID]bool, len(change.Objects))
		for _, pod := range change.Objects {
			listed[pod.UID] = true
		}
		for uid := range v.pods {
			if !listed[uid] {
				v.remove(uid)
			}
		}
	}
	for _, pod := range change.Objects {
		if change.Type == model.Deleted {
			v.remove(pod.UID)
			continue
		}
		v.pods[pod.UID] = pod
		if v.onPod != nil {
			v.onPod(pod)
		}
	}
}

func (v *view) remove(uid model.UID) {
	delete(v.pods, uid)
	if v.onGone != nil {
		v.onGone(uid)
	}
}

// sortedPods returns the pods by namespace and name.
func (v *view) sortedPods() []model.Pod {
	return slices.SortedFunc(maps.Values(v.pods), model.ByName)
}
