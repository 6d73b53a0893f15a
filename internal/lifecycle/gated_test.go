package lifecycle

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

func (w *world) somebodyCordons(cordoned bool) {
	w.dispatch("somebody sets unschedulable="+strconv.FormatBool(cordoned), func() {
		edited := w.node.Clone()
		edited.Cordoned = cordoned
		w.putNode(edited)
	})
}

// drainerAsks is the gate marking shop/web, which has run for an hour.
func (w *world) drainerAsks() {
	w.dispatch("the gate holds an eviction of shop/web", func() {
		if w.marked == nil {
			w.marked = []model.Pod{{Ref: model.Ref{Namespace: "shop", Name: "web"}, UID: "web", Started: t0.Add(-time.Hour)}}
			w.marked[0].Annotations.Request = &model.EvictionRequest{By: "drainer", First: w.now, Until: w.now.Add(5 * time.Minute)}
		}
		w.editMarked(func(pod *model.Pod) {
			pod.Annotations.Request = new(*pod.Annotations.Request)
			pod.Annotations.Request.Last = w.now
		})
	})
}

func (w *world) editMarked(edit func(*model.Pod)) {
	w.marked = slices.Clone(w.marked)
	w.marked[0].Version += "+"
	edit(&w.marked[0])
	if w.altered != nil {
		w.altered = w.marked
	}
}

func (w *world) releaseMarked() {
	w.dispatch("the drain releases shop/web", func() {
		w.altered = w.marked
		w.editMarked(func(pod *model.Pod) {
			pod.Release = &model.Release{Displaced: map[string]*string{model.KarpenterAnnotation: nil}}
		})
	})
}

func (w *world) prepared() {
	w.dispatch("shop/web is prepared", func() { w.isPrepared = true })
}

func (w *world) drainerEvicts() {
	w.dispatch("the drainer evicts shop/web, which stops", func() {
		w.marked = nil
		w.altered = nil
		w.pods = 0
	})
}

func TestGatedDrains(t *testing.T) {
	begin := func(w *world) {
		w.start()
		w.somebodyCordons(true)
		w.drainerAsks()
		w.releaseMarked()
	}
	transcript(t, "gated", story{"Each request is answered until the pod is prepared, and the node is left as it is", func(w *world) {
		begin(w)
		w.drainerAsks()
		w.prepared()
		w.drainerAsks()
		w.drainerEvicts()
		w.somebodyCordons(false)
	}}, story{"Karpenter is told to leave a released pod alone until a little after each request", func(w *world) {
		w.node.Taints = []model.Taint{{Key: model.KarpenterTaint}}
		w.start()
		w.drainerAsks()
		w.releaseMarked()
		w.wait(9 * sec)
		w.drainerAsks()
	}}, story{"The result waits for the drainer's next wave", func(w *world) {
		begin(w)
		w.unrequested = true
		w.drainerEvicts()
		w.pods = 1
		w.drainerAsks()
		w.drainerEvicts()
		w.wait(10 * sec)
	}}, story{"A drainer that gives up has its pods given back, and one that then comes back is waited for longer", func(w *world) {
		begin(w)
		w.wait(time.Minute)
		w.drainerAsks()
		w.wait(3 * time.Minute)
	}}, story{"The node stops going", func(w *world) {
		begin(w)
		w.somebodyCordons(false)
	}}, story{"A mark is not removed on the word of the Node's watch", func(w *world) {
		w.start()
		w.drainerAsks()
	}}, story{"A hard notice takes over, and hands back when it is withdrawn", func(w *world) {
		begin(w)
		w.cloud(notice.Spot, time.Minute)
		w.drainerAsks()
		w.withdraw()
	}}, story{"A soft drain that waits for its turn is not in the way", func(w *world) {
		w.turnsTaken()
		w.request("now")
		begin(w)
		w.drainerEvicts()
	}}, story{"A restart gives nothing back, and goes on with the same drain", func(w *world) {
		begin(w)
		w.kill()
		w.start()
		w.drainerEvicts()
	}}, story{"SIGTERM may be an uninstall", func(w *world) {
		begin(w)
		w.sigterm()
	}}, story{"A mark that is old at the start moves nothing", func(w *world) {
		w.somebodyCordons(true)
		w.drainerAsks()
		w.wait(time.Minute)
		w.start()
	}})
}
