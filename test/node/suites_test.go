//go:build node

package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/test/rig"
	"github.com/lastcall-agent/lastcall/test/traffic"
)

const (
	// The controls have no pod on the node that dies.
	control        = "control"
	proxiedControl = "proxy-control"
	longRequests   = "long-requests"
	keptToNginx    = "nginx-kept"
)

// service is an app, and the requests that it gets.
type service struct {
	rig.App
	stream traffic.Stream
	// proxied means that they come through Traefik.
	proxied bool
}

// shape changes a service as a chart would.
type shape func(*service)

func servicesOf(t *testing.T, suite rig.Suite, doomed, spare *rig.Node) []service {
	lone, pair, elsewhere := []*rig.Node{doomed}, []*rig.Node{doomed, spare}, []*rig.Node{spare}
	if suite == rig.PlainServices {
		return []service{
			server("three", []*rig.Node{doomed, doomed, doomed}, func(s *service) { s.Budgets = rig.MaxUnavailable(1) }),
			server("lone", lone),
			server("guarded", lone, func(s *service) { s.Budgets = rig.MinAvailable(1) }),
			server("spread", pair),
			server("sleeper", pair, func(s *service) { s.PreStop = 5 * second }),
			server(control, elsewhere),
		}
	}
	return []service{
		server("late-probe", lone, takes("1s", "20ms"), probed(10, 10)),
		server("rare-probe", lone, probed(0, 10)),
		server("slow-lone", lone, takes("17s", "20ms")),
		server("slow-pair", pair, takes("17s", "20ms")),
		server("anti-affinity", pair, avoidsItsLike),
		server("strict-spread", pair, spreadsStrictly),
		server("sidecar-hook", pair, hasHookedSidecar),
		server(longRequests, pair, takes("5s", "20s"), func(s *service) { s.stream.Timeout = 22 * second }),
		server("nginx-quit", pair, runsNginx(t), quitsInItsHook),
		server(keptToNginx, lone, runsNginx(t), func(s *service) { s.stream.KeepAlive = true }),
		server("proxy-lone", lone, proxied),
		server("proxy-stateful", pair, proxied, func(s *service) { s.Kind = rig.StatefulSet }),
		server(proxiedControl, elsewhere, proxied),
		server(control, elsewhere),
	}
}

// server starts in 5 s, and is probed every second.
func server(name string, on []*rig.Node, shapes ...shape) service {
	s := service{App: rig.Stock(name, on...), stream: traffic.Stream{Name: name, Timeout: 2 * second}}
	s.Edit = func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers = []corev1.Container{{
			Name: "app", Image: testImage, Command: []string{"/traffic", "serve", "5s", "20ms"},
			ReadinessProbe: &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}}},
			// Without a request, a pod starves on a busy machine.
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m")}},
		}}
	}
	for _, apply := range shapes {
		apply(&s)
	}
	return s
}

// edit adds to what the service's pod template has so far.
func (s *service) edit(more func(spec *corev1.PodSpec, app *corev1.Container)) {
	before := s.Edit
	s.Edit = func(p *corev1.PodTemplateSpec) {
		before(p)
		more(&p.Spec, &p.Spec.Containers[0])
	}
}

func (s *service) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": s.Name}}
}

func takes(start, work string) shape {
	return func(s *service) {
		s.edit(func(_ *corev1.PodSpec, app *corev1.Container) {
			app.Command = []string{"/traffic", "serve", start, work}
		})
	}
}

func probed(delay, period int32) shape {
	return func(s *service) {
		s.edit(func(_ *corev1.PodSpec, app *corev1.Container) {
			app.ReadinessProbe.InitialDelaySeconds = delay
			app.ReadinessProbe.PeriodSeconds = period
		})
	}
}

func proxied(s *service) {
	s.proxied = true
	s.stream.KeepAlive = true
}

func avoidsItsLike(s *service) {
	s.edit(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: s.selector()}},
		}}
	})
}

func spreadsStrictly(s *service) {
	s.edit(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: s.selector(), MatchLabelKeys: []string{"pod-template-hash"},
		}}
	})
}

func hook(command ...string) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
}

// hasHookedSidecar is like Istio's proxy, whose hook does not sleep.
func hasHookedSidecar(s *service) {
	s.edit(func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.InitContainers = []corev1.Container{{
			Name: "proxy", Image: testImage, RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Lifecycle: hook("/busybox", "true"),
		}}
	})
}

func quitsInItsHook(s *service) {
	s.edit(func(_ *corev1.PodSpec, app *corev1.Container) {
		app.Lifecycle = hook(append(nginxCommand(), "-s", "quit")...)
	})
}

func nginxCommand() []string { return []string{"/nginx", "-e", "stderr", "-c", "/nginx.conf"} }

const nginxConfig = `daemon off;
pid /tmp/nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path /tmp/body;
	fastcgi_temp_path /tmp/fastcgi;
	proxy_temp_path /tmp/proxy;
	scgi_temp_path /tmp/scgi;
	uwsgi_temp_path /tmp/uwsgi;
	server {
		listen 8080;
		location / { return 200; }
	}
}
`

// runsNginx mounts the program, and the machine's libraries, read-only.
func runsNginx(t *testing.T) shape {
	config := filepath.Join(rig.TempDir(t), "nginx.conf")
	require.NoError(t, os.WriteFile(config, []byte(nginxConfig), 0o644))
	mounts := map[string]string{"nginx": rig.Tool(t, "nginx"), "nginx.conf": config, "lib": "/usr/lib"}
	if _, err := os.Stat("/lib64"); err == nil {
		mounts["lib64"] = "/lib64"
	}
	return func(s *service) {
		s.edit(func(spec *corev1.PodSpec, app *corev1.Container) {
			app.Command = nginxCommand()
			app.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(1000))}
			spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			app.VolumeMounts = []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}}
			for target, source := range mounts {
				name := strings.ReplaceAll(target, ".", "-")
				spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: source}}})
				app.VolumeMounts = append(app.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + target, ReadOnly: true})
			}
		})
	}
}
