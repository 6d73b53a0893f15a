package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// maxFactPause gets a fact in before the pod that waits for it gives up.
	maxFactPause = 400 * time.Millisecond
	// watchDelay spares the server a watch where the list settles the matter.
	// Nothing is missed, as the watch starts from the list's version.
	watchDelay = 100 * time.Millisecond
)

// Follow answers a query, and answers again whenever a watched resource
// changes. It retries until ctx ends or the server refuses, which is an answer
// too. Cordoned nodes are read as of nodeVersion or later.
func (c *Client) Follow(ctx context.Context, q model.Query, nodeVersion string, deliver func(model.Facts)) {
	if !q.Resource.Watched() {
		for {
			facts := c.Read(ctx, q)
			if facts.Outcome == model.Accepted || facts.Outcome.Refusal() {
				deliver(facts)
				return
			}
			if !backoff.Sleep(ctx, max(minRelistPause, facts.RetryAfter)) {
				return
			}
		}
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	source := c.source(q, nodeVersion)
	f := (&listWatch[fact]{
		request: source.request, convert: toFact, version: source.version, maxPause: maxFactPause, watchDelay: watchDelay,
		list: func(ctx context.Context, version string) ([]fact, string, error) { return c.list(ctx, source, version) },
	}).start(ctx)
	set := map[string]fact{}
	for {
		var change model.Change[fact]
		select {
		case <-ctx.Done():
			return
		case change = <-f.Changes():
		}
		if reply := model.ReplyOf(change.Err); reply.Outcome.Refusal() {
			deliver(model.Facts{Reply: reply})
			return
		}
		if change.Type != model.Broken {
			c.apply(ctx, q, set, change)
			deliver(gather(slices.Collect(maps.Values(set))))
		}
	}
}

func (c *Client) apply(ctx context.Context, q model.Query, set map[string]fact, change model.Change[fact]) {
	gone := map[string]fact{}
	if change.Type == model.Listed {
		maps.Copy(gone, set)
	}
	for _, object := range change.Objects {
		if change.Type == model.Deleted {
			gone[object.name] = object
			continue
		}
		set[object.name] = object
		delete(gone, object.name)
	}
	for name := range gone {
		// A Node that is deleted leaves the set as one that is uncordoned does,
		// and its pods read as Ready for a while yet.
		if q.Resource == model.CordonedNodes {
			if _, err := c.Node(ctx, name); model.Is(err, model.Gone) {
				continue
			}
		}
		delete(set, name)
	}
}

// Read answers a query once.
func (c *Client) Read(ctx context.Context, q model.Query) model.Facts {
	switch ref := (model.Ref{Namespace: q.Namespace, Name: q.Name}); q.Resource {
	case model.Claims:
		claim, err := c.claim(ctx, ref)
		return model.Facts{Reply: model.ReplyOf(err), Claim: claim}
	case model.Jobs:
		job, err := c.job(ctx, ref)
		return model.Facts{Reply: model.ReplyOf(err), Job: job}
	default:
	}
	source := c.source(q, "")
	objects, _, err := c.list(ctx, source, source.version)
	facts := gather(objects)
	facts.Reply = model.ReplyOf(err)
	return facts
}

// source is where a query's objects come from.
type source struct {
	request func() *rest.Request
	empty   runtime.Object
	// version is the oldest that will do: "0" for any, and "" for the latest.
	version string
}

func (c *Client) source(q model.Query, nodeVersion string) source {
	in := func(client *rest.RESTClient, resource string) func() *rest.Request {
		return func() *rest.Request { return client.Get().Namespace(q.Namespace).Resource(resource) }
	}
	switch q.Resource {
	case model.Services:
		return source{in(c.core, "services"), &corev1.ServiceList{}, "0"}
	case model.Budgets:
		return source{in(c.policy, "poddisruptionbudgets"), &policyv1.PodDisruptionBudgetList{}, "0"}
	case model.Deployments:
		return source{in(c.apps, "deployments"), &appsv1.DeploymentList{}, "0"}
	case model.StatefulSets:
		return source{in(c.apps, "statefulsets"), &appsv1.StatefulSetList{}, "0"}
	case model.Replicas:
		return source{func() *rest.Request { return in(c.core, "pods")().Param("labelSelector", q.Selector) }, &corev1.PodList{}, ""}
	default:
		return source{func() *rest.Request {
			return c.core.Get().Resource("nodes").Param("fieldSelector", "spec.unschedulable=true")
		}, &corev1.NodeList{}, nodeVersion}
	}
}

func (c *Client) list(ctx context.Context, s source, version string) (objects []fact, listed string, err error) {
	list := s.empty.DeepCopyObject()
	if err := c.do(ctx, notOlderThan(s.request(), version), list); err != nil {
		return nil, "", err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		if object, ok := toFact(item); ok {
			objects = append(objects, object)
		}
		return nil
	})
	if err == nil {
		listed, err = meta.NewAccessor().ResourceVersion(list)
	}
	return objects, listed, err
}

// fact is one object of an answer.
type fact struct {
	name  string
	addTo func(*model.Facts)
}

func toFact(object runtime.Object) (fact, bool) {
	switch o := object.(type) {
	case *corev1.Service:
		service := toService(o)
		return fact{o.Name, func(f *model.Facts) { f.Services = append(f.Services, service) }}, len(service.Selector) > 0
	case *policyv1.PodDisruptionBudget:
		budget := toBudget(o)
		return fact{o.Name, func(f *model.Facts) { f.Budgets = append(f.Budgets, budget) }}, true
	case *appsv1.Deployment:
		return controllerFact(toDeployment(o)), true
	case *appsv1.StatefulSet:
		return controllerFact(toStatefulSet(o)), true
	case *corev1.Pod:
		pod := toPod(o)
		return fact{o.Name, func(f *model.Facts) { f.Pods = append(f.Pods, pod) }}, true
	case *corev1.Node:
		name := o.Name
		return fact{name, func(f *model.Facts) { f.Nodes = append(f.Nodes, name) }}, true
	default:
		return fact{}, false
	}
}

func controllerFact(c model.Controller) fact {
	return fact{c.Name, func(f *model.Facts) { f.Controllers = append(f.Controllers, c) }}
}

// gather returns the objects as an answer, in order of name.
func gather(objects []fact) model.Facts {
	facts := model.Facts{Reply: model.Reply{Outcome: model.Accepted}}
	slices.SortFunc(objects, func(a, b fact) int { return strings.Compare(a.name, b.name) })
	for _, object := range objects {
		object.addTo(&facts)
	}
	return facts
}
