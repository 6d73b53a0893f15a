package plan_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/test/golden"
)

func on(nodes string) []string { return strings.Split(nodes, " ") }

func TestStories(t *testing.T) {
	spot, all, slowHold := []notice{{Node: "a", Window: 30 * s}}, defaults, defaults
	all.Surge, slowHold.EndpointDelay = policy.SurgeAll, 20*s
	for name, c := range map[string]struct {
		rules            *policy.Rules
		notices          []notice
		spares, cordoned []string
		tainted          []string
		manifests        []manifest
		admission        time.Duration
	}{
		"stock-manifests": {notices: spot, manifests: []manifest{
			{Name: "three", Nodes: on("a a a"), MaxUnavailable: 1}, {Name: "lone", Nodes: on("a")},
			{Name: "guarded", Nodes: on("a"), MinAvailable: 1}, {Name: "sleeper", Nodes: on("a spare"), PreStop: 5 * s},
			{Name: "dns", Nodes: on("a a"), MaxUnavailable: 1, Priority: model.ClusterCritical},
			{Name: "db", Kind: model.StatefulSet, Nodes: on("a a"), MaxUnavailable: 1},
			{Name: "wide", Nodes: on("a spare spare spare")}, {Name: "worker", Nodes: on("a"), NoService: true},
		}},
		"two-nodes": {notices: append(spot, notice{Node: "b", At: s / 5, Window: 30 * s}), manifests: []manifest{
			{Name: "quorum", Kind: model.StatefulSet, Nodes: on("a b spare"), MaxUnavailable: 1, Starts: 10 * s},
			{Name: "web", Nodes: on("a b")}, {Name: "cache", Kind: model.StatefulSet, Nodes: on("a b")},
		}},
		"second-notice-during-the-hold": {notices: append(spot, notice{Node: "b", At: 2 * s, Window: 30 * s}), manifests: []manifest{
			{Name: "web", Nodes: on("a b spare spare")},
		}},
		"replacement-is-doomed-too": {notices: append(spot, notice{Node: "b", At: 4500 * time.Millisecond, Window: 30 * s}), spares: on("b spare"), manifests: []manifest{
			{Name: "web", Nodes: on("a")},
		}},
		"cannot-be-replaced-first": {rules: &all, notices: spot, manifests: []manifest{
			{Name: "quota", Nodes: on("a a a"), MaxUnavailable: 1, FullQuota: true}, {Name: "zonal", Nodes: on("a spare"), AntiAffine: true},
			{Name: "only", Nodes: on("a"), Strategy: recreate}, {Name: "pair", Nodes: on("a a"), Strategy: recreate},
		}},
		"nowhere-to-go": {notices: []notice{{Node: "a", Window: 2 * time.Minute}}, manifests: []manifest{
			{Name: "pinned", Nodes: on("a"), Pinned: true}, {Name: "crowded", Nodes: on("a"), NoRoom: true},
			{Name: "shard", Kind: model.StatefulSet, Nodes: on("a spare spare"), Pinned: true},
		}},
		"slow-starts": {notices: spot, manifests: []manifest{
			{Name: "lone", Nodes: on("a"), Starts: 22 * s}, {Name: "too-slow", Nodes: on("a"), Starts: 40 * s},
			{Name: "pair", Nodes: on("a spare"), Starts: 17 * s, Stops: 22 * s}, {Name: "three", Nodes: on("a a a"), MaxUnavailable: 1, Starts: 20 * s},
			{Name: "quorum", Kind: model.StatefulSet, Nodes: on("a a spare"), MaxUnavailable: 1, Starts: 17 * s},
			{Name: "lost", Kind: model.StatefulSet, Nodes: on("a a spare"), MaxUnavailable: 1, Starts: 40 * s, AlwaysAllow: true},
		}},
		"spare-time": {notices: []notice{{Node: "a", Window: 2 * time.Minute}}, manifests: []manifest{
			{Name: "pair", Nodes: on("a spare"), Starts: 100 * s}, {Name: "few", Nodes: on("a a spare"), Starts: 100 * s},
			{Name: "proven", Nodes: on("a"), MinReady: 30 * s}, {Name: "unproven", Nodes: on("a"), MinReady: 300 * s},
			{Name: "zonal", Nodes: on("a spare"), Spread: true}, {Name: "unsynced", Nodes: on("a spare spare"), MaxUnavailable: 1, Unsynced: true},
		}},
		"slow-admission": {notices: spot, admission: 9 * s, manifests: []manifest{
			{Name: "worker", Nodes: on("a"), NoService: true}, {Name: "lone", Nodes: on("a")},
			{Name: "guarded", Nodes: on("a"), MinAvailable: 1, Starts: 40 * s},
			{Name: "db", Kind: model.StatefulSet, Nodes: on("a a spare"), MaxUnavailable: 1},
		}},
		"part-of-the-window-holds": {notices: []notice{{Node: "a", Window: 30 * s, Holds: 8 * s}}, manifests: []manifest{
			{Name: "lone", Nodes: on("a")}, {Name: "slow", Nodes: on("a"), Starts: 17 * s},
			{Name: "few", Nodes: on("a a spare"), Starts: 17 * s}, {Name: "guarded", Nodes: on("a"), MinAvailable: 1, Starts: 17 * s},
		}},
		"soft-relents": {notices: []notice{{Node: "a"}}, manifests: []manifest{
			{Name: "spares", Nodes: on("a spare spare spare"), NoRoom: true}, {Name: "keeps", Nodes: on("a"), NoRoom: true},
			{Name: "lone", Nodes: on("a"), NoRoom: true, Strategy: spareOne},
		}},
		"reboot-with-nowhere-to-go": {notices: []notice{{Node: "a", Reboots: true}}, manifests: []manifest{
			{Name: "pool", Nodes: on("a a"), OwnPool: true}, {Name: "guarded", Nodes: on("a"), OwnPool: true, MinAvailable: 1},
			{Name: "shards", Kind: model.StatefulSet, Nodes: on("a a a"), OwnPool: true},
			{Name: "apart", Nodes: on("a spare spare"), OnePerNode: true, NodeIn: time.Hour, MaxUnavailable: 1},
			{Name: "crowded", Nodes: on("a"), NoRoom: true}, {Name: "pair", Kind: model.StatefulSet, Nodes: on("a a"), NoRoom: true},
		}},
		"reboot-with-a-leader": {notices: []notice{{Node: "a", Reboots: true}}, manifests: []manifest{
			{Name: "rollout", Nodes: on("a"), Leader: true, Strategy: spareOne}, {Name: "budget", Nodes: on("a"), Leader: true, MaxUnavailable: 1},
			{Name: "strict", Nodes: on("a"), Leader: true}, {Name: "broken", Nodes: on("a"), NoImage: true, MaxUnavailable: 1},
		}},
		"debited-budget": {notices: []notice{{Node: "a", Window: 2 * time.Minute}}, manifests: []manifest{
			{Name: "web", Nodes: on("a"), MinAvailable: 1, Debited: true},
		}},
		"rollouts": {notices: append(spot, notice{Node: "b", At: 6 * s, Window: 30 * s}), spares: on("b spare"), manifests: []manifest{
			{Name: "lone", Nodes: on("a"), Rollout: true}, {Name: "budgeted", Nodes: on("a"), MaxUnavailable: 1, Rollout: true},
			{Name: "pair", Nodes: on("a a"), MaxUnavailable: 1, Rollout: true, Starts: 8 * s},
		}},
		"a-node-is-added": {notices: []notice{{Node: "a", Window: 2 * time.Minute}}, manifests: []manifest{
			{Name: "in-time", Nodes: on("a spare"), OnePerNode: true, NodeIn: 10 * s}, {Name: "never", Nodes: on("a spare"), OnePerNode: true, NodeIn: time.Hour},
		}},
		"soft-and-no-node-is-added": {notices: []notice{{Node: "a"}}, manifests: []manifest{
			{Name: "web", Nodes: on("a spare"), OnePerNode: true, NodeIn: time.Hour},
		}},
		"a-replica-on-a-tainted-node": {notices: spot, tainted: on("b"), manifests: []manifest{
			{Name: "exposed", Nodes: on("a b"), Strategy: spareOne}, {Name: "safe", Nodes: on("a spare"), Strategy: spareOne},
		}},
		"short-already": {notices: spot, cordoned: on("idle"), manifests: []manifest{{Name: "web", Nodes: on("a idle")}}},
		"local-traffic": {notices: spot, manifests: []manifest{{Name: "ingress", Nodes: on("a"), Local: true}}},
		"no-bunching": {notices: spot, manifests: []manifest{
			{Name: "job", Nodes: on("a"), NoService: true, Annotations: map[string]string{"karpenter.sh/do-not-disrupt": "true"}},
			{Name: "etcd", Kind: model.StatefulSet, Nodes: on("a a spare"), MaxUnavailable: 1, Priority: model.ClusterCritical},
			{Name: "zk", Kind: model.StatefulSet, Nodes: on("a a"), Annotations: map[string]string{"karpenter.sh/do-not-disrupt": "true"}},
		}},
		"soft-with-a-long-hold": {rules: &slowHold, notices: []notice{{Node: "a"}}, cordoned: on("idle"), manifests: []manifest{
			{Name: "web", Nodes: on("a idle")}, {Name: "pinned", Nodes: on("a a"), Pinned: true},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range c.manifests {
				m := &c.manifests[i]
				m.Starts, m.Stops = cmp.Or(m.Starts, 5*s), cmp.Or(m.Stops, s)
			}
			cluster := newCluster(c.manifests)
			cluster.admission = c.admission
			cluster.tainted = c.tainted
			if cluster.cordoned = c.cordoned; c.spares != nil {
				cluster.spares = c.spares
			}
			cluster.run(c.notices, agents(*cmp.Or(c.rules, &defaults)))
			story := strings.Join(cluster.story, "\n") + "\n\n"
			for _, m := range c.manifests {
				toll := cluster.tolls[m.Name]
				story += fmt.Sprintf("%-8s down %s, below its need %s, stopped while an endpoint: %d, killed: %d\n", m.Name, toll.down, toll.below, toll.dropped, toll.killed)
			}
			golden.Check(t, name, story)
		})
	}
}
