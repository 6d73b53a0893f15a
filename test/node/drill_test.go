//go:build node

package node

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// The first drill moves a Deployment's only pod. The second is of the node that
// took it, which also has a StatefulSet's.
func TestADrillPassesAndFails(t *testing.T) {
	g := newTrafficRig(t)
	s := g.cluster.EmptyScene(t)
	p := bootPair(t, s, g.image, 0)
	services := []service{
		server("web", []*rig.Node{p.doomed}),
		server("db", []*rig.Node{p.spare}, func(s *service) { s.Kind = rig.StatefulSet }),
	}
	p.deploy(t, services)
	var probes []string
	for _, stream := range route(t, s, p.spareHost, services) {
		probes = append(probes, "--probe=http://"+stream.Address)
	}
	drill := func(node *rig.Node) (output string, code int) {
		// kube-proxy may not have the routes yet, and the drill then does not begin.
		rig.Await(t, "the drill to begin", func() bool {
			cmd := p.spareHost.command(append([]string{s.Binary, "drill", node.Name, "--window=30s", "--yes", "--kubeconfig=" + s.Admin}, probes...)...)
			process := rig.Start(t, cmd)
			code = process.AwaitExit(t)
			output = process.Output()
			return !strings.Contains(output, "fails before the drill")
		})
		t.Log(output)
		assert.Empty(t, node.NodeChanges())
		return output, code
	}

	output, code := drill(p.doomed)
	require.Zero(t, code)
	assert.Regexp(t, `/web +Deployment +ok +ok\n(?s:.*)Passed: no harm`, output)
	assert.Len(t, p.doomed.Told("web"), 1)

	output, code = drill(p.spare)
	assert.Equal(t, 1, code)
	assert.Regexp(t, `/db +StatefulSet +down \S+ +down `, output)
	assert.Regexp(t, `/web +Deployment +ok +ok\n`, output)
	assert.Regexp(t, `(?s)PROBE.*/db-0: told to stop.*FAILED: `, output)
	assert.Regexp(t, `the drill failed: \d+ of \d+ requests to `+strings.TrimPrefix(probes[1], "--probe=")+` failed; 1 workload down`, output)
}
