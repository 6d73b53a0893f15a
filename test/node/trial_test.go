//go:build node

package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
	"github.com/lastcall-agent/lastcall/test/traffic"
)

const (
	metadataAddress = "127.0.0.1:1338"
	// rate is how many requests each Service gets in a second. It leaves two slow cores
	// room for a drain that starts all replacements at once.
	rate = 20
	// warmUp is how long the load runs before the notice.
	warmUp = 2 * second
	// maxStarved is how many trials may be repeated before the machine is to blame.
	maxStarved = 4
	// maxLag is what Traefik, which takes 2 s, leaves the control plane of a hold.
	maxLag = second / 2
)

// trafficRig is a control plane of its own on the bridge, with the chart installed.
type trafficRig struct {
	cluster         *rig.Cluster
	image           string
	trials, starved int
}

func newTrafficRig(t *testing.T) *trafficRig {
	addBridge(t)
	image := prepareKubelets(t)
	c := rig.StartCluster(t, rig.Options{Empty: true, Address: bridgeAddress, StockRates: true})
	c.Helm(t, "install", "lastcall", "--namespace=kube-system", "--set=image.repository=localhost/lastcall,image.tag="+version,
		"--set=flags.source=aws,flags.metadata-url=http://"+metadataAddress, "--set="+*trafficValues, apiServerValues(t, c, "env"))
	return &trafficRig{cluster: c, image: image}
}

// trial is one loss of a node. The load runs on for the aftermath once it has died.
type trial struct {
	suite             rig.Suite
	drainer           rig.Drainer
	window, aftermath time.Duration
}

type outcome struct {
	rig.Loss
	failures failures
	// inFlight counts those that nginx took with it, on kept connections, as it exited at SIGTERM.
	inFlight int
	// lagged means that requests failed behind Traefik while the control plane lagged.
	lagged bool
	scene  *rig.Scene
	node   *rig.Node
	// foreseen is what plan said before the notice.
	foreseen string
}

// measure repeats a trial until the machine has had the CPU for it, and judges that one.
func (g *trafficRig) measure(t *testing.T, name string, tr trial, judge func(*testing.T, outcome)) {
	for again := true; again && !t.Failed(); g.trials++ {
		again = false // -run may leave the trial out.
		t.Run(name, func(t *testing.T) {
			o := loseANode(t, g.cluster.EmptyScene(t), g.image, g.trials, tr)
			again = o.failures.starved() || o.lagged
			if !again {
				judge(t, o)
				return
			}
			g.starved++
			t.Logf("starved of CPU, and not counted: %s", o.failures)
			require.LessOrEqual(t, g.starved, maxStarved, "this machine is too busy to measure on")
		})
	}
}

// apiServerValues stand in for the API server's Service, which nothing routes.
func apiServerValues(t *testing.T, c *rig.Cluster, env string) string {
	server := rig.Must(url.Parse(c.URL))(t)
	return fmt.Sprintf("--set-string=%[1]s[0].name=KUBERNETES_SERVICE_HOST,%[1]s[0].value=%[2]s,%[1]s[1].name=KUBERNETES_SERVICE_PORT,%[1]s[1].value=%[3]s",
		env, server.Hostname(), server.Port())
}

// enableGate runs the chart's gate on the hosts, until t ends.
func enableGate(t *testing.T, s *rig.Scene, hosts ...*host) {
	for _, h := range hosts { // The API server calls its pods.
		sh(t, "ip route add %s via %s", h.podCIDR, h.ip)
	}
	upgrade := func(values ...string) {
		s.Helm(t, "upgrade", "lastcall", append(values, "--namespace=kube-system", "--reuse-values")...)
	}
	upgrade("--set=gate.enabled=true,gate.nodeSelector.scene="+s.Name, apiServerValues(t, s.Cluster, "gate.env"))
	t.Cleanup(func() { upgrade("--set=gate.enabled=false") })
	s.Kubectl(t, "rollout", "status", "deployment/lastcall-gate", "--namespace=kube-system", "--timeout=90s")
	s.AwaitGate()
}

// failures are the requests that failed, in seconds after the notice, by Service.
type failures map[string][]float64

func (f failures) String() string {
	var lines strings.Builder
	for service, times := range f {
		fmt.Fprintf(&lines, "\n  %s: %d, from %.1f to %.1f s", service, len(times), slices.Min(times), slices.Max(times))
	}
	return lines.String()
}

// starved reports whether a request failed that no drain could have harmed.
func (f failures) starved() bool {
	// A long request that was sent before the notice ends well after it.
	early := func(name string) bool { return name != longRequests && slices.Min(f[name]) <= 0 }
	return len(f[control])+len(f[proxiedControl]) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(f)), early)
}

// nodePair is two real nodes, each with its agent. The spare one has kube-proxy.
type nodePair struct {
	scene                 *rig.Scene
	doomed, spare         *rig.Node
	doomedHost, spareHost *host
	doomedMachine         *rig.Process
}

func bootPair(t *testing.T, s *rig.Scene, image string, run int) nodePair {
	boot := func(name string, h, peer *host) (*rig.Node, *rig.Process) {
		h.sh("ip route add %s via %s", peer.podCIDR, peer.ip)
		node := s.Adopt(s.Name+"-"+name, cloud.NewOn(h.listen(metadataAddress)))
		cmd := h.command(kubeletCommand(t, s, node.Name, image)...)
		cmd.Env = append(cmd.Env, "NODE_IP="+h.ip, "POD_CIDR="+h.podCIDR)
		return node, rig.Start(t, cmd)
	}
	t.Cleanup(func() {
		s.Kubectl(t, "delete", "nodes,deployments,statefulsets,services", "--namespace="+s.Name, "--all")
	})
	doomedHost, spareHost := addHost(t, 2*run+1), addHost(t, 2*run+2)
	doomed, doomedMachine := boot("doomed", doomedHost, spareHost)
	spare, _ := boot("spare", spareHost, doomedHost)
	// With these zeros it leaves the whole machine's connection tracking alone.
	rig.Start(t, spareHost.command(rig.Tool(t, "kube-proxy"), "--kubeconfig="+s.Admin, "--hostname-override="+spare.Name, "--proxy-mode=iptables",
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
		"--conntrack-udp-timeout=0", "--conntrack-udp-timeout-stream=0", "--oom-score-adj=0", "--iptables-localhost-nodeports=false"))
	p := nodePair{s, doomed, spare, doomedHost, spareHost, doomedMachine}
	p.awaitAgents(t, "both nodes", func(rig.Life) bool { return true })
	return p
}

func (p nodePair) awaitAgents(t *testing.T, what string, holds func(rig.Life) bool) {
	ours := func(l rig.Life) bool { return strings.HasPrefix(l.Node, p.scene.Name+"-") && holds(l) }
	rig.Await(t, what, func() bool { return len(rig.Filter(p.scene.Lives(metav1.NamespaceSystem), ours)) == 2 })
}

// deploy returns once the services and the agents are Ready.
func (p nodePair) deploy(t *testing.T, services []service) (apps []rig.App) {
	for _, service := range services {
		apps = append(apps, service.App)
	}
	p.scene.Deploy(apps...)
	p.awaitAgents(t, "both agents", func(l rig.Life) bool { return l.Ready })
	return apps
}

// loseANode sends requests to the Services of a suite while one of two nodes dies.
func loseANode(t *testing.T, s *rig.Scene, image string, run int, tr trial) outcome {
	p := bootPair(t, s, image, run)
	doomed := p.doomed
	services := servicesOf(t, tr.suite, doomed, p.spare)
	apps := p.deploy(t, services)
	if tr.drainer == rig.GatedKubectl {
		enableGate(t, s, p.doomedHost, p.spareHost)
	}
	meter := s.Meter(apps...)
	client := func(lasts time.Duration, streams []traffic.Stream) *rig.Process {
		return rig.Start(t, p.spareHost.command(filepath.Join(filepath.Dir(image), "traffic"), "load", lasts.String(), rig.JSON(t, streams)))
	}
	streams := route(t, s, p.spareHost, services)
	rig.Await(t, "the proxy's routes", func() bool {
		probe := client(second/4, rig.Filter(streams, func(stream traffic.Stream) bool { return stream.Host != "" }))
		return probe.AwaitExit(t) == 0 && probe.Output() == ""
	})
	foreseen := rig.Shell(t, rig.Command(s.Binary, "plan", doomed.Name, "--window="+tr.window.String(), "--kubeconfig="+s.Admin))
	// kube-proxy needs up to a second. The rest moves the notice through the
	// kubelet's 10 s tick, so that in some run the tick comes during the hold.
	time.Sleep(time.Duration(1+run%5) * 2 * second)

	load := client(warmUp+tr.window+tr.aftermath, streams)
	time.Sleep(warmUp)
	noticed := time.Now()
	deadline := noticed.Add(tr.window)
	switch tr.drainer { // An agent that gets no notice does nothing.
	case rig.Lastcall:
		deadline = doomed.Cloud.Spot(tr.window)
	case rig.KubectlDrain, rig.GatedKubectl:
		rig.Start(t, rig.KubectlCommand(t, s.Admin, "drain", doomed.Name, "--ignore-daemonsets", "--delete-emptydir-data"))
	case rig.NoDrainer:
	}
	time.Sleep(time.Until(deadline))
	sh(t, "ip link set %s down", p.doomedHost.link) // First, so that no last packet gets out.
	doomed.Die()
	p.doomedMachine.Stop(syscall.SIGKILL)
	require.Zero(t, load.AwaitExit(t), load.Output())

	o := outcome{scene: s, node: doomed, foreseen: foreseen, failures: failures{}, Loss: rig.Loss{
		Match: rig.Match{Suite: tr.suite, Window: tr.window}, Drainer: tr.drainer, Lost: len(doomed.Present()), Overridden: rig.Overridden(doomed.Lives()),
	}}
	for _, app := range apps {
		o.Down += meter.Below(app.Name, 1)
	}
	for lines := json.NewDecoder(strings.NewReader(load.Output())); lines.More(); {
		var failure traffic.Failure
		require.NoError(t, lines.Decode(&failure))
		o.failures[failure.Stream] = append(o.failures[failure.Stream], failure.At.Sub(noticed).Seconds())
		o.Failed++
		if failure.Stream == keptToNginx && failure.Kept {
			o.inFlight++
		}
	}
	for _, service := range services {
		if service.proxied && len(o.failures[service.Name]) > 0 {
			o.lagged = o.lagged || slices.ContainsFunc(doomed.Lives(service.Name), func(l rig.Life) bool { return meter.Lag(l) > maxLag })
		}
	}
	for _, life := range doomed.Lives() {
		var marks []string
		for _, at := range life.Withdrawals {
			marks = append(marks, fmt.Sprintf("%.1f", at.Sub(noticed).Seconds()))
		}
		t.Logf("%-14s unready at %v s, told at %.1f s with grace %s", life.App, marks, life.Told.Sub(noticed).Seconds(), life.Grace)
	}
	return o
}
