// Command demo gives a node of ordinary services a 30 s spot notice, on a
// throw-away cluster, once with kubectl drain and once with lastcall. It shows
// for how long each service was down.
package main

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/test/rig"
)

const (
	window = 30 * time.Second
	// aftermath is how long the services are watched once the machine has gone.
	aftermath = 10 * time.Second
)

func main() {
	if !rig.Run(demo) {
		os.Exit(1)
	}
}

func demo(t rig.T) {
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
	theirs := lose(cluster.NewScene(t), "kubectl drain, started at the instant of the notice", func(s *rig.Scene) func() *rig.Process {
		drain := rig.KubectlCommand(t, s.Admin, "drain", s.Node.Name, "--ignore-daemonsets")
		return func() *rig.Process { return rig.Start(t, drain) }
	})
	ours := lose(cluster.NewScene(t), "lastcall, with its default flags", func(s *rig.Scene) func() *rig.Process {
		agent := s.Node.Run()
		return func() *rig.Process { return agent.Process }
	})

	const row = "%-24s %13s %9s\n"
	fmt.Printf("\n"+row, "SECONDS DOWN", "kubectl drain", "lastcall")
	for i, outage := range ours.outages {
		fmt.Printf(row, outage.service, theirs.outages[i], outage)
	}
	fmt.Printf(row, "pods stopped cleanly", theirs.clean, ours.clean)
	fmt.Printf("\n+ was still down %s after the machine went.\n", aftermath)
	for _, outage := range ours.outages {
		if outage.lasted > 0 {
			t.Errorf("%s was down under lastcall", outage.service)
		}
	}
}

type outage struct {
	service string
	lasted  time.Duration
	goesOn  bool
}

func (o outage) String() string {
	if o.goesOn {
		return fmt.Sprintf("%.1f+", o.lasted.Seconds())
	}
	return fmt.Sprintf("%.1f", o.lasted.Seconds())
}

type outcome struct {
	outages []outage
	clean   string
}

// lose gives a node its notice and then takes it away. prepare sets a drainer
// up, and returns what starts it at the notice.
func lose(s *rig.Scene, drainer string, prepare func(*rig.Scene) func() *rig.Process) (result outcome) {
	fmt.Printf("\n%s:\n", drainer)
	apps := rig.StockWorkload(s.Node)
	s.AddNode("spare")
	s.Deploy(apps...)
	meter, start := s.Meter(apps...), prepare(s)

	noticed, deadline, process := time.Now(), s.Node.Cloud.Spot(window), start()
	say := func(format string, args ...any) {
		fmt.Printf("%5.1f s  %s\n", time.Since(noticed).Seconds(), fmt.Sprintf(format, args...))
	}
	say("spot notice: the machine goes in %s", window)
	down, empty := map[string]bool{}, false
	watch := func(until time.Time) {
		for ; time.Now().Before(until); time.Sleep(100 * time.Millisecond) {
			for _, app := range apps {
				if now := meter.Serving(app.Name) == 0; now != down[app.Name] {
					down[app.Name] = now
					say("%s is %s", app.Name, map[bool]string{true: "DOWN", false: "back"}[now])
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
	watch(deadline.Add(aftermath))

	for _, app := range apps {
		result.outages = append(result.outages, outage{app.Name, meter.Below(app.Name, 1), down[app.Name]})
	}
	lives := s.Node.Lives()
	result.clean = fmt.Sprintf("%d of %d", len(rig.Filter(lives, func(l rig.Life) bool { return l.Clean })), len(lives))
	return result
}
