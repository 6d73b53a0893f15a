package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func everywhere(client *rest.RESTClient, resource string) func() *rest.Request {
	return func() *rest.Request { return client.Get().Resource(resource) }
}

// Inventory lists, across all namespaces, all that a forecast reads. What we
// have no right to list is left out, unless it is the pods. So are Rollouts, which
// few namespaces have.
func (c *Client) Inventory(ctx context.Context) (model.Inventory, error) {
	inventory := model.Inventory{
		Facts: map[model.Query]model.Facts{}, Listed: map[model.Resource]bool{},
		Demands: map[model.UID]model.Demand{}, Quotas: map[string]model.Amounts{},
	}
	var failures []error
	listed := func(what string, err error) bool {
		if err != nil && (!model.Is(err, model.Forbidden) || what == string(model.Replicas)) {
			failures = append(failures, fmt.Errorf("list %s: %w", what, err))
		}
		return err == nil
	}
	accepted := model.Reply{Outcome: model.Accepted}

	var err error
	inventory.Nodes, err = c.Nodes(ctx, "")
	if !listed("nodes", err) {
		inventory.Forbidden = append(inventory.Forbidden, "the other nodes")
	}
	if len(failures) > 0 {
		return inventory, failures[0]
	}
	balanced, err := c.balancedByIngresses(ctx)
	listed("Ingresses", err)
	onGKE := isGKE(inventory.Nodes)
	addBalancer := func(service *model.Service, object *corev1.Service) {
		service.Balancer = service.Balancer.Slower(balanced[model.Ref{Namespace: object.Namespace, Name: object.Name}])
		if !onGKE && negRequestOf(object).Ingress {
			service.Balancer = service.Balancer.Slower(model.GoogleEndpointGroup)
		}
	}

	for _, r := range []model.Resource{model.Replicas, model.Services, model.Budgets, model.Deployments, model.StatefulSets} {
		source := c.source(model.Query{Resource: r}, "")
		byNamespace := map[string][]fact{}
		inventory.Listed[r] = listed(string(r), each(ctx, c, source.request, source.empty, func(object item) {
			fact, ok := toFact(object)
			if ok {
				if fact.service != nil {
					addBalancer(fact.service, object.(*corev1.Service))
				}
				namespace := object.(metav1.Object).GetNamespace()
				byNamespace[namespace] = append(byNamespace[namespace], fact)
			}
			if pod, ok := object.(*corev1.Pod); ok {
				inventory.Demands[model.UID(pod.UID)] = toDemand(pod)
			}
		}))
		if len(failures) > 0 {
			return inventory, failures[0]
		}
		for namespace, objects := range byNamespace {
			inventory.Facts[model.Query{Resource: r, Namespace: namespace}] = gather(objects)
		}
	}
	inventory.Listed[model.Jobs] = listed("Jobs", each(ctx, c, everywhere(c.batch, "jobs"), &batchv1.Job{}, func(job *batchv1.Job) {
		inventory.Facts[model.Query{Resource: model.Jobs, Namespace: job.Namespace, Name: job.Name}] = model.Facts{Reply: accepted, Job: toJob(job)}
	}))

	volumes := map[string]corev1.PersistentVolume{}
	inventory.Listed[model.Claims] = listed("volumes", each(ctx, c, everywhere(c.core, "persistentvolumes"), &corev1.PersistentVolume{},
		func(volume *corev1.PersistentVolume) { volumes[volume.Name] = *volume },
	)) && listed("claims", each(ctx, c, everywhere(c.core, "persistentvolumeclaims"), &corev1.PersistentVolumeClaim{},
		func(claim *corev1.PersistentVolumeClaim) {
			q := model.Query{Resource: model.Claims, Namespace: claim.Namespace, Name: claim.Name}
			inventory.Facts[q] = model.Facts{Reply: accepted, Claim: toClaim(claim, new(volumes[claim.Spec.VolumeName]))}
		}))

	hasQuotas := listed("quotas", each(ctx, c, everywhere(c.core, "resourcequotas"), &corev1.ResourceQuota{}, func(quota *corev1.ResourceQuota) {
		inventory.Quotas[quota.Namespace] = tighten(inventory.Quotas[quota.Namespace], quota)
	}))
	if !hasQuotas {
		inventory.Forbidden = append(inventory.Forbidden, "quotas")
	}
	return inventory, errors.Join(failures...)
}

func toAmounts(prefix string, list corev1.ResourceList) model.Amounts {
	amounts := make(model.Amounts, len(list))
	for name, quantity := range list {
		amounts[model.ResourceName(prefix+string(name))] = quantity.MilliValue()
	}
	return amounts
}

// tighten lowers what is left to what a quota leaves. One with scopes is for
// some pods only, and is passed over.
func tighten(left model.Amounts, quota *corev1.ResourceQuota) model.Amounts {
	if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
		return left
	}
	tightest := model.Amounts{}
	own := toAmounts("", quota.Status.Hard)
	maps.Copy(tightest, left)
	own.Add(toAmounts("", quota.Status.Used), -1)
	for name, amount := range own {
		// These are other names for the pods and their requests.
		name = model.ResourceName(strings.TrimPrefix(strings.TrimPrefix(string(name), "count/"), "requests."))
		if before, limited := tightest[name]; !limited || amount < before {
			tightest[name] = amount
		}
	}
	return tightest
}

func toDemand(p *corev1.Pod) model.Demand {
	d := model.Demand{
		Requests: toAmounts("", resource.PodRequests(p, resource.PodResourcesOptions{})),
		Charges:  toAmounts("limits.", resource.PodLimits(p, resource.PodResourcesOptions{})),
	}
	d.Requests["pods"] = 1000
	maps.Copy(d.Charges, d.Requests)

	affinity := nodeaffinity.GetRequiredNodeAffinity(p)
	tolerations := p.Spec.Tolerations
	d.Admits = func(node model.Node) bool {
		var taints []corev1.Taint
		for _, t := range node.Taints {
			if t.Effect != model.PreferNoSchedule {
				taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
			}
		}
		_, tainted := scheduling.FindMatchingUntoleratedTaint(klog.Background(), taints, tolerations, nil, true)
		matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}}) // A bad term matches nothing.
		return matches && !tainted
	}
	d.HostPorts = hostPorts(p)
	for _, term := range requiredAntiAffinity(p) {
		d.Avoids = append(d.Avoids, model.AntiAffinity{Selector: toSelector(term.LabelSelector), TopologyKey: term.TopologyKey})
	}
	return d
}

func hostPorts(p *corev1.Pod) (ports []model.HostPort) {
	for _, container := range p.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, model.HostPort{Protocol: string(port.Protocol), Number: port.HostPort})
			}
		}
	}
	return ports
}
