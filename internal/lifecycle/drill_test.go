package lifecycle

import (
	"testing"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// drill asks for one, whose request lapses after a term.
func (w *world) drill(window, term time.Duration) {
	w.dispatch("somebody asks for a drill of "+text.Duration(window), func() {
		w.putNode(node.Drill{ID: "1", Window: window, Until: w.now.Add(term)}.On(w.node))
	})
	w.wait(sec)
}

func TestDrills(t *testing.T) {
	transcript(t, "drills", story{"A drill gives the node back, and ends no machine", func(w *world) {
		w.withTermination()
		w.start()
		w.wait(sec)
		w.drill(30*sec, time.Minute)
		w.podsStop()
		w.wait(sec)
		w.annotate(node.DrillAnnotation, "")
		w.wait(sec)
	}}, story{"One whose command is killed lapses", func(w *world) {
		w.start()
		w.wait(sec)
		w.drill(time.Hour, 20*sec)
		w.releasePod()
		w.wait(30 * sec)
	}}, story{"One that has lapsed unheard never begins", func(w *world) {
		w.drill(30*sec, 20*sec)
		w.wait(time.Minute)
		w.start()
		w.wait(sec)
	}}, story{"A real notice takes over, though its deadline is later", func(w *world) {
		w.start()
		w.wait(sec)
		w.drill(30*sec, time.Minute)
		w.cloud(notice.Spot, 2*time.Minute)
		w.wait(sec)
	}}, story{"A shutdown is not let go on a drill's word", func(w *world) {
		w.start()
		w.wait(sec)
		w.drill(30*sec, time.Minute)
		w.podsStop()
		w.wait(sec)
		w.shutdown(time.Minute)
		w.wait(2 * sec)
	}}, story{"None begins in a soft drain", func(w *world) {
		w.start()
		w.wait(sec)
		w.request("now")
		w.wait(sec)
		w.drill(30*sec, time.Minute)
	}}, story{"An agent that is stopped gives the node back first", func(w *world) {
		w.start()
		w.wait(sec)
		w.drill(30*sec, time.Minute)
		w.releasePod()
		w.sigterm()
		w.wait(2 * sec)
	}})
}
