package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/test/rig"
)

const idleFor = 60 * time.Second

// idle watches several agents over the same minute.
func (b *bench) idle() (out string) {
	type usage struct{ resident, millicores float64 }
	b.isolated(func(t rig.T) {
		s := b.cluster.NewScene(t)
		s.Deploy(loose(110))
		agents, before := make([]*rig.Agent, b.runs), make([]time.Duration, b.runs)
		for i := range agents {
			agents[i] = s.Node.Run() // With no notice, they have nothing to disagree about.
			agents[i].Get("/metrics")
		}
		time.Sleep(5 * time.Second)
		began := time.Now()
		for i, agent := range agents {
			before[i] = cpuTime(t, agent)
		}
		time.Sleep(idleFor)
		var all []usage
		for i, agent := range agents {
			all = append(all, usage{memoryMiB(t, agent, "VmRSS"), 1000 * float64(cpuTime(t, agent)-before[i]) / float64(idleFor)})
		}
		out = table("Idle on AWS with 110 pods", "Measure", "lastcall", "Target") +
			fmt.Sprintf("| Resident | %s |\n| Binary | %s |\n| CPU | %s |\n| API requests in a minute | %s |\n",
				against(median(all, func(u usage) float64 { return u.resident }), 28, "%.1f MiB"),
				against(float64(rig.Must(os.Stat(b.cluster.Binary))(t).Size())/(1<<20), 30, "%.1f MiB"),
				against(median(all, func(u usage) float64 { return u.millicores }), 4, "%.1f millicores"),
				against(float64(len(s.Node.Requests(began))), 0, "%.0f"))
	})
	return out
}

func memoryMiB(t rig.T, agent *rig.Agent, field string) float64 {
	status := rig.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.Process.Process.Pid)))(t)
	return rig.Must(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64))(t) / 1024
}

// cpuTime adds up the threads' run times, which unlike ticks are exact.
func cpuTime(t rig.T, agent *rig.Agent) (total time.Duration) {
	for _, path := range rig.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", agent.Process.Process.Pid)))(t) {
		total += time.Duration(rig.Must(strconv.ParseInt(strings.Fields(string(rig.Must(os.ReadFile(path))(t)))[0], 10, 64))(t))
	}
	return total
}

func hardware() string {
	model := "unknown CPU"
	info, _ := os.ReadFile("/proc/cpuinfo") // Not every architecture names its model.
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("Measured on %d cores (%s), shared with the control plane, with %s.", runtime.NumCPU(), model, runtime.Version())
}
