package rig

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Agent is a running lastcall run.
type Agent struct {
	*Process
	t      T
	listen string
}

// Credential returns what the shipped DaemonSet's pod on this node would have:
// a token for its service account that is bound to the node.
func (n *Node) Credential() api.AuthInfo {
	s := n.scene
	var pod string
	Await(s.T, "the DaemonSet's pod on "+n.Name, func() bool {
		for _, life := range s.Lives(metav1.NamespaceSystem) {
			if life.Node == n.Name && !life.Gone {
				pod = life.Name
			}
		}
		return pod != ""
	})
	return s.PodToken(metav1.NamespaceSystem, "lastcall", pod)
}

// PodToken returns a service account's token as a pod has it.
func (s *Scene) PodToken(namespace, account, pod string) api.AuthInfo {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod},
	}}
	return api.AuthInfo{Token: Must(s.CoreV1().ServiceAccounts(namespace).CreateToken(context.Background(), account, request, metav1.CreateOptions{}))(s.T).Status.Token}
}

// Launch is how an agent is started. The zero value hears AWS, with the
// shipped rights, straight from the API server.
type Launch struct {
	// Binary is by default the cluster's.
	Binary     string
	Source     string
	Proxy      *Proxy
	Kubeconfig string
	// Listen is by default a free address, and Stderr the Process's Output.
	Listen     string
	Stderr     io.Writer
	Flags, Env []string
}

// Launch starts an agent and does not wait for it.
func (n *Node) Launch(l Launch) *Agent {
	s := n.scene
	if l.Source == "" {
		l.Source = "aws"
	}
	if l.Kubeconfig == "" {
		server := s.URL
		if l.Proxy != nil {
			server = l.Proxy.URL
		}
		l.Kubeconfig = s.Kubeconfig(s.T, server, n.Credential())
	}
	listen := cmp.Or(l.Listen, FreeAddress())
	cmd := Command(cmp.Or(l.Binary, s.Binary), append([]string{
		"run", "--node-name=" + n.Name, "--kubeconfig=" + l.Kubeconfig, "--source=" + l.Source,
		"--metadata-url=" + n.Cloud.URL, "--listen=" + listen, "--lease-namespace=" + s.Name,
	}, l.Flags...)...)
	cmd.Env, cmd.Stderr = append(cmd.Env, l.Env...), l.Stderr
	return &Agent{Process: Start(s.T, cmd), t: s.T, listen: listen}
}

// Start starts an agent and waits until it is ready.
func (n *Node) Start(l Launch) *Agent {
	n.scene.T.Helper()
	a := n.Launch(l)
	a.AwaitReady()
	return a
}

// Run is Start with nothing but flags.
func (n *Node) Run(flags ...string) *Agent { return n.Start(Launch{Flags: flags}) }

// AwaitReady waits until /readyz passes.
func (a *Agent) AwaitReady() {
	a.t.Helper()
	Await(a.t, "the agent to be ready", func() bool {
		require.True(a.t, a.Running(), "the agent has exited")
		code, _ := a.Get("/readyz")
		return code == http.StatusOK
	})
}

// Address is where it listens.
func (a *Agent) Address() string { return a.listen }

// Get fetches one of the agent's pages. The code is 0 if nothing answers.
func (a *Agent) Get(path string) (code int, body string) {
	return get(http.DefaultClient, "http://"+a.listen+path)
}

func get(client *http.Client, url string) (code int, body string) {
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}

// Metric returns the value of one series, named as /metrics prints it.
func (a *Agent) Metric(series string) float64 {
	a.t.Helper()
	_, page := a.Get("/metrics")
	return metric(a.t, page, series)
}

func metric(t T, page, series string) float64 {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(page)
	require.NotNil(t, match, "no series %s", series)
	return Must(strconv.ParseFloat(match[1], 64))(t)
}
