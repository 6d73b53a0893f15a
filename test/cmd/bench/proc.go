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

// machineCPU is the time that all cores together have worked since the boot.
func machineCPU(t rig.T) (total time.Duration) {
	const tick = 10 * time.Millisecond
	ticks := strings.Fields(string(rig.Must(os.ReadFile("/proc/stat"))(t)))
	for _, userNiceOrSystem := range ticks[1:4] {
		total += tick * time.Duration(rig.Must(strconv.Atoi(userNiceOrSystem))(t))
	}
	return total
}

func hardware() string {
	model := "unknown CPU"
	info, _ := os.ReadFile("/proc/cpuinfo") // Not every architecture names its model.
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("Measured on %d cores (%s), shared with the control plane, with %s.\n", runtime.NumCPU(), model, runtime.Version())
}
