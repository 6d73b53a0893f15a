package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/test/rig"
)

const (
	// idleFor spans the collection of garbage that Go forces every two minutes.
	idleFor = 2 * time.Minute
	// yardstick is the release that idle CPU is held against.
	yardstick = "37e9761"
)

var idleColumns = []string{"Millicores", "Resident MiB", "API requests", "Binary MiB"}

// idler is an agent that has nothing to do.
type idler struct {
	*rig.Agent
	residentMiB, millicores float64
}

// idle watches today's agent and the yardstick side by side, three of each.
func (b *bench) idle() (out string) {
	binaries := []string{b.cluster.Binary, buildRelease(b.t, yardstick)}
	b.isolated(func(t rig.T) {
		s := b.cluster.NewScene(t)
		s.Deploy(loose(110).apps...)
		var ours, theirs []*idler
		for range 3 { // With no notice, they have nothing to disagree about.
			ours = append(ours, &idler{Agent: s.Node.Start(rig.Launch{Binary: binaries[0]})})
			theirs = append(theirs, &idler{Agent: s.Node.Start(rig.Launch{Binary: binaries[1]})})
		}
		all := slices.Concat(ours, theirs)
		for _, agent := range all {
			agent.Get("/metrics")
		}
		time.Sleep(5 * time.Second)
		began, before := time.Now(), map[*idler]time.Duration{}
		for _, agent := range all {
			before[agent] = cpuTime(t, agent.Agent)
		}
		time.Sleep(idleFor)
		for _, agent := range all {
			agent.millicores = 1000 * float64(cpuTime(t, agent.Agent)-before[agent]) / float64(idleFor)
			agent.residentMiB = memoryMiB(t, agent.Agent, "VmRSS")
		}

		resident, cpu := func(i *idler) float64 { return i.residentMiB }, func(i *idler) float64 { return i.millicores }
		size := float64(rig.Must(os.Stat(b.cluster.Binary))(t).Size()) / (1 << 20)
		requests := len(s.Node.Requests(began))
		b.hold("Idle, millicores against "+yardstick, median(ours, cpu), median(theirs, cpu))
		b.hold("Idle, resident MiB", median(ours, resident), 32)
		b.hold("Idle, requests", float64(requests), 0)
		b.hold("Binary, MiB", size, 34)
		out = fmt.Sprintf("| %.1f | %.1f | %d | %.1f |\n", median(ours, cpu), median(ours, resident), requests, size)
	})
	return out
}

// buildRelease builds a commit of this repository, as it was released.
func buildRelease(t rig.T, commit string) string {
	dir := rig.TempDir(t)
	rig.Shell(t, exec.Command("git", "clone", "--quiet", "--no-checkout", rig.Root(), dir))
	rig.Shell(t, exec.Command("git", "-C", dir, "checkout", "--quiet", commit))
	rig.Shell(t, exec.Command("make", "-C", dir, "build"))
	return filepath.Join(dir, "bin", "lastcall")
}
