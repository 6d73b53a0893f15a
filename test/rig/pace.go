package rig

import (
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// A scene starts once the cores have been this idle for one sample.
	headroom   = 0.5
	sampleTime = 300 * time.Millisecond
	// maxPace keeps scenes coming on a machine that something else keeps busy.
	maxPace = 5 * time.Second
)

// Lane lets scenes start one after another, as fast as the cores can take them.
// A scene mostly waits, so many fit. But drains have real deadlines, and how many
// fit depends on the machine and on what the others are doing.
type Lane struct{ mu sync.Mutex }

// AwaitRoom returns when it is the caller's turn to start a scene.
func (l *Lane) AwaitRoom(t T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	proc := Must(procfs.NewDefaultFS())(t)
	for began := time.Now(); time.Since(began) < maxPace; {
		before := Must(proc.Stat())(t)
		time.Sleep(sampleTime)
		after := Must(proc.Stat())(t)
		idle := after.CPUTotal.Idle + after.CPUTotal.Iowait - before.CPUTotal.Idle - before.CPUTotal.Iowait
		if idle >= headroom*sampleTime.Seconds()*float64(len(after.CPU)) {
			return
		}
	}
}
