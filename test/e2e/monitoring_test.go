package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// fetch decodes a page, or returns the zero value while its server is starting.
func fetch[T any](url string) (page T) {
	if response, err := http.Get(url); err == nil {
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(&page)
	}
	return page
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type alert struct{ Labels, Annotations map[string]string }

// The shipped rules run as they are, but that none waits five minutes to fire.
func TestRealPrometheusAndAlertmanager(t *testing.T) {
	s, node := longScene(t)
	node.Patch(`{"metadata":{"labels":{"eks.amazonaws.com/nodegroup":"spot"}}}`)
	stuck := blocked("stuck")
	stuck.Annotations = annotated(model.OverrideAnnotation, "false")
	s.Deploy(blocked("frozen"), stuck)

	manager, prometheus := rig.FreeAddress(), rig.FreeAddress()
	rig.Start(t, rig.Command(rig.Tool(t, "alertmanager"), "--web.listen-address="+manager, "--cluster.listen-address=", "--storage.path="+t.TempDir(),
		"--config.file="+writeFile(t, "alertmanager.yml", "route: {receiver: nobody}\nreceivers: [{name: nobody}]")))
	firing := func(name string) (found alert, fires bool) {
		alerts := fetch[[]alert]("http://" + manager + "/api/v2/alerts")
		i := slices.IndexFunc(alerts, func(a alert) bool { return a.Labels["alertname"] == name })
		return append(alerts, alert{})[max(i, 0)], i >= 0
	}
	await := func(name string) (found alert) {
		t.Helper()
		rig.Await(t, name, func() (fires bool) { found, fires = firing(name); return fires })
		return found
	}

	proxy, all, harmOnly := s.NewProxy(t), rig.NewReceiver(t), rig.NewReceiver(t)
	agent := node.Start(rig.Launch{Proxy: proxy, Flags: []string{
		"--cluster-name=prod", all.Flag, harmOnly.Flag + " on=harm", "--webhook-url=http://" + manager + "/api/v2/alerts format=alertmanager",
	}})
	rules := string(rig.Must(os.ReadFile(filepath.Join(rig.Root(), "deploy/helm/monitoring/alerts.yaml")))(t))
	rig.Start(t, rig.Command(rig.Tool(t, "prometheus"), "--web.listen-address="+prometheus, "--storage.tsdb.path="+rig.TempDir(t),
		"--config.file="+writeFile(t, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs: [{job_name: lastcall, static_configs: [{targets: [%q]}]}]`,
			writeFile(t, "alerts.yaml", strings.ReplaceAll(rules, "for: 5m", "for: 2s")), manager, agent.Address()))))
	rig.Await(t, "a scrape", func() bool {
		type page struct{ Data struct{ Result []struct{} } }
		return len(fetch[page]("http://"+prometheus+"/api/v1/query?query=lastcall_api_up").Data.Result) > 0
	})
	// The rig's kubeconfig holds a token for an hour, which is rightly an alert.
	await("LastcallCredentialExpiring")
	assert.Len(t, fetch[[]alert]("http://"+manager+"/api/v2/alerts"), 1)

	node.Cloud.Spot(15 * time.Second)
	await("LastcallDrain")
	ours := await("LastcallDrainHarm")
	assert.Subset(t, ours.Labels, map[string]string{"cluster": "prod", "pool": "spot", "node": node.Name, "severity": "critical"})
	assert.Contains(t, ours.Annotations["summary"], node.Name+" (cluster prod, pool spot): 2 workloads down")
	rig.Await(t, "the drain's alert to end", func() bool { _, fires := firing("LastcallDrain"); return !fires })
	assert.Equal(t, all.AwaitResult(t), harmOnly.AwaitResult(t))

	node.Cloud.Break(cloud.Status(http.StatusInternalServerError))
	proxy.Set(rig.Resets)
	ofDrains, _, _ := strings.Cut(rules, "name: lastcall-reboots")
	for line := range strings.Lines(ofDrains) {
		if _, name, is := strings.Cut(strings.TrimSpace(line), "- alert: "); is {
			assert.Contains(t, await(name).Annotations["summary"], agent.Address())
		}
	}
}
