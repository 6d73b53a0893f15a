package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestTheSignsOfBalancers(t *testing.T) {
	annotated := func(key, value string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Annotations: map[string]string{key: value}}
	}
	service := func(key, value string) model.Balancer {
		return toService(&corev1.Service{ObjectMeta: annotated(key, value)}).Balancer
	}
	gate := func(condition corev1.PodConditionType) model.Balancer {
		return toPod(&corev1.Pod{Spec: corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{ConditionType: condition}}}}).Balancer
	}
	ingress := func(key, value string) model.Balancer {
		return balancerOfIngress(&networkingv1.Ingress{ObjectMeta: annotated(key, value)}, []string{agicController})
	}
	for want, found := range map[model.Balancer][]model.Balancer{
		model.AWSApplicationBalancer: {
			gate("target-health.elbv2.k8s.aws/k8s-shop-web-1"),
			service("alb.ingress.kubernetes.io/target-type", "ip"),
			ingress("alb.ingress.kubernetes.io/target-type", "ip"),
		},
		model.AWSNetworkBalancer: {
			service("service.beta.kubernetes.io/aws-load-balancer-nlb-target-type", "ip"),
			service("service.beta.kubernetes.io/aws-load-balancer-type", "nlb-ip"),
		},
		model.GoogleEndpointGroup: {
			gate("cloud.google.com/load-balancer-neg-ready"),
			service("cloud.google.com/neg-status", `{"network_endpoint_groups":{"80":"k8s1"}}`),
			service("cloud.google.com/neg", `{"exposed_ports":{"80":{}}}`),
		},
		model.AzureGateway: {ingress("kubernetes.io/ingress.class", "azure/application-gateway")},
		{}: {
			gate("example.com/warm"),
			service("service.beta.kubernetes.io/aws-load-balancer-nlb-target-type", "instance"),
			service("cloud.google.com/neg", `{"ingress":true}`), // GKE puts it on every Service.
			service("cloud.google.com/neg", "{"),
			ingress("kubernetes.io/ingress.class", "nginx"),
		},
	} {
		for i, got := range found {
			assert.Equal(t, want, got, "sign %d", i)
		}
	}
}
