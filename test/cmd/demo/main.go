// Command demo gives a node of 60 pods a 30 s spot notice, on a throw-away
// cluster, and shows what became of each pod.
package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/test/rig"
)

const window = 30 * time.Second

func main() {
	if !rig.Run(demo) {
		os.Exit(1)
	}
}

func demo(t rig.T) {
	fmt.Println("Building lastcall and starting etcd, the API server, the controller manager and the scheduler...")
	s := rig.StartCluster(t, rig.Options{}).NewScene(t)
	fmt.Print(`Putting 60 pods on a node with a simulated kubelet:
  30 web     need 8 s, grace 30 s
  12 queue   need 3 s, grace 10 s, a budget lets one go at a time
  10 frozen  need 6 s, grace 10 s, a budget lets none go
   3 twice   need 3 s, grace 10 s, two budgets match, so eviction always fails
   5 db      never stop, grace 600 s
`)
	s.Deploy(rig.MixedWorkload()...)
	s.AddNode("spare")
	s.Node.Run()

	deadline := s.Node.Cloud.Spot(window)
	start := deadline.Add(-window)
	fmt.Printf("\nSpot notice: the machine goes in %s.\n", window)
	for last := ""; time.Now().Before(deadline); time.Sleep(time.Second) {
		if now := fmt.Sprintf("%2d told to stop, %2d still there", len(s.Node.Told()), len(s.Node.Present())); now != last {
			fmt.Printf("%4.0f s  %s\n", time.Since(start).Seconds(), now)
			last = now
		}
	}
	s.Node.Die()

	lives := s.Node.Lives()
	slices.SortStableFunc(lives, func(a, b rig.Life) int { return cmp.Or(strings.Compare(a.App, b.App), a.Told.Compare(b.Told)) })
	fmt.Printf("\n%-23s %-7s %5s %5s %5s  %-15s\n", "POD", "HOW", "TOLD", "GRACE", "ENDED", "0 s       30 s")
	clean := 0
	for _, life := range lives {
		fmt.Println(row(life, start))
		if life.Clean {
			clean++
		}
	}
	left := len(s.Node.Present())
	fmt.Printf("\n%d of the 55 pods that can stop cleanly did. %d of 60 were left on the dead machine.\n", clean, left)
	if clean < 55 || left > 0 {
		t.FailNow()
	}
}

func row(life rig.Life, start time.Time) string {
	if life.Stopped.IsZero() {
		return fmt.Sprintf("%-23s died with the machine", life.Name)
	}
	how, ending := "evicted", "clean"
	if !life.Evicted() {
		how = "deleted"
	}
	if !life.Clean {
		ending = "killed"
	}
	told, ended := max(0, life.Told.Sub(start).Seconds()), life.Stopped.Sub(start).Seconds()
	bar := strings.Repeat("·", int(told/2)) + strings.Repeat("█", max(1, int(ended/2)-int(told/2)))
	return fmt.Sprintf("%-23s %-7s %4.1fs %4.0fs %4.1fs  %-15s %s", life.Name, how, told, life.Grace.Seconds(), ended, bar, ending)
}
