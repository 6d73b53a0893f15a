package kube

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Credential is a host's own.
type Credential struct {
	Kubeconfig []byte
	Server     string
	// Client uses its token.
	Client *Client
}

// Credential asks for a token of a service account that is bound to a node,
// and so names it to the admission policy. The server may be left empty.
func (c *Client) Credential(ctx context.Context, account model.Ref, node model.Node, valid time.Duration, server string) (Credential, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(valid / time.Second)),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name},
	}}
	request.APIVersion = authenticationv1.SchemeGroupVersion.String()
	request.Kind = "TokenRequest"
	body, _ := json.Marshal(request) // It holds only strings and numbers.
	answer, err := getJSON[authenticationv1.TokenRequest](ctx, c,
		named(c.core.Post(), "serviceaccounts", account).SubResource("token").SetHeader("Content-Type", "application/json").Body(body))
	if err != nil {
		return Credential{}, err
	}
	config := rest.AnonymousClientConfig(c.config)
	config.BearerToken = answer.Status.Token
	if err := rest.LoadTLSFiles(config); err != nil {
		return Credential{}, fmt.Errorf("read the cluster's certificate: %w", err)
	}
	cluster := &api.Cluster{Server: cmp.Or(server, config.Host), CertificateAuthorityData: config.CAData, InsecureSkipTLSVerify: config.Insecure}
	if server == "" {
		cluster.TLSServerName = config.ServerName
	}
	const name = "lastcall"
	credential := Credential{Server: cluster.Server}
	credential.Kubeconfig, err = clientcmd.Write(api.Config{
		Clusters: map[string]*api.Cluster{name: cluster}, AuthInfos: map[string]*api.AuthInfo{name: {Token: config.BearerToken}},
		Contexts: map[string]*api.Context{name: {Cluster: name, AuthInfo: name}}, CurrentContext: name,
	})
	if err != nil {
		return Credential{}, fmt.Errorf("write the kubeconfig: %w", err)
	}
	credential.Client, err = newClient(config, config.UserAgent)
	return credential, err
}

// Validity returns that of a token in the kubeconfig itself, which nothing renews.
func (c *Client) Validity() (v model.Validity) {
	parts := strings.Split(c.config.BearerToken, ".")
	if len(parts) != 3 || c.config.BearerTokenFile != "" {
		return v
	}
	var claims struct{ Iat, Exp int64 }
	if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp == 0 {
		return v
	}
	return model.Validity{From: time.Unix(claims.Iat, 0).UTC(), Until: time.Unix(claims.Exp, 0).UTC()}
}
