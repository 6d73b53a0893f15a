package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/test/certs"
	"github.com/lastcall-agent/lastcall/test/tools"
)

// AgentUser is the service account of the shipped manifest.
const AgentUser = "system:serviceaccount:kube-system:lastcall"

// ServiceRange holds the addresses of Services.
const ServiceRange = "10.96.0.0/16"

const criticalNeedsQuota = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]
`

// Oldest reports whether the cluster is of the oldest version that the chart takes.
func Oldest() bool { return strings.HasPrefix(tools.KubernetesVersion(), "1.30.") }

// Cluster is a running control plane.
type Cluster struct {
	*kubernetes.Clientset
	URL string
	// Admin is the path of a kubeconfig that may do anything.
	Admin string
	// Binary is the lastcall that scenes run.
	Binary string
	Dir    string

	etcd       string
	adminToken string
	ca         clientCA
	kubelets   *kubelets
	scenes     atomic.Int32
	audit      auditLog
	gate       shippedGate
}

// Options configures a cluster.
type Options struct {
	// Race builds lastcall with the race detector.
	Race bool
	// Binary, if set, is a lastcall that has been built already.
	Binary string
	// Empty leaves out deploy/daemonset.yaml.
	Empty bool
	// Address is the API server's, for nodes in network namespaces of their
	// own. By default it is loopback.
	Address string
	// StockRates leaves the controllers and the scheduler their request rates.
	StockRates bool
	// Roomy has the control plane use more memory, and so less CPU, than it would.
	Roomy bool
	// CriticalNeedsQuota admits a node-critical pod only under a quota for its class, as GKE does.
	CriticalNeedsQuota bool
	// GuardsOwners lets only those who may delete an object change its owners, as OpenShift does.
	GuardsOwners bool
	// Rollouts defines Argo's resource.
	Rollouts bool
	// Still leaves out the controllers, the scheduler and the kubelets, so that objects stay as they are stored.
	Still bool
}

// StartCluster starts a control plane that lasts as long as t.
func StartCluster(t T, o Options) *Cluster {
	c := &Cluster{Binary: o.Binary, Dir: TempDir(t), adminToken: rand.Text(), audit: auditLog{seen: map[string]bool{}}}
	if c.Binary == "" {
		c.Binary = Build(t, o.Race)
	}
	file := func(name string, content []byte) string {
		path := filepath.Join(c.Dir, name)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}

	start := func(cmd *exec.Cmd) *Process {
		if o.Roomy {
			cmd.Env = append(cmd.Env, "GOGC=400")
		}
		return Start(t, cmd)
	}

	etcd, peer := "http://"+FreeAddress(), "http://"+FreeAddress()
	store := Command(Tool(t, "etcd"), "--data-dir="+filepath.Join(c.Dir, "etcd"), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer, "--unsafe-no-fsync")
	store.Env = append(store.Env, "ETCD_UNSUPPORTED_ARCH=arm64")
	start(store)
	c.etcd = etcd

	host := cmp.Or(o.Address, "127.0.0.1")
	_, port, _ := net.SplitHostPort(FreeAddress())
	certificate, key := certs.SelfSigned(t, host)
	signer := file("sa.key", Must(keyutil.MakeEllipticPrivateKeyPEM())(t))
	c.URL, c.audit.path = "https://"+net.JoinHostPort(host, port), filepath.Join(c.Dir, "audit.log")
	gates, admission, plugins := "", "", "NodeRestriction"
	if o.GuardsOwners {
		plugins += ",OwnerReferencesPermissionEnforcement"
	}
	if o.CriticalNeedsQuota {
		admission = file("admission.yaml", []byte(criticalNeedsQuota))
	}
	if Oldest() { // lastcall credential needs it, and it is on from 1.31.
		gates = "ServiceAccountTokenNodeBinding=true"
	}
	server := start(Command(Tool(t, "kube-apiserver"), "--etcd-servers="+etcd, "--feature-gates="+gates,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--enable-aggregator-routing", // It calls a webhook's pods, as nothing routes its Service here.
		"--tls-cert-file="+file("ca.crt", certificate), "--tls-private-key-file="+file("tls.key", key),
		"--client-ca-file="+file("client-ca.crt", c.newClientCA(t)),
		"--token-auth-file="+file("tokens.csv", fmt.Appendf(nil, "%s,admin,admin,system:masters\n", c.adminToken)),
		"--service-account-key-file="+signer, "--service-account-signing-key-file="+signer, "--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range="+ServiceRange, "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins="+plugins, "--disable-admission-plugins=TaintNodesByCondition",
		"--admission-control-config-file="+admission,
		"--audit-policy-file="+file("audit.yaml", []byte(auditPolicy)), "--audit-log-path="+c.audit.path, "--audit-log-maxsize=4096"))

	c.Admin = c.Kubeconfig(t, c.URL, api.AuthInfo{Token: c.adminToken})
	c.Clientset = Client(t, c.Admin)
	Await(t, "the API server", func() bool {
		require.True(t, server.Running(), "the API server has exited")
		return c.RESTClient().Get().AbsPath("/readyz").Do(context.Background()).Error() == nil
	})

	if o.Rollouts { // The controllers look for new resources only twice a minute.
		c.Kubectl(t, "apply", "--validate=false", "-f", file("rollouts.yaml", []byte(rolloutDefinition)))
		Await(t, "the Rollout resource", func() bool { return KubectlCommand(t, c.Admin, "get", "rollouts").Run() == nil })
	}

	if !o.Still {
		c.animate(t, o, start)
	}
	if !o.Empty {
		c.Kubectl(t, "apply", "--validate=false", "-f", filepath.Join(Root(), "deploy", "daemonset.yaml"))
		c.AwaitRecords(t)
	}
	return c
}

// animate starts all that acts on the API server's objects.
func (c *Cluster) animate(t T, o Options, start func(*exec.Cmd) *Process) {
	common := []string{"--kubeconfig=" + c.Admin, "--leader-elect=false", "--secure-port=0"}
	if !o.StockRates { // At those, these two would be what most tests measure.
		common = append(common, "--kube-api-qps=1000", "--kube-api-burst=1000")
	}
	start(Command(Tool(t, "kube-scheduler"), common...))
	start(Command(Tool(t, "kube-controller-manager"), append(common, "--root-ca-file="+filepath.Join(c.Dir, "ca.crt"),
		"--controllers=deployment,replicaset,statefulset,daemonset,job,disruption,namespace,serviceaccount,"+
			"garbagecollector,endpointslice,resourcequota,root-ca-cert-publisher")...))
	c.kubelets = startKubelets(t, c.Clientset)
}

// AwaitRecords waits until the Drain resource is served.
func (c *Cluster) AwaitRecords(t T) {
	Await(t, "the Drain resource", func() bool {
		return c.RESTClient().Get().AbsPath("/apis", record.Group, "v1/drains").Do(context.Background()).Error() == nil
	})
}

// Kubeconfig writes a kubeconfig and returns its path. A server other than the
// cluster's own is a proxy, whose certificate is not checked.
func (c *Cluster) Kubeconfig(t T, server string, user api.AuthInfo) string {
	cluster := &api.Cluster{Server: server, InsecureSkipTLSVerify: true}
	if server == c.URL {
		cluster = &api.Cluster{Server: server, CertificateAuthorityData: Must(os.ReadFile(filepath.Join(c.Dir, "ca.crt")))(t)}
	}
	path := filepath.Join(TempDir(t), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(api.Config{
		Clusters: map[string]*api.Cluster{"rig": cluster}, AuthInfos: map[string]*api.AuthInfo{"rig": &user},
		Contexts: map[string]*api.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}}, CurrentContext: "rig",
	}, path))
	return path
}

// Client returns a client with no rate limit.
func Client(t T, kubeconfig string) *kubernetes.Clientset {
	config := Must(clientcmd.BuildConfigFromFlags("", kubeconfig))(t)
	config.QPS, config.ContentType, config.WarningHandler, config.UserAgent = -1, runtime.ContentTypeProtobuf, rest.NoWarnings{}, "rig"
	return Must(kubernetes.NewForConfig(config))(t)
}

// KubectlCommand returns a kubectl command that uses the given kubeconfig.
func KubectlCommand(t T, kubeconfig string, args ...string) *exec.Cmd {
	return Command(Tool(t, "kubectl"), append([]string{"--kubeconfig=" + kubeconfig}, args...)...)
}

// Kubectl runs kubectl as the administrator.
func (c *Cluster) Kubectl(t T, args ...string) string {
	t.Helper()
	return Shell(t, KubectlCommand(t, c.Admin, args...))
}

// Helm runs helm on the chart, with the given release.
func (c *Cluster) Helm(t T, verb, release string, args ...string) string {
	t.Helper()
	return Shell(t, Command(Tool(t, "helm"), append([]string{verb, release, filepath.Join(Root(), "deploy", "helm"), "--kubeconfig=" + c.Admin}, args...)...))
}

// Events returns the Events that lastcall has recorded about an object.
func (c *Cluster) Events(t T, namespace, name string) []corev1.Event {
	selector := metav1.ListOptions{FieldSelector: "source=lastcall,involvedObject.name=" + name}
	return Must(c.CoreV1().Events(namespace).List(context.Background(), selector))(t).Items
}

// JSON encodes a value that is known to be encodable.
func JSON[V any](t T, value V) string { return string(Must(json.Marshal(value))(t)) }

// AdminToken returns a credential that, unlike a certificate, passes through a Proxy.
func (c *Cluster) AdminToken() api.AuthInfo { return api.AuthInfo{Token: c.adminToken} }
