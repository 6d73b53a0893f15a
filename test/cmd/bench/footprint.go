package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/test/rig"
)

const (
	// idleFor spans the collection of garbage that Go forces every two minutes.
	idleFor = 2 * time.Minute
	// yardstick is the release that idle CPU is held against.
	yardstick = "306ba2d"
)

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
		size := func(binary string) float64 { return float64(rig.Must(os.Stat(binary))(t).Size()) / (1 << 20) }
		out = table("Idle on AWS with 110 pods", "Measure", "Release "+yardstick, "lastcall", "Target") +
			fmt.Sprintf("| CPU, in millicores | %.2f | %s |\n| Resident memory | %.1f MiB | %s |\n| Binary | %.1f MiB | %s |\n| API requests | | %s |\n",
				median(theirs, cpu), against(median(ours, cpu), median(theirs, cpu)/2, "%.2f"),
				median(theirs, resident), against(median(ours, resident), 30, "%.1f MiB"),
				size(binaries[1]), against(size(binaries[0]), 32, "%.1f MiB"), against(float64(len(s.Node.Requests(began))), 0, "%.0f"))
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

// bloat makes a pod 200 KB: half in one annotation, and half in 1,000 variables.
func bloat(pod *corev1.PodTemplateSpec) {
	pod.Annotations["example.com/config"] = strings.Repeat("x", 100_000)
	for i := range 1000 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprintf("SETTING_%04d", i), Value: strings.Repeat("y", 88)})
	}
}

// memory takes the peak of a whole drain, and of the start before it.
func (b *bench) memory() string {
	large := fullNode()
	for i := range large {
		large[i].Edit = bloat
	}
	peak := func(runs int, c course) float64 {
		return slices.MaxFunc(b.race(runs, c, lastcall("aws"))[0], func(a, b sample) int { return cmp.Compare(a.peakMiB, b.peakMiB) }).peakMiB
	}
	return table("Peak memory in a drain, worst run", "Pods", "Resident", "Target") +
		fmt.Sprintf("| 110 of 11 Deployments behind Services | %.1f MiB | |\n| The same, of 200 KB each | %s |\n| 1,100 with no Service | %.1f MiB | |\n",
			peak(1, course{apps: fullNode()}), against(peak(2, course{apps: large}), 64, "%.1f MiB"), peak(1, loose(1100)))
}
