package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/test/rig"
)

var costColumns = []string{"Work", "Seconds", "CPU seconds", "Peak MiB", "Pods lost or killed", "Deleted past a budget"}

// cost is what one process has taken for some work.
type cost struct {
	elapsed, cpu time.Duration
	// peakMiB is zero for a command. The kernel's figure for one includes its parent's.
	peakMiB float64
	// lives are the pods that it has drained.
	lives []rig.Life
}

func (c cost) row(work string) string {
	var peak, unclean, overridden string
	if c.peakMiB > 0 {
		peak = fmt.Sprintf("%.0f", c.peakMiB)
	}
	if c.lives != nil {
		unclean = fmt.Sprint(rig.Unclean(c.lives))
		overridden = fmt.Sprint(rig.Overridden(c.lives))
	}
	return row(work, fmt.Sprintf("%.1f", c.elapsed.Seconds()), fmt.Sprintf("%.1f", c.cpu.Seconds()), peak, unclean, overridden)
}

// watch returns a function that tells what an agent has taken since. The peak is that of its whole life.
func watch(t rig.T, agent *rig.Agent) func() cost {
	began := time.Now()
	before := cpuTime(t, agent)
	return func() cost {
		return cost{elapsed: time.Since(began), cpu: cpuTime(t, agent) - before, peakMiB: memoryMiB(t, agent, "VmHWM")}
	}
}

// drainCost is that of a whole drain with default flags, until its result.
func (b *bench) drainCost(work string, apps []rig.App) (c cost) {
	b.isolated(func(t rig.T) {
		s := b.cluster.NewScene(t)
		s.Deploy(apps...)
		s.AddNode("spare")
		used := watch(t, s.Node.Run())
		noticed := time.Now()
		deadline := s.Node.Cloud.Spot(2 * time.Minute)
		for time.Now().Before(deadline) && s.Node.State().LastResult == nil {
			time.Sleep(time.Second)
		}
		c = used()
		c.lives = s.Node.Lives()
		b.hold(work+", pods deleted past a budget", float64(rig.Overridden(c.lives)), 0)
		b.hold(work+", pods lost or killed", float64(rig.Unclean(c.lives)), 0)
		trace(s, s.Node.Requests(noticed), noticed)
		sweep(s)
	})
	return c
}

// crowded drains a node of many workloads, and one of ten times as many.
func (b *bench) crowded() (rows string) {
	var costs []cost
	for _, count := range []int{22, 220} {
		apps := deployments(count, 5)
		for i := range apps {
			apps[i].Budgets = rig.MaxUnavailable(1)
		}
		work := fmt.Sprintf("Drain %d Deployments of 5, with Services and budgets", count)
		c := b.drainCost(work, apps)
		b.hold(work+", MiB", c.peakMiB, 128)
		costs = append(costs, c)
		rows += c.row(work)
	}
	b.hold("Ten times the Deployments, times the CPU", costs[1].cpu.Seconds()/costs[0].cpu.Seconds(), 12)
	return rows
}

// large drains a node whose pods have 200 KB each: half in one annotation, and half in 1,000 variables.
func (b *bench) large() string {
	var variables []corev1.EnvVar
	for i := range 1000 {
		variables = append(variables, corev1.EnvVar{Name: fmt.Sprintf("SETTING_%04d", i), Value: strings.Repeat("y", 88)})
	}
	apps := fullNode()
	for i := range apps {
		apps[i].Edit = func(pod *corev1.PodTemplateSpec) {
			pod.Annotations["example.com/config"] = strings.Repeat("x", 100_000)
			pod.Spec.Containers[0].Env = slices.Clone(variables)
		}
	}
	const work = "Drain 110 pods of 200 KB each"
	c := b.drainCost(work, apps)
	b.hold(work+", MiB", c.peakMiB, 64)
	return c.row(work)
}
