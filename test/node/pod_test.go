//go:build node

package node

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// trainer looks at its notice ten times a second, and takes a second to checkpoint.
func trainer(name string, annotations map[string]string) rig.App {
	annotations[model.NotifyAnnotation] = "true"
	return rig.App{Name: name, Kind: rig.Job, Grace: 30 * second, Annotations: annotations, Edit: func(p *corev1.PodTemplateSpec) {
		container("/share/out", "trap ': >/out/"+name+".term; exit' TERM; until [ -s /lastcall/notice ]; do /busybox sleep 0.1; done; "+
			"/busybox cp /lastcall/notice /out/"+name+".notice; /busybox sleep 1; : >/out/"+name+".checkpoint")(p)
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "lastcall", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{{Path: "notice", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['lastcall/notice']"}}},
		}}})
		p.Spec.Containers[0].VolumeMounts = append(p.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "lastcall", MountPath: "/lastcall"})
	}}
}

func TestAPodHoldsAPoweroffWhileAContainerCheckpoints(t *testing.T) {
	m, out := joinMachine(t)
	m.sh("dpkg -P lastcall")
	m.setLimit(30)
	m.Deploy(trainer("plain", map[string]string{}), trainer("late", map[string]string{model.EvictAnnotation: "late"}))
	values := []string{
		apiServerValues(t, cluster, "env"), "--set=image.repository=localhost/lastcall,image.tag=" + version + ",nodeSelector.scene=" + m.Name,
		"--set=port=9741,flags.source=none,flags.metadata-url=" + m.Node.Cloud.URL,
	}

	// This is what kubectl exec has the runtime do.
	m.installChart("trial", append(values, "--set=flags.dry-run=true")...)
	const exec = `PATH=/share/bin; ctr -n k8s.io tasks exec --exec-id $$ $(ctr -n k8s.io containers ls -q 'labels."io.kubernetes.container.name"==lastcall') `
	m.await(exec+"lastcall version", version)
	assert.Contains(t, m.sh(exec+"lastcall doctor"), "taken from the agent")

	m.installChart("trial", append(values, "--set=logind.enabled=true")...)
	m.awaitLock()
	m.sh("systemctl poweroff")
	m.awaitOff()
	stored := m.Node.State()
	assert.Equal(t, record.Complete, stored.LastResult.Ending)
	for _, name := range []string{"plain", "late"} {
		written := func(suffix string) time.Time { return rig.Must(os.Stat(filepath.Join(out, name+suffix)))(t).ModTime() }
		var told struct {
			Kind             string
			Deadline, StopAt time.Time
		}
		require.NoError(t, json.Unmarshal(rig.Must(os.ReadFile(filepath.Join(out, name+".notice")))(t), &told))
		assert.Equal(t, "shutdown", told.Kind)
		assert.Equal(t, stored.Deadline.Truncate(second), told.Deadline)
		assert.True(t, written(".checkpoint").Before(written(".term")), name)
		assert.False(t, written(".term").Before(told.StopAt), name)
		t.Logf("%s read the notice %s after the agent heard it, and got SIGTERM %s later",
			name, written(".notice").Sub(stored.Started).Round(time.Millisecond), written(".term").Sub(written(".notice")).Round(time.Millisecond))
	}
}
