package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// These are the manual's promises on waits, held against random clusters with
// slow starts, slow stops, slow admission and two nodes that go.

func drawManifest(t *rapid.T, name string) manifest {
	rarely := func(label string) bool { return rapid.IntRange(0, 7).Draw(t, label) == 0 }
	m := manifest{
		Name:   name,
		Kind:   rapid.SampledFrom([]model.OwnerKind{model.Deployment, model.Deployment, model.StatefulSet, "Cluster"}).Draw(t, "kind"),
		Nodes:  rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "b", "spare"}), 1, 5).Draw(t, "nodes"),
		Starts: s + seconds(t, "starts", 45), Stops: s + seconds(t, "stops", 25),
		Grace:     rapid.SampledFrom([]time.Duration{30 * s, 30 * s, 10 * s, 300 * s}).Draw(t, "grace"),
		PreStop:   rapid.SampledFrom([]time.Duration{0, 0, 0, 5 * s, 15 * s}).Draw(t, "preStop"),
		Priority:  rapid.SampledFrom([]model.PriorityClass{"", "", "", model.ClusterCritical}).Draw(t, "priority"),
		NoService: rarely("no Service"), Local: rarely("Local"), AlwaysAllow: rarely("AlwaysAllow"),
	}
	if m.Kind == model.Deployment {
		m.Strategy = rapid.SampledFrom([]strategy{"", "", "", recreate, noSurge}).Draw(t, "strategy")
		m.FullQuota, m.AntiAffine = rarely("quota"), rarely("anti-affinity")
		m.Rollout = m.Strategy != recreate && rapid.IntRange(0, 2).Draw(t, "Rollout") == 0
	}
	if rarely("do not disrupt") {
		m.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	}
	switch rapid.IntRange(0, 2).Draw(t, "budget") {
	case 1:
		m.MaxUnavailable = rapid.IntRange(1, 2).Draw(t, "maxUnavailable")
	case 2:
		m.MinAvailable = rapid.IntRange(1, max(1, len(m.Nodes)-1)).Draw(t, "minAvailable")
	}
	return m
}

// trial is a cluster and what befalls it.
type trial struct {
	manifests []manifest
	notices   []notice
	admission time.Duration
}

// drawDrain gives one node a notice, or two at most so far apart.
func drawDrain(t *rapid.T, apart time.Duration) (d trial) {
	for i := range rapid.IntRange(1, 4).Draw(t, "workloads") {
		d.manifests = append(d.manifests, drawManifest(t, fmt.Sprint("w", i)))
	}
	window := rapid.SampledFrom([]time.Duration{30 * s, 60 * s, 120 * s}).Draw(t, "window")
	d.notices = []notice{{Node: "a", Window: window}}
	if rapid.Bool().Draw(t, "pair") {
		later := time.Duration(rapid.Int64Range(0, apart.Milliseconds()).Draw(t, "apart")) * time.Millisecond
		d.notices = append(d.notices, notice{Node: "b", At: later, Window: window})
	}
	return d
}

// slowed puts a webhook before evictions and deletes, in some trials.
func (d trial) slowed(t *rapid.T) trial {
	d.admission = rapid.SampledFrom([]time.Duration{0, 0, s, 4 * s, 9 * s}).Draw(t, "admission")
	return d
}

func (d trial) run() *cluster {
	c := newCluster(d.manifests)
	c.admission = d.admission
	c.run(d.notices, agents(defaults))
	return c
}

func (d trial) story(c *cluster) string {
	return fmt.Sprintf("%+v\n%s", d, strings.Join(c.story, "\n"))
}

// moments are a pod's times with default flags, as the manual gives them. They
// count from the start of the test.
type moments struct{ cutoff, lastCall time.Duration }

func momentsOf(r *replica, n notice) moments {
	end := n.At + n.Window - 5*s
	if r.of.Kind == model.Deployment {
		end += 3 * s
	}
	warned := r.of.PreStop + 2*s
	return moments{end - min(r.Grace, max(n.Window/3, warned)), end - min(r.Grace, warned)}
}

func TestNobodyIsUnwarned(t *testing.T) {
	seed(t, 300)
	rapid.Check(t, func(t *rapid.T) {
		d := drawDrain(t, 10*s).slowed(t)
		c := d.run()
		for _, r := range c.pods {
			require.True(t, c.alive(r.Node) || r.Terminating(), "%s died unwarned\n%s", r.Name, d.story(c))
		}
	})
}

func TestNoBudgetIsOverriddenWhileItsWaitCouldEndWell(t *testing.T) {
	seed(t, 400)
	breaches := 0
	rapid.Check(t, func(t *rapid.T) {
		d := drawDrain(t, s/4).slowed(t)
		c := d.run()
		for _, b := range c.breaches {
			breaches++
			n := d.notices[slices.IndexFunc(d.notices, func(n notice) bool { return n.Node == b.Node })]
			m := momentsOf(&b.replica, n)
			require.GreaterOrEqual(t, b.asked.Sub(start), m.cutoff-d.admission, "%s went before its cutoff\n%s", b.Name, d.story(c))
			inTime := b.freed.After(b.asked) && b.freed.Sub(start) < m.lastCall-d.admission
			require.False(t, inTime, "%s would have been freed at %s\n%s", b.Name, b.freed.Sub(start), d.story(c))
		}
	})
	require.Greater(t, breaches, 20, "the cases are too easy")
}

func TestNoPodWaitsForWhatCannotCome(t *testing.T) {
	seed(t, 300)
	rapid.Check(t, func(t *rapid.T) {
		d := drawDrain(t, 10*s).slowed(t)
		for i := range d.manifests { // These wait because they ask to.
			d.manifests[i].Annotations, d.manifests[i].Priority = nil, ""
		}
		c := d.run()
		for _, m := range c.manifests {
			// Each pod's call takes its time, and each node's cordon has to be seen.
			calls := time.Duration(len(m.Nodes))*d.admission + 2*s
			require.LessOrEqual(t, c.idle[m.Name], calls, "%s waits for nothing\n%s", m.Name, d.story(c))
		}
	})
}

// A pod that nobody needs, or that has half its replicas elsewhere, gives up no
// more of its grace than its hold and the margin.
func TestAPodThatCanBeSparedKeepsItsGrace(t *testing.T) {
	seed(t, 150)
	rapid.Check(t, func(t *rapid.T) {
		d := drawDrain(t, 0)
		m := &d.manifests[0]
		nodes := rapid.SampledFrom([]string{"a spare", "a a spare spare", "a spare spare"}).Draw(t, "nodes")
		*m = manifest{Name: m.Name, Nodes: on(nodes), Starts: m.Starts, Stops: 18*s + seconds(t, "stops", 4), NoService: m.NoService, Strategy: m.Strategy}
		c := d.run()
		require.Zero(t, c.tolls[m.Name].killed, d.story(c))
		require.Zero(t, c.tolls[m.Name].dropped, d.story(c))
	})
}

// A Deployment that can have a pod too many, and starts in time, loses no request.
func TestNoRequestFails(t *testing.T) {
	seed(t, 150)
	rapid.Check(t, func(t *rapid.T) {
		d := drawDrain(t, 3*s)
		// The first workload is the one that is watched. The others get in its way.
		m := &d.manifests[0]
		m.Kind, m.Strategy, m.FullQuota, m.AntiAffine, m.Annotations = model.Deployment, "", false, false, nil
		m.NoService = false
		m.Starts = min(m.Starts, 19*s-m.PreStop)
		c := d.run()
		require.Zero(t, c.tolls[m.Name].down, d.story(c))
		require.Zero(t, c.tolls[m.Name].dropped, d.story(c))
	})
}
