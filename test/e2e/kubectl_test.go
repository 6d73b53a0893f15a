package e2e

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// furnish puts one pod of a named kind on a node, as an app of the given name.
func furnish(t *testing.T, s *rig.Scene, node *rig.Node, kind, name string) {
	app := rig.App{Name: name, Kind: rig.Loose, Node: node}
	switch kind {
	case "bare", "finished", "orphan", "custom":
		app.Kind = rig.Bare
	case "mirror":
		app.Kind = rig.Mirror
	case "blocked":
		app.Budgets = rig.MinAvailable(1)
	case "twice":
		app.Budgets = append(rig.MinAvailable(0), rig.MinAvailable(0)...)
	case "stuck":
		app.StopsIn, app.Grace = rig.Never, second
	case "unsafe":
		app.Annotations = annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")
	}
	app.Edit = func(p *corev1.PodTemplateSpec) {
		p.Labels["kind"] = kind
		if kind == "emptydir" || kind == "finished" {
			withEmptyDir(p)
		}
		if version, daemon := map[string]string{"orphan": "apps/v1", "custom": "example.com/v1"}[kind]; daemon {
			p.OwnerReferences = []metav1.OwnerReference{
				// The garbage collector cannot resolve this owner, and so leaves the pod.
				{APIVersion: "example.com/v1", Kind: "Unknown", Name: "x", UID: "2"},
				{APIVersion: version, Kind: "DaemonSet", Name: "gone", UID: "1", Controller: new(true)},
			}
		}
	}
	s.Deploy(app)
	if kind == "finished" {
		rig.Must(s.CoreV1().Pods(s.Name).Patch(t.Context(), name+"-0", types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status"))(t)
	}
}

// Every node also has a DaemonSet pod, that of the shipped manifest.
func TestDrainDoesWhatKubectlDoes(t *testing.T) {
	t.Parallel()
	const ds = "--ignore-daemonsets "
	for _, c := range []struct {
		pods, flags string
		succeeds    bool
	}{
		{"owned", "", false},
		{"owned mirror finished unsafe custom", ds, true},
		{"owned bare", ds, false},
		{"owned emptydir", ds + "--force", false},
		{"owned orphan", ds, false},
		{"bare emptydir orphan", ds + "--force --delete-emptydir-data --grace-period=3", true},
		{"owned bare", "--pod-selector=kind=owned", true},
		{"owned blocked", ds + "--timeout=8s", false},
		{"owned blocked", ds + "--disable-eviction", true},
		{"owned twice", ds, false},
		{"owned blocked", ds + "--dry-run=client", true},
		{"owned", ds + "--dry-run=server", true},
		{"owned", ds + "--dry-run=true", true},
		{"owned emptydir", "--ignore_daemonsets --delete_emptydir_data --dry-run=false -n other -v=0 --request-timeout=30s", true},
		{"owned", ds + "--as=nobody", false},
		{"owned", ds + "--as=somebody --as-group=system:masters", true},
		{"stuck", ds + "--skip-wait-for-delete-timeout=1", true},
	} {
		t.Run(c.pods+" "+c.flags, func(t *testing.T) {
			s, theirs := scene(t)
			if rig.Oldest() { // Its kubectl takes every kind of DaemonSet for the built-in one.
				c.pods = strings.TrimSuffix(c.pods, " custom")
			}
			ours := s.AddNode("b")
			type outcome struct {
				Code     int
				Cordoned bool
				Told     []string
			}
			drain := func(node *rig.Node, side string, run func(args ...string) (string, int)) outcome {
				for kind := range strings.FieldsSeq(c.pods) {
					furnish(t, s, node, kind, side+"-"+kind)
				}
				node.Credential() // It waits for the DaemonSet pod.
				if c.pods == "stuck" {
					node.Die()
				}
				output, code := run(append([]string{"drain", "-l", corev1.LabelHostname + "=" + node.Name}, strings.Fields(c.flags)...)...)
				t.Log(output)
				o := outcome{Code: code, Cordoned: node.Get().Spec.Unschedulable}
				for kind := range strings.FieldsSeq(c.pods) {
					pods := s.Pods(side + "-" + kind)
					if len(pods) == 0 || pods[0].DeletionTimestamp != nil {
						rig.Await(t, "the kubelet to catch up", func() bool { return len(node.Told(side+"-"+kind)) == 1 })
						o.Told = append(o.Told, fmt.Sprint(kind, " ", node.Told(side + "-" + kind)[0].Grace.Round(time.Second)))
					}
				}
				slices.Sort(o.Told)
				return o
			}

			want := drain(theirs, "theirs", func(args ...string) (string, int) {
				cmd := rig.KubectlCommand(t, s.Admin, args...)
				output, _ := cmd.CombinedOutput() // The exit code tells.
				return string(output), cmd.ProcessState.ExitCode()
			})
			require.Equal(t, c.succeeds, want.Code == 0, "kubectl itself")
			// kubectl has dropped the flag's old name, which lastcall keeps.
			c.flags = strings.Replace(c.flags, "emptydir-data", "local-data", 1)
			assert.Equal(t, want, drain(ours, "ours", func(args ...string) (string, int) { return lastcall(s, args...) }))
		})
	}
}

// Each flag that kubectl lists is given to both programs, with a value that works.
func TestEveryFlagOfKubectlIsTaken(t *testing.T) {
	s, node := scene(t)
	pem := writeFile(t, "admin.pem", string(s.As(t, s.Name, "system:masters").ClientCertificateData))
	lines := map[string]string{
		"as": "--as=x --as-group=system:masters", "as-group": "--as=x --as-group=system:masters", "as-uid": "--as=x --as-group=system:masters --as-uid=1",
		"cache-dir": "--cache-dir=" + t.TempDir(), "certificate-authority": "--certificate-authority=" + filepath.Join(s.Dir, "ca.crt"),
		"client-certificate": "--client-certificate=" + pem + " --client-key=" + pem, "client-key": "--client-certificate=" + pem + " --client-key=" + pem,
		"kuberc":  "--kuberc=" + writeFile(t, "kuberc", "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n"),
		"cluster": "--cluster=rig", "context": "--context=rig", "user": "--user=rig", "kubeconfig": "--kubeconfig=" + s.Admin,
		"namespace": "-n other", "server": "-s " + s.URL, "token": "--token=" + s.AdminToken().Token, "v": "-v 1", "dry-run": "--dry-run=client",
	}
	help := s.Kubectl(t, "options") + s.Kubectl(t, "drain", "--help")
	flags := regexp.MustCompile(`(?m)^    (?:-., )?--([a-z-]+)=(.*):$`).FindAllStringSubmatch(help, -1)
	require.Greater(t, len(flags), 35)
	var all []string
	for _, flag := range flags {
		line := cmp.Or(lines[flag[1]], "--"+flag[1]+"="+strings.Trim(flag[2], "'[]"))
		all = append(all, strings.Fields(line)...)
	}
	for _, name := range []string{"no/", "Node/", "nodes.v1./"} {
		args := slices.Concat([]string{"drain", name + node.Name}, all, []string{"--ignore-daemonsets", "--timeout=-1s"})
		assert.Contains(t, s.Kubectl(t, args...), node.Name+" drained (dry run)")
		output, code := lastcall(s, args...)
		assert.Zero(t, code, output)
		assert.Contains(t, output, node.Name+" drained (dry run)")
	}
}

func TestKubectlsConnectionFlagsTakeEffect(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web", StopsIn: 5 * second})
	for line, want := range map[string]string{
		"--token=wrong --kubeconfig=" + s.Admin: "Unauthorized", "--user=absent": "absent", "--as=nobody": `User "nobody" cannot`,
		"--request-timeout=soon": "timeout value",
	} {
		output, code := lastcall(s, append([]string{"cordon", node.Name}, strings.Fields(line)...)...)
		assert.Equal(t, 1, code, line)
		assert.Contains(t, output, want, line)
	}

	// There is no kubeconfig, the flags come first, and the pod outlasts a request.
	output := rig.Shell(t, rig.Command(s.Binary, "--insecure-skip-tls-verify", "-s", s.URL, "--token", s.AdminToken().Token, "-n", "other",
		"drain", node.Name, "--ignore-daemonsets", "--request-timeout=3s", "--timeout=-1s", "-v=6"))
	requireClean(t, node.AwaitGone("web"), 1)
	assert.Contains(t, output, "/eviction")
	assert.NotContains(t, output, s.AdminToken().Token)
}

func TestRefusalListsEveryPodWithItsFlag(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "both", Kind: rig.Bare, Edit: withEmptyDir}, rig.App{Name: "daemon", Kind: rig.DaemonSet})
	output, code := lastcall(s, "drain", node.Name)
	assert.Equal(t, 1, code)
	for _, flag := range []string{"--force", "--delete-emptydir-data", "--ignore-daemonsets"} {
		assert.Contains(t, output, "use "+flag)
	}
	assert.Equal(t, 2, strings.Count(output, "both-0"))
	assert.Empty(t, node.Told())
}
