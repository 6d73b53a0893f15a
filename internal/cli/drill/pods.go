package drill

import (
	"context"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Stage is how far a pod has got.
type Stage string

// The stages. A pod that is running again has been put back.
const (
	Running     Stage = "running"
	Released    Stage = "being replaced"
	Withdrawn   Stage = "out of its endpoints"
	Readmitted  Stage = "back in its endpoints"
	Terminating Stage = "told to stop"
	Stopped     Stage = "stopped"
	Killed      Stage = "killed"
)

func stageOf(pod model.Pod, gone bool) Stage {
	switch {
	case pod.Stop == model.StopKilled:
		return Killed
	case gone, pod.Finished:
		return Stopped
	case pod.Terminating():
		return Terminating
	case pod.Withdrawn != "":
		return Withdrawn
	case pod.Release != nil:
		return Released
	default:
		return Running
	}
}

// after names the step to a stage. The kubelet makes a pod Ready again at its next sync.
func (s Stage) after(before Stage) Stage {
	if before == Withdrawn && (s == Running || s == Released) {
		return Readmitted
	}
	return s
}

// sighting is a pod's change of stage.
type sighting struct {
	at    time.Time
	pod   model.Ref
	stage Stage
}

// podLog times the pods' steps by the clock that times the requests. The record
// has the same steps by the agent's.
type podLog struct {
	mu        sync.Mutex
	latest    map[model.UID]Stage
	sightings []sighting
}

func (l *podLog) follow(ctx context.Context, watch model.Watch[model.Pod]) {
	for {
		select {
		case <-ctx.Done():
			return
		case change := <-watch.Changes():
			l.observe(time.Now(), change)
		}
	}
}

func (l *podLog) observe(now time.Time, change model.Change[model.Pod]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pod := range change.Objects {
		before, known := l.latest[pod.UID]
		stage := stageOf(pod, change.Type == model.Deleted)
		if known && stage != before {
			l.sightings = append(l.sightings, sighting{now, pod.Ref, stage.after(before)})
		}
		if known || workload.Tracked(pod) {
			l.latest[pod.UID] = stage
		}
	}
}

// since returns the steps from a time on, in their order.
func (l *podLog) since(from, origin time.Time) []Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	steps := []Step{}
	for _, s := range l.sightings {
		if !s.at.Before(from) {
			steps = append(steps, Step{workload.InSeconds(s.at.Sub(origin)), s.pod.String(), s.stage})
		}
	}
	return steps
}
