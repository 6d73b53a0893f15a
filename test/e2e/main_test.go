// Package e2e tests the real binary on a real control plane, with the rights
// and the admission policy of deploy/daemonset.yaml.
package e2e

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/rig"
)

const second = time.Second

// cluster is shared; each test has a scene of its own in it. The tests whose
// agents count all nodes have rack to themselves, one at a time.
var cluster, rack *rig.Cluster

func TestMain(m *testing.M) {
	code := 1
	rig.Run(func(t rig.T) {
		// To install one in the midst of the tests would starve those beside it.
		for _, program := range []string{"alertmanager", "prometheus", "ec2-metadata-mock"} {
			rig.Tool(t, program)
		}
		cluster = rig.StartCluster(t, rig.Options{Race: true, Roomy: true, GuardsOwners: true, Rollouts: true})
		rack = rig.StartCluster(t, rig.Options{Binary: cluster.Binary, Roomy: true})
		code = m.Run()
	})
	os.Exit(code)
}

// The long tests have a lane of their own, so that none of them starts last.
var shortLane, longLane rig.Lane

func scene(t *testing.T) (*rig.Scene, *rig.Node) { return sceneIn(t, &shortLane) }

func longScene(t *testing.T) (*rig.Scene, *rig.Node) { return sceneIn(t, &longLane) }

// scenario is a test that has a scene.
type scenario struct {
	name string
	run  func(*testing.T, *rig.Scene, *rig.Node)
}

// play runs long scenarios side by side.
func play(t *testing.T, scenarios []scenario) {
	t.Parallel()
	playAlone(t, scenarios)
}

// playAlone is play with no other test running.
func playAlone(t *testing.T, scenarios []scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			s, node := longScene(t)
			c.run(t, s, node)
		})
	}
}

func sceneIn(t *testing.T, lane *rig.Lane) (*rig.Scene, *rig.Node) {
	t.Parallel()
	lane.AwaitRoom(t)
	s := cluster.NewScene(t)
	t.Cleanup(s.ParkUnscheduled)
	return s, s.Node
}

var allChanges = []string{"cordon", "taint", "label"}

// awaitChanges waits for a drain's second write, which brings the label.
func awaitChanges(t *testing.T, node *rig.Node) {
	t.Helper()
	rig.Await(t, "every mark", func() bool { return slices.Equal(allChanges, node.NodeChanges()) })
}

func requireClean(t *testing.T, lives []rig.Life, count int) {
	t.Helper()
	require.Len(t, lives, count)
	for _, life := range lives {
		assert.True(t, life.Clean, "%s was given %s and did not stop cleanly", life.Name, life.Grace)
	}
}

// blocked is a pod that cannot be replaced first, and whose budget never lets it go.
func blocked(name string) rig.App {
	return rig.App{Name: name, Kind: rig.StatefulSet, Budgets: rig.MaxUnavailable(0)}
}

// shortSpot gives a 20 s notice, and returns the earliest cutoff of a default
// pod. The deadline is rounded to a second, so the window may be 20.5 s long:
// 4.1 s of it are margin, and 7 s stop time.
func shortSpot(node *rig.Node) (cutoff time.Time) {
	return node.Cloud.Spot(20 * second).Add(-11100 * time.Millisecond)
}

func annotated(key, value string) map[string]string { return map[string]string{key: value} }

// awaitRefusals waits until the agent has been refused a few more evictions,
// by which time it would have done anything else that it was going to.
func awaitRefusals(t *testing.T, node *rig.Node) {
	t.Helper()
	since := time.Now()
	rig.Await(t, "refused evictions", func() bool { return len(rig.Filter(node.Requests(since), rig.Request.Eviction)) >= 3 })
}
