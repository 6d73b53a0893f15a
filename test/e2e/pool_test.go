package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// It has a cluster of its own, in which nothing of lastcall's is installed. It keeps
// every core busy, and so runs before the tests that have deadlines.
func TestPlanForAPoolIsOneScreen(t *testing.T) {
	s := rig.StartCluster(t, rig.Options{Empty: true, Roomy: true}).EmptyScene(t)
	for i := range 200 {
		s.AddNode(fmt.Sprint(i))
	}
	var apps []rig.App
	for i := range 20 {
		apps = append(apps, rig.App{Name: fmt.Sprint("app", i), Replicas: 30, Grace: 30 * second, Service: true, Budgets: rig.MaxUnavailable(0)})
	}
	s.Deploy(apps...)

	for window, says := range map[string]string{"30s": "20 workloads: 20 ok. 600 pods to stop, 600 with their grace cut.", "1s": "20 workloads: 20 degraded."} {
		began := time.Now()
		assert.Contains(t, fits(t, s, "plan", "-l", "scene="+s.Name, "--window="+window), says)
		requests := s.Requests(t, s.Name, began)
		t.Logf("%d requests in %s", len(requests), time.Since(began))
		assert.LessOrEqual(t, len(requests), 40)
		for _, r := range requests {
			assert.Contains(t, r.RequestURI, "limit=")
		}
	}
	_, code := lastcall(s, "plan", "-l", "scene="+s.Name, "--window=30s", "--fail-on-risk")
	assert.Zero(t, code, "a cut grace alone is no risk")
	assert.Contains(t, fits(t, s, "plan", "-n", s.Name, "--together"), "20 workloads in namespace "+s.Name+": 20 down.")
	assert.Contains(t, fits(t, s, "plan", "-n", "nobody"), "0 workloads in namespace nobody.")

	output, code := lastcall(s, "history")
	assert.Equal(t, 1, code)
	assert.Contains(t, output, "install the Drain resource's definition")
}
