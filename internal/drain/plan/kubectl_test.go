package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// kubectl evicts every pod at once, and asks again every 5 s.
type kubectl struct {
	notice
	next time.Time
	// late means that a pod was still refused at the cutoff that the manual gives it.
	late *bool
}

func (k *kubectl) step(c *cluster, alarm *backoff.Alarm) bool {
	here := func(r *replica) bool { return r.Node == k.Node && !r.Terminating() }
	if !slices.ContainsFunc(c.pods, here) || alarm.WaitUntil(c.now, k.next) {
		return false
	}
	k.next = c.now.Add(5 * s)
	for _, r := range c.pods {
		if here(r) && c.evict(r, r.Grace).Outcome != model.Accepted {
			cutoff := k.At + k.Window - 5*s - min(r.Grace, max(k.Window/3, r.PreStopSleep+2*s))
			*k.late = *k.late || k.next.After(start.Add(cutoff))
		}
	}
	return true
}

func drawManifest(t *rapid.T, name string) manifest {
	rarely := func(label string) bool { return rapid.IntRange(0, 7).Draw(t, label) == 0 }
	m := manifest{
		Name:   name,
		Kind:   rapid.SampledFrom([]model.OwnerKind{model.Deployment, model.Deployment, model.StatefulSet, "Cluster"}).Draw(t, "kind"),
		Nodes:  rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "b", "spare"}), 1, 5).Draw(t, "nodes"),
		Starts: s + seconds(t, "starts", 20), Stops: s + seconds(t, "stops", 8),
		Grace:     rapid.SampledFrom([]time.Duration{30 * s, 30 * s, 10 * s, 300 * s}).Draw(t, "grace"),
		PreStop:   rapid.SampledFrom([]time.Duration{0, 0, 0, 5 * s, 15 * s}).Draw(t, "preStop"),
		Priority:  rapid.SampledFrom([]model.PriorityClass{"", "", "", model.ClusterCritical}).Draw(t, "priority"),
		NoService: rarely("no Service"), Local: rarely("Local"),
	}
	if m.Kind == model.Deployment {
		m.Strategy = rapid.SampledFrom([]strategy{"", "", "", recreate, noSurge}).Draw(t, "strategy")
		m.FullQuota, m.AntiAffine = rarely("quota"), rarely("anti-affinity")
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

// drawDrain gives one node a notice, or two at most so far apart.
func drawDrain(t *rapid.T, apart time.Duration) (manifests []manifest, notices []notice) {
	for i := range rapid.IntRange(1, 4).Draw(t, "workloads") {
		manifests = append(manifests, drawManifest(t, fmt.Sprint("w", i)))
	}
	window := rapid.SampledFrom([]time.Duration{30 * s, 60 * s, 120 * s}).Draw(t, "window")
	notices = []notice{{Node: "a", Window: window}}
	if rapid.Bool().Draw(t, "pair") {
		later := time.Duration(rapid.Int64Range(0, apart.Milliseconds()).Draw(t, "apart")) * time.Millisecond
		notices = append(notices, notice{Node: "b", At: later, Window: window})
	}
	return manifests, notices
}

func TestNeverWorseThanKubectl(t *testing.T) {
	seed(t, 400)
	compared, better, traded := 0, 0, 0
	rapid.Check(t, func(t *rapid.T) {
		manifests, notices := drawDrain(t, s/4) // Two agents hear one reclaim up to a poll apart.
		ours, theirs, late := newCluster(manifests), newCluster(manifests), false
		ours.run(notices, agents(defaults))
		theirs.run(notices, func(n notice) drainer { return &kubectl{notice: n, late: &late} })
		story := fmt.Sprintf("%+v\n%+v\n%s", manifests, notices, strings.Join(ours.story, "\n"))

		require.Empty(t, ours.bypassed, "an unready pod passed its budget\n%s", story)
		for _, r := range ours.pods {
			require.True(t, ours.alive(r.Node), "%s died with its machine\n%s", r.Name, story)
		}
		if late {
			return
		}
		// Which of two nodes wins a budget's room is a race, for kubectl too.
		slack := notices[len(notices)-1].At
		for _, m := range ours.manifests {
			got, limit := ours.tolls[m.Name], theirs.tolls[m.Name]
			compared++
			if got.below < limit.below {
				better++
			}
			require.LessOrEqual(t, got.down, limit.down+slack, "%s is down for longer\n%s", m.Name, story)
			// A workload that needs all its replicas, and cannot have one more, is
			// below that whenever any is away. Keeping its last pod up then takes
			// two rounds where kubectl's outage takes one.
			if m.need() == len(m.Nodes) && (m.FullQuota || m.AntiAffine) && got.down < limit.down {
				traded++
				continue
			}
			require.LessOrEqual(t, got.below, limit.below+slack, "%s is below its need for longer\n%s", m.Name, story)
		}
	})
	require.Greater(t, better, compared/10, "the cases are too easy to tell the two apart")
	t.Logf("%d workloads compared: %d better off, %d degraded in place of down", compared, better, traded)
}

// A Deployment that can have a pod too many, and starts in time, loses nothing.
func TestNoRequestFails(t *testing.T) {
	seed(t, 150)
	rapid.Check(t, func(t *rapid.T) {
		manifests, notices := drawDrain(t, 3*s) // With its start, that leaves time for two holds.
		// The first workload is the one that is watched. The others get in its way.
		m := &manifests[0]
		m.Kind, m.Strategy, m.FullQuota, m.AntiAffine, m.Annotations = model.Deployment, "", false, false, nil
		m.Starts = min(m.Starts, 7*s)
		c := newCluster(manifests)
		c.run(notices, agents(defaults))
		require.Equal(t, toll{}, *c.tolls[m.Name], "%+v\n%+v\n%s", manifests, notices, strings.Join(c.story, "\n"))
	})
}
