package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/test/certs"
)

// shippedGate is what a cluster's scenes share of the chart's gate.
type shippedGate struct {
	once    sync.Once
	webhook registrationv1.ValidatingWebhook
}

// shipGate installs the gate's rights, policy and priority level, and returns its webhook.
func (c *Cluster) shipGate(t T) registrationv1.ValidatingWebhook {
	render := func(templates ...string) string {
		args := []string{"--namespace=kube-system", "--kube-version=1.34.0", "--set=gate.enabled=true"}
		for _, name := range templates {
			args = append(args, "--show-only=templates/gate/"+name+".yaml")
		}
		return c.Helm(t, "template", "lastcall", args...)
	}
	c.gate.once.Do(func() {
		apply := KubectlCommand(t, c.Admin, "apply", "--validate=false", "-f", "-")
		apply.Stdin = strings.NewReader(render("rbac", "flowschema"))
		Shell(t, apply)
		documents := strings.Split(render("webhook"), "\n---\n")
		var configuration registrationv1.ValidatingWebhookConfiguration
		require.NoError(t, yaml.UnmarshalStrict([]byte(documents[len(documents)-1]), &configuration))
		c.gate.webhook = configuration.Webhooks[0]
	})
	return c.gate.webhook
}

// GateCredential returns a token of the gate's service account.
func (s *Scene) GateCredential() api.AuthInfo {
	s.shipGate(s.T)
	accounts := s.CoreV1().ServiceAccounts(metav1.NamespaceSystem)
	token := Must(accounts.CreateToken(context.Background(), model.GateName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))(s.T)
	return api.AuthInfo{Token: token.Status.Token}
}

// Gate is a running lastcall gate.
type Gate struct {
	*Process
	t      T
	url    string
	client *http.Client
}

// StartGate puts a gate before the scene's evictions, with the chart's rights and
// its webhook. Of a Launch it takes the Proxy and the Flags.
func (s *Scene) StartGate(l Launch) *Gate {
	t, ctx := s.T, context.Background()
	certificate, key := certs.SelfSigned(t, "127.0.0.1")
	pair := filepath.Join(TempDir(t), "pair.pem")
	require.NoError(t, os.WriteFile(pair, append(key, certificate...), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)

	server := s.URL
	if l.Proxy != nil {
		server = l.Proxy.URL
	}
	listen := FreeAddress()
	args := []string{"gate", "--listen=" + listen, "--tls-cert-file=" + pair, "--tls-key-file=" + pair, "--log-level=debug",
		"--kubeconfig=" + s.Kubeconfig(t, server, s.GateCredential())}
	g := &Gate{
		Process: Start(t, Command(s.Binary, append(args, l.Flags...)...)),
		t:       t,
		url:     "https://" + listen,
		client:  &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	}

	webhook := s.shipGate(t)
	webhook.ClientConfig = registrationv1.WebhookClientConfig{URL: new(g.url + *webhook.ClientConfig.Service.Path), CABundle: certificate}
	webhook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Name}}
	configurations := s.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Webhooks: []registrationv1.ValidatingWebhook{webhook},
	}
	Must(configurations.Create(ctx, configuration, metav1.CreateOptions{}))(t)
	t.Cleanup(func() { _ = configurations.Delete(ctx, s.Name, metav1.DeleteOptions{}) })
	s.AwaitGate()
	return g
}

// AwaitGate waits until the API server reaches a gate that works.
func (s *Scene) AwaitGate() {
	probe := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: model.GateProbe}, DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}
	Await(s.T, "the gate to be on", func() bool {
		err := s.CoreV1().Pods(s.Name).EvictV1(context.Background(), probe)
		return err != nil && strings.Contains(err.Error(), model.GateWorks)
	})
}

// Get fetches one of the gate's pages. The code is 0 if nothing answers.
func (g *Gate) Get(path string) (code int, body string) { return get(g.client, g.url+path) }

// Decided returns how many evictions the gate has given a verdict for a reason.
func (g *Gate) Decided(verdict, reason string) float64 {
	g.t.Helper()
	_, page := g.Get("/metrics")
	return metric(g.t, page, `lastcall_gate_evictions_total{reason="`+reason+`",verdict="`+verdict+`"}`)
}
