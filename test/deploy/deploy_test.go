// Package deploy tests what ships in deploy/ without a cluster.
package deploy

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/gate"
	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/test/tools"
)

func run(t *testing.T, program string, args ...string) (string, error) {
	path, err := tools.Find(t.Context(), program)
	require.NoError(t, err)
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestAlerts(t *testing.T) {
	output, err := run(t, "promtool", "test", "rules", "testdata/alerts_test.yaml")
	require.NoError(t, err, output)
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	monitor := health.NewMonitor("test", &health.Systemd{})
	monitor.SetSource("aws", nil)
	monitor.SetCredentialExpiry(time.Now())
	monitor.Report(report.Event{Type: report.NoticeHeard, Notice: &notice.Entry{}})
	page := httptest.NewRecorder()
	for _, handler := range []http.Handler{monitor.Handler(), gate.New(t.Context(), gate.Config{}).Handler()} {
		handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	}

	for _, path := range []string{"deploy/helm/monitoring/dashboard.json", "deploy/helm/monitoring/alerts.yaml", "docs/monitoring.md"} {
		content, err := os.ReadFile("../../" + path)
		require.NoError(t, err)
		require.Equal(t, path == "deploy/helm/monitoring/dashboard.json", json.Valid(content))
		names := regexp.MustCompile(`lastcall_\w+`).FindAllString(string(content), -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.Regexp(t, `(?m)^(# TYPE )?`+name+`[ {]`, page.Body.String(), path)
		}
	}
}

func TestChart(t *testing.T) {
	for values, c := range map[string]struct{ has, lacks []string }{
		"port=9740": {
			has:   []string{"runAsNonRoot: true", "--listen=127.0.0.1:9740", "verbs: [delete]", "deployments", "ValidatingAdmissionPolicy"},
			lacks: []string{"hostPath", "PodMonitor", "ResourceQuota", "PrometheusRule", "ConfigMap", "appArmor", "ClusterFirst", "lastcall-gate", "validatingwebhook"},
		},
		"gate.enabled=true,flags.surge=off,podMonitor.enabled=true": {
			has: []string{
				"replicas: 2", "podAntiAffinity", "kind: PodDisruptionBudget", "failurePolicy: Ignore", "kind: Secret", "caBundle: LS0t", "--gate-timeout=5m",
				"resources: [pods], verbs: [patch]", "serverName: lastcall-gate.kube-system.svc", `enable-ds-eviction: "false"`,
			},
			lacks: []string{"cert-manager"},
		},
		"gate.enabled=true,gate.certManager.enabled=true,gate.timeout=1m30s": {
			has:   []string{"inject-ca-from: kube-system/lastcall-gate", "dnsNames: [lastcall-gate.kube-system.svc]", "--gate-timeout=1m30s"},
			lacks: []string{"kind: Secret", "caBundle"},
		},
		"flags.override-budgets=false,flags.surge=off,flags.endpoint-delay=0": {
			has:   []string{"--override-budgets=false", "--endpoint-delay=0"},
			lacks: []string{"verbs: [delete]", "resources: [pods/status]", "deployments", "poddisruptionbudgets"},
		},
		"flags.override-budgets=false,flags.surge=off,flags.endpoint-delay=0.5s": {
			has: []string{"resources: [pods/status]", "poddisruptionbudgets"}, lacks: []string{"resources: [pods], verbs: [patch]"},
		},
		"flags.override-budgets=false,flags.surge=auto,flags.endpoint-delay=0s": {
			has: []string{"resources: [pods], verbs: [patch]", "statefulsets"}, lacks: []string{"resources: [pods/status]"},
		},
		"flags.dry-run=true": {lacks: []string{"verbs: [patch]", "verbs: [create]", "kind: Role\n"}},
		"flags.surge=off,flags.notify=true,flags.node-conditions=false": {has: []string{"resources: [pods], verbs: [patch]"}, lacks: []string{"resources: [nodes/status]"}},
		"updateStrategy.type=OnDelete":                                  {has: []string{"type: OnDelete"}, lacks: []string{"rollingUpdate"}},
		// As after helm upgrade --reuse-values from a release that lacks them.
		"gate=null,daemonSet=null,records=null,updateStrategy=null,podLabels=null,dashboard=null,prometheusRule=null,resourceQuota=null,flowSchemas=null,serviceAccount.create=null": {
			has: []string{"kind: DaemonSet", "kind: ServiceAccount", "kind: FlowSchema", "maxUnavailable: 10%"},
		},
		"flowSchemas.enabled=false":                {lacks: []string{"FlowSchema"}},
		"flags.max-concurrent=3":                   {has: []string{"lastcall-soft-drain-2"}},
		"flags.on={rebalance=drain,freeze=cordon}": {has: []string{`"--on=rebalance=drain"`, `"--on=freeze=cordon"`}},
		"flags.taint=example.com/going:NoSchedule": {has: []string{`,"example.com/going"]`}},
		"logind.enabled=true,flags.source=aws":     {has: []string{"runAsUser: 0", "path: /run/dbus, type: Directory", "--source=aws,logind", "appArmorProfile: {type: Unconfined}", "drop: [ALL]"}},
		"daemonSet.enabled=false":                  {has: []string{"kind: ServiceAccount", "ValidatingAdmissionPolicy"}, lacks: []string{"kind: DaemonSet"}},
		"logind.enabled=true,flags.reboot-sentinel=/run/reboot-required": {
			has: []string{"--reboot-sentinel=/sentinel/reboot-required", `path: "/run"`, "mountPath: /sentinel, readOnly: true"},
		},
		"flags.reboot-command=/tools/reboot -f,extraVolumeMounts[0].name=t,extraVolumeMounts[0].mountPath=/tools": {has: []string{"--reboot-command=/tools/reboot -f"}},
		"flags.blocking-pod-selector={app=a,app=b},flags.webhook-url={https://127.0.0.1/a on=harm}":               {has: []string{`"--blocking-pod-selector=app=b"`, "/a on=harm"}},
		"podMonitor.enabled=true":                           {has: []string{"kind: PodMonitor", "--listen=[$(POD_IP)]:9740"}, lacks: []string{"127.0.0.1"}},
		"webhook.secretName=s,webhook.headersKey=h":         {has: []string{"--webhook-url-file=/etc/lastcall/webhook/url", `secretName: "s"`, "LASTCALL_WEBHOOK_HEADER"}},
		"nodeSelector.pool=a,admissionPolicy.enabled=false": {has: []string{"pool: a", "kubernetes.io/os: linux"}, lacks: []string{"Admission"}},
	} {
		output, err := run(t, "helm", "template", "lastcall", "../../deploy/helm", "--namespace=kube-system", "--kube-version=1.34.0", "--set="+values)
		require.NoError(t, err, output)
		for _, part := range c.has {
			assert.Contains(t, output, part, values)
		}
		for _, part := range c.lacks {
			assert.NotContains(t, output, part, values)
		}
	}
	for values, fix := range map[string]string{
		"flags.reboot-sentinel=/run/reboot-required":                          "needs logind.enabled=true",
		"updateStrategy.rollingUpdate.maxSurge=1":                             "raise maxUnavailable",
		"gate.enabled=true,flags.dry-run=true":                                "turn one of the two off",
		"logind.enabled=true,flags.reboot-sentinel=/sentinel/reboot-required": "use /run/reboot-required",
		"logind.enabled=true,flags.reboot-sentinel=/run/reboot/":              "the whole path of a file",
		"flags.reboot-command=/bin/systemctl reboot":                          "set logind.enabled=true",
		"flags.lock-release-delay=1h":                                         "use flags.reboot-cooldown",
		"flags.reboot-setle=1m":                                               "reboot-settle",
		"flags.webhook-url=slack://hook:T-B-X@webhook":                        "must start with https://",
		"serviceAccount.create=false":                                         "needs serviceAccount.name",
	} {
		output, err := run(t, "helm", "template", "../../deploy/helm", "--kube-version=1.34.0", "--set="+values)
		require.Error(t, err, values)
		assert.Contains(t, output, fix)
	}
	for _, values := range []string{"flag.surge=all", "flags.surge=some", "flags.listen=:1", "port=http", "gate.timeout=0s", "gate.timeout=soon", "gate.replicas=1"} {
		output, err := run(t, "helm", "template", "../../deploy/helm", "--kube-version=1.34.0", "--set="+values)
		require.Error(t, err, values)
		assert.Contains(t, output, "schema", values)
	}
}
