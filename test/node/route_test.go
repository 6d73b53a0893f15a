//go:build node

package node

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/test/rig"
	"github.com/lastcall-agent/lastcall/test/traffic"
)

const proxyAddress = "127.0.0.1:8000"

// route returns the streams to some services, as a client on a host reaches them:
// through kube-proxy, or through a Traefik that it starts there.
func route(t *testing.T, s *rig.Scene, from *host, services []service) (streams []traffic.Stream) {
	for _, service := range services {
		stream := service.stream
		stream.Interval = second / rate
		stream.Address = rig.Must(s.CoreV1().Services(s.Name).Get(t.Context(), service.Name, metav1.GetOptions{}))(t).Spec.ClusterIP + ":80"
		if service.proxied {
			s.Kubectl(t, "create", "ingress", service.Name, "--namespace="+s.Name, "--rule="+service.Name+"/*="+service.Name+":80")
			stream.Address = proxyAddress
			stream.Host = service.Name
		}
		streams = append(streams, stream)
	}
	if slices.ContainsFunc(services, func(s service) bool { return s.proxied }) {
		traefik := from.command(rig.Tool(t, "traefik"), "--global.checknewversion=false", "--entrypoints.web.address="+proxyAddress,
			"--providers.kubernetesingress.namespaces="+s.Name, "--providers.kubernetesingress.allowemptyservices")
		traefik.Env = append(traefik.Env, "KUBECONFIG="+s.Admin)
		rig.Start(t, traefik)
	}
	return streams
}
