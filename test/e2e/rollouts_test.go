package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestRollouts(t *testing.T) {
	play(t, []scenario{
		{"at rest", rolloutsAtRest},
		{"between two revisions", rolloutsUnderWay},
		{"one that may not surge", rolloutWithNoSurge},
		{"with no right to read them", rolloutsUnread},
	})
}

// revision is a stock app as a revision of a Rollout, behind a Service that selects by its hash.
func revision(hash, rollout, spec string, on ...*rig.Node) rig.App {
	app := rig.Stock(hash, on...)
	app.Kind, app.Of = rig.Rollout, rig.Revision{Rollout: rollout, Spec: spec}
	return app
}

func canary(replicas int) string {
	return fmt.Sprintf(`{"replicas":%d,"strategy":{"canary":{}}}`, replicas)
}

func blueGreen(replicas int) string {
	return fmt.Sprintf(`{"replicas":%d,"strategy":{"blueGreen":{"activeService":"active"}}}`, replicas)
}

func drainRollouts(t *testing.T, s *rig.Scene, node *rig.Node, apps ...rig.App) {
	s.AddNode("spare")
	s.Deploy(apps...)
	requireOwners(t, s)
	meter := s.Meter(apps...)
	audit := foresee(t, s, meter, node.Name, "--window=30s")
	node.Run()

	node.Cloud.Spot(30 * second)
	unharmed(t, s, meter, node)
	audit.hold(node)
	for _, app := range apps {
		id := workload.ID{Namespace: s.Name, Kind: model.Rollout, Name: app.Of.Rollout, Revision: app.Name}
		assert.Equal(t, id, audit.foreseen[app.Name].ID)
		for _, life := range node.Lives(app.Name) {
			assert.True(t, life.Evicted() && life.Clean && len(life.Withdrawals) > 0, life.Name)
		}
	}
}

func rolloutsAtRest(t *testing.T, s *rig.Scene, node *rig.Node) {
	drainRollouts(t, s, node,
		revision("lone", "a", canary(1), node),
		revision("guarded", "b", canary(1), node).Under(rig.MinAvailable(1)),
		revision("pair", "c", blueGreen(2), node, node).Under(rig.MaxUnavailable(1)))
}

func rolloutsUnderWay(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Kubectl(t, "create", "pdb", "paused", "-n", s.Name, "--selector=rollout=paused", "--max-unavailable=1")
	drainRollouts(t, s, node,
		revision("stable", "paused", canary(2), node), revision("canary", "paused", "", node),
		revision("active", "trial", blueGreen(1), node), revision("preview", "trial", "", node))
}

// takesItsTurn requires that a Rollout's two pods go one after the other, and returns the log.
func takesItsTurn(t *testing.T, s *rig.Scene, node *rig.Node, spec string, launch rig.Launch) string {
	web := revision("web", "shop", spec, node, node)
	s.AddNode("spare")
	s.Deploy(web)
	meter := s.Meter(web)
	agent := node.Start(launch)

	node.Request("20m")
	drained(t, node)
	assert.Zero(t, meter.Below("web", 1))
	assert.NotContains(t, agent.Output(), "PodReleased")
	return agent.Output()
}

func rolloutWithNoSurge(t *testing.T, s *rig.Scene, node *rig.Node) {
	const spec = `{"replicas":2,"strategy":{"canary":{"maxSurge":0,"maxUnavailable":1}}}`
	assert.Contains(t, takesItsTurn(t, s, node, spec, rig.Launch{}), "its Rollout has maxSurge 0")
}

func rolloutsUnread(t *testing.T, s *rig.Scene, node *rig.Node) {
	proxy := s.NewProxy(t)
	proxy.Break(func(w http.ResponseWriter, r *http.Request) bool {
		refused := strings.HasSuffix(r.URL.Path, "/replicasets")
		if refused {
			rig.Refuse(w, http.StatusForbidden, 0)
		}
		return refused
	})
	assert.Contains(t, takesItsTurn(t, s, node, canary(2), rig.Launch{Proxy: proxy}), "cannot read ReplicaSets")
}
