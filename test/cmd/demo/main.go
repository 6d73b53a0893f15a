// Command demo gives a node of ordinary services a 30 s spot notice, on a
// throw-away cluster, once with kubectl drain and once with lastcall. It shows
// and draws for how long each service was down.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/test/rig"
)

const window = 30 * time.Second

func main() {
	pictureFile := flag.String("picture", "bin/demo.svg", "where to draw the drains")
	flag.Parse()
	if !rig.Run(func(t rig.T) { demo(t, *pictureFile) }) {
		os.Exit(1)
	}
}

func demo(t rig.T, pictureFile string) {
	fmt.Println("Building lastcall and starting a control plane with simulated kubelets...")
	cluster := rig.StartCluster(t, rig.Options{})
	fmt.Print(`
One node holds every pod of six services, and another has room. A pod takes 5 s
to start. Grace is the default unless stated, and nothing is annotated.

  web      3 replicas, maxUnavailable 1
  lone     1 replica, no budget
  guarded  1 replica, minAvailable 1
  slow     2 replicas with a grace of 300 s, minAvailable 1
  dns      2 cluster-critical replicas, maxUnavailable 1
  db       a StatefulSet of 2, maxUnavailable 1
`)
	theirs := lose(cluster.NewScene(t), rig.KubectlDrain, "started at the instant of the notice", func(s *rig.Scene) func() *rig.Process {
		drain := rig.KubectlCommand(t, s.Admin, "drain", s.Node.Name, "--ignore-daemonsets")
		return func() *rig.Process { return rig.Start(t, drain) }
	})
	ours := lose(cluster.NewScene(t), rig.Lastcall, "with its default flags", func(s *rig.Scene) func() *rig.Process {
		agent := s.Node.Run()
		return func() *rig.Process { return agent.Process }
	})

	const row = "%-24s %13s %9s\n"
	fmt.Printf("\n"+row, "SECONDS DOWN", theirs.drainer, ours.drainer)
	for i, s := range ours.services {
		fmt.Printf(row, s.name, theirs.services[i].secondsDown(), s.secondsDown())
	}
	fmt.Printf(row, "pods stopped cleanly", theirs.clean, ours.clean)
	fmt.Printf("\n+ was still down %s after the machine went.\n", rig.Aftermath)

	require.NoError(t, os.MkdirAll(filepath.Dir(pictureFile), 0o755))
	require.NoError(t, os.WriteFile(pictureFile, []byte(picture(theirs, ours)), 0o644))
	fmt.Println("A picture of both drains is in", pictureFile)
	for _, s := range ours.services {
		if s.down > 0 {
			t.Errorf("%s was down under lastcall", s.name)
		}
	}
}

// span is a stretch of time, counted from the notice.
type span struct{ from, to time.Duration }

// service is what became of one.
type service struct {
	name string
	// moved is how long after the notice its last endpoint left the node.
	moved   time.Duration
	outages []span
	// down is their sum as the meter has it, and isDown that the last goes on.
	down   time.Duration
	isDown bool
}

func (s *service) secondsDown() string {
	if s.isDown {
		return fmt.Sprintf("%.1f+", s.down.Seconds())
	}
	return fmt.Sprintf("%.1f", s.down.Seconds())
}

// observe takes in whether the service is down, and reports whether that is news.
func (s *service) observe(at time.Duration, isDown bool) (changed bool) {
	changed, s.isDown = isDown != s.isDown, isDown
	if isDown && changed {
		s.outages = append(s.outages, span{from: at})
	}
	if isDown || changed {
		s.outages[len(s.outages)-1].to = at
	}
	return changed
}

type outcome struct {
	drainer  rig.Drainer
	services []*service
	clean    string
}

// lose gives a node its notice and then takes it away. prepare sets a drainer
// up, and returns what starts it at the notice.
func lose(s *rig.Scene, drainer rig.Drainer, how string, prepare func(*rig.Scene) func() *rig.Process) outcome {
	fmt.Printf("\n%s, %s:\n", drainer, how)
	apps, result := rig.StockWorkload(s.Node), outcome{drainer: drainer}
	for _, app := range apps {
		result.services = append(result.services, &service{name: app.Name, moved: window})
	}
	s.AddNode("spare")
	s.Deploy(apps...)
	meter, start := s.Meter(apps...), prepare(s)

	noticed, deadline, process := time.Now(), s.Node.Cloud.Spot(window), start()
	say := func(format string, args ...any) {
		fmt.Printf("%5.1f s  %s\n", time.Since(noticed).Seconds(), fmt.Sprintf(format, args...))
	}
	say("spot notice: the machine goes in %s", window)
	var empty bool
	watch := func(until time.Time) {
		for ; time.Now().Before(until); time.Sleep(100 * time.Millisecond) {
			for _, service := range result.services {
				if service.observe(time.Since(noticed), meter.Serving(service.name) == 0) {
					say("%s is %s", service.name, map[bool]string{true: "DOWN", false: "back"}[service.isDown])
				}
			}
			if !empty && len(s.Node.Present()) == 0 {
				empty = true
				say("the node is empty")
			}
		}
	}
	watch(deadline)
	s.Node.Die()
	process.Stop(syscall.SIGKILL)
	say("the machine goes, with %s on it", text.Count(len(s.Node.Present()), "pod"))
	watch(deadline.Add(rig.Aftermath))

	for _, service := range result.services {
		service.down = meter.Below(service.name, 1)
		if left := meter.Left(service.name, s.Node); !left.IsZero() {
			service.moved = min(left.Sub(noticed), window)
		}
	}
	lives := s.Node.Lives()
	result.clean = fmt.Sprintf("%d of %d", len(rig.Filter(lives, func(l rig.Life) bool { return l.Clean })), len(lives))
	return result
}
