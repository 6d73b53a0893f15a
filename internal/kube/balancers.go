package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/rest"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// These are the signs of load balancers that ignore readiness.

const (
	albTargetType  = "alb.ingress.kubernetes.io/target-type"
	agicController = "azure/application-gateway"
)

func balancerOfPod(spec *corev1.PodSpec) (balancer model.Balancer) {
	for _, gate := range spec.ReadinessGates {
		condition := string(gate.ConditionType)
		switch {
		case strings.HasPrefix(condition, "target-health.elbv2.k8s.aws"):
			balancer = balancer.Slower(model.AWSApplicationBalancer)
		case condition == "cloud.google.com/load-balancer-neg-ready":
			balancer = balancer.Slower(model.GoogleEndpointGroup)
		}
	}
	return balancer
}

func balancerOfService(s *corev1.Service) model.Balancer {
	const aws = "service.beta.kubernetes.io/aws-load-balancer-"
	switch {
	case s.Annotations[aws+"nlb-target-type"] == "ip", s.Annotations[aws+"type"] == "nlb-ip":
		return model.AWSNetworkBalancer
	case s.Annotations["cloud.google.com/neg-status"] != "", len(negRequestOf(s).ExposedPorts) > 0:
		return model.GoogleEndpointGroup
	case s.Annotations[albTargetType] == "ip":
		return model.AWSApplicationBalancer
	default:
		return model.Balancer{}
	}
}

// negRequest is a Service's wish for network endpoint groups.
type negRequest struct {
	// Ingress asks for them only where an Ingress names the Service.
	Ingress      bool
	ExposedPorts map[string]struct{} `json:"exposed_ports"`
}

func negRequestOf(s *corev1.Service) (request negRequest) {
	value := s.Annotations["cloud.google.com/neg"]
	if value != "" {
		_ = json.Unmarshal([]byte(value), &request) // Its controller passes over a bad one too.
	}
	return request
}

// balancerOfIngress takes the names of the classes that are AGIC's.
func balancerOfIngress(ingress *networkingv1.Ingress, agicClasses []string) model.Balancer {
	class := *cmp.Or(ingress.Spec.IngressClassName, new(ingress.Annotations["kubernetes.io/ingress.class"]))
	switch {
	case slices.Contains(agicClasses, class):
		return model.AzureGateway
	case ingress.Annotations[albTargetType] == "ip":
		return model.AWSApplicationBalancer
	default:
		return model.Balancer{}
	}
}

func servicesOfIngress(ingress *networkingv1.Ingress) (services []model.Ref) {
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			services = append(services, model.Ref{Namespace: ingress.Namespace, Name: backend.Service.Name})
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &networkingv1.HTTPIngressRuleValue{}).Paths {
			add(&path.Backend)
		}
	}
	return services
}

// balancedByIngresses returns the Services that an Ingress puts behind such a balancer.
func (c *Client) balancedByIngresses(ctx context.Context) (map[model.Ref]model.Balancer, error) {
	all := func(resource string) func() *rest.Request {
		return func() *rest.Request { return c.core.Get().AbsPath("/apis/networking.k8s.io/v1").Resource(resource) }
	}
	agicClasses := []string{"azure-application-gateway", agicController}
	err := each(ctx, c, all("ingressclasses"), &networkingv1.IngressClass{}, func(class *networkingv1.IngressClass) {
		if class.Spec.Controller == agicController {
			agicClasses = append(agicClasses, class.Name)
		}
	})
	if model.Unless(err, model.Forbidden) != nil {
		return nil, err
	}
	balanced := map[model.Ref]model.Balancer{}
	err = each(ctx, c, all("ingresses"), &networkingv1.Ingress{}, func(ingress *networkingv1.Ingress) {
		for _, service := range servicesOfIngress(ingress) {
			balanced[service] = balanced[service].Slower(balancerOfIngress(ingress, agicClasses))
		}
	})
	return balanced, err
}

// isGKE reports whether every Service is given a wish for endpoint groups, which then says nothing.
func isGKE(nodes []model.Node) bool {
	return slices.ContainsFunc(nodes, func(n model.Node) bool { return n.Labels["cloud.google.com/gke-nodepool"] != "" })
}
