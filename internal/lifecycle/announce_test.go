package lifecycle

import (
	"testing"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

func TestAnnouncements(t *testing.T) {
	transcript(t, "announce", story{"Maintenance is planned, moved, drained for, put off and withdrawn", func(w *world) {
		w.announcing("")
		w.start()
		w.cloud(notice.Reboot, 3*time.Hour)
		w.cloud(notice.Reboot, 30*time.Minute+5*sec)
		w.wait(6 * sec)
		w.podsStop()
		w.cloud(notice.Reboot, 3*time.Hour)
		w.withdraw()
	}}, story{"A pod that runs late, and a notice that ends while the agent is away", func(w *world) {
		w.announcing(model.EvictLate)
		w.start()
		w.hint()
		w.cloud(notice.Spot, 2*time.Minute)
		w.kill()
		w.withdraw()
		w.start()
	}}, story{"A soft drain waits, and leaves a pod; somebody else's condition stays theirs", func(w *world) {
		w.announcing("")
		w.bare, w.node.DrainConditions = 1, []model.DrainCondition{{Type: model.MaintenancePlanned, Foreign: true}}
		w.start()
		w.turnsTaken()
		w.request("now")
		w.turnsFree()
		w.wait(2 * sec)
		w.podsStop()
		w.request("")
	}}, story{"A dry run tells nobody", func(w *world) {
		w.announcing("")
		w.cfg.DryRun = true
		w.start()
		w.cloud(notice.Spot, 30*sec)
	}})
}

func TestExit(t *testing.T) {
	transcript(t, "exit", story{"SIGTERM with no hard drain", func(w *world) {
		w.start()
		w.request("now")
		w.sigterm()
	}}, story{"A soft drain's pods are put back first, and the next agent resumes it", func(w *world) {
		w.start()
		w.request("now")
		w.releasePod()
		w.sigterm()
		w.start()
	}}, story{"That is not waited for without end", func(w *world) {
		w.start()
		w.request("now")
		w.releasePod()
		w.outage()
		w.sigterm()
		w.wait(10 * sec)
	}}, story{"The drain ends soon after", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 15*sec)
		w.sigterm()
		w.podsStop()
	}}, story{"The deadline comes soon after", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 5*sec)
		w.sigterm()
		w.wait(10 * sec)
	}}, story{"Neither, and another agent resumes the drain", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 2*time.Minute)
		w.sigterm()
		w.wait(10 * sec)
		w.start()
		w.podsStop()
	}}, story{"The API server is away", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 2*time.Minute)
		w.outage()
		w.sigterm()
		w.wait(10 * sec)
	}}, story{"A cloud that is not waiting for us yet is no fault", func(w *world) {
		w.pods, w.handBackErr = 0, notice.ErrTooEarly
		w.start()
		w.shutdown(time.Minute)
		w.dispatch("it is", func() { w.handBackErr = nil })
	}})
}
