//go:build node

package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// machine is a box with real systemd that is a scene's node. Its pods are
// simulated outside the box, and die when it does.
type machine struct {
	*rig.Scene
	t          *testing.T
	dir, files string
	proxy      *rig.Proxy
}

// newMachine boots a box that has joined the cluster as kubeadm would leave it,
// and installs the package.
func newMachine(t *testing.T) *machine { return bootMachine(t, false) }

// bootMachine can put a proxy before the API server. Only a token passes
// through that, so such a machine has no kubelet's credential.
func bootMachine(t *testing.T, proxied bool, settings ...string) *machine {
	t.Parallel()
	return bootNode(t, cluster.NewScene(t), proxied, settings...)
}

func bootNode(t *testing.T, s *rig.Scene, proxied bool, settings ...string) *machine {
	m := &machine{Scene: s, t: t, dir: filepath.Join(rig.TempDir(t), "box"), files: rig.TempDir(t)}
	require.NoError(t, os.Chmod(m.files, 0o755))
	pem := m.KubeletPEM(t, m.Node.Name, time.Hour)
	server, user := m.URL, api.AuthInfo{ClientCertificateData: pem, ClientKeyData: pem}
	if proxied {
		m.proxy = m.NewProxy(t)
		server, user = m.proxy.URL, m.AdminToken()
	}
	m.put("etc/kubernetes/kubelet.conf", rig.Must(os.ReadFile(m.Kubeconfig(t, server, user)))(t))
	m.put("etc/default/lastcall", []byte(strings.Join(append(settings,
		"LASTCALL_NODE_NAME="+m.Node.Name, `LASTCALL_SOURCE="logind,gcp" `, "LASTCALL_METADATA_URL="+m.Node.Cloud.URL,
		"LASTCALL_LISTEN=none", "LASTCALL_OVERRIDE_BUDGETS=YES", "LASTCALL_SHUTDOWN_WINDOW=30", ""), "\r\n")))
	debs := rig.Must(filepath.Glob(filepath.Join(rig.Root(), "dist", "lastcall_*_"+runtime.GOARCH+".deb")))(t)
	require.Len(t, debs, 1)
	m.put("root/lastcall.deb", rig.Must(os.ReadFile(debs[0]))(t))

	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := exec.Command(m.script(), "exec", m.dir, "journalctl", "-u", "lastcall", "-u", "kubelet", "-u", "containerd", "-n", "80").CombinedOutput()
			t.Logf("%s", journal)
		}
		m.down()
	})
	m.boot()
	return m
}

func (m *machine) put(path string, content []byte) {
	require.NoError(m.t, os.MkdirAll(filepath.Dir(filepath.Join(m.files, path)), 0o755))
	require.NoError(m.t, os.WriteFile(filepath.Join(m.files, path), content, 0o600))
}

func (*machine) script() string { return filepath.Join(rig.Root(), "test", "node", "box.sh") }

// boot starts from a clean root each time, so it installs the package again.
func (m *machine) boot() {
	up := exec.Command(m.script(), "up", m.dir)
	up.Env = append(os.Environ(), "BOX_FILES="+m.files, fmt.Sprintf("BOX_NETNS=/proc/%d/ns/net", os.Getpid()))
	rig.Shell(m.t, up)
	m.sh("dpkg --force-confold -i /root/lastcall.deb")
	m.awaitLock()
}

func (m *machine) down() {
	down := exec.Command(m.script(), "down", m.dir)
	down.Env = append(os.Environ(), "BOX_GRACE=0")
	_ = down.Run() // It fails when it has to kill the box, as intended here.
}

func (m *machine) try(script string) (string, error) {
	output, err := exec.Command(m.script(), "exec", m.dir, "sh", "-c", script).CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

// sh runs a script inside the box, the only place where power commands may run.
func (m *machine) sh(script string) string {
	m.t.Helper()
	output, err := m.try(script)
	require.NoError(m.t, err, "%s: %s", script, output)
	return output
}

func (m *machine) await(script, part string) {
	m.t.Helper()
	rig.Await(m.t, fmt.Sprintf("%q from %s", part, script), func() bool {
		output, _ := m.try(script)
		return strings.Contains(output, part)
	})
}

func (m *machine) awaitLock() { m.await("systemd-inhibit --list", "lastcall") }

// setLimit overrides the packaged drop-in, as the guide says to.
func (m *machine) setLimit(seconds int) {
	m.sh(fmt.Sprintf(`mkdir -p /etc/systemd/logind.conf.d && printf '[Login]\nInhibitDelayMaxSec=%d\n' >/etc/systemd/logind.conf.d/zz-lastcall.conf &&
		systemctl kill -s HUP --kill-who=main systemd-logind`, seconds))
	m.await(limitQuery, fmt.Sprintf("t %d000000", seconds))
}

const limitQuery = "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager InhibitDelayMaxUSec"

// awaitOff waits for the box to end, kills its pods, and returns the time.
func (m *machine) awaitOff() time.Time {
	pid := strings.TrimSpace(string(rig.Must(os.ReadFile(filepath.Join(m.dir, "pid")))(m.t)))
	rig.Await(m.t, "the machine to go", func() bool { _, err := os.Stat("/proc/" + pid); return err != nil })
	m.Node.Die()
	return time.Now()
}

func (m *machine) requireAllClean(count int) {
	m.t.Helper()
	require.Len(m.t, rig.Filter(m.Node.Lives(), func(l rig.Life) bool { return l.Clean }), count, "%+v", m.Node.Lives())
}
