package kube

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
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
	// The rest between two answers of a watch grows with its set, as their cost does.
	restPerObject = 50 * time.Microsecond
	maxAnswerRest = 100 * time.Millisecond
	// maxSelector keeps a URL within the 8 KB that proxies take, once it is escaped.
	maxSelector = 4096
)

// Follow answers a query, and answers again whenever a watched resource
// changes or is listed again. It retries until ctx ends or the server refuses,
// which is an answer too.
func (c *Client) Follow(ctx context.Context, q model.Query, scope model.Scope, deliver func(model.Facts)) {
	switch {
	case q.Resource == model.Hosts:
		c.followByLists(ctx, q, scope.Relist, deliver)
	case q.Resource.Watched():
		c.followByWatch(ctx, q, scope, deliver)
	default:
		c.answer(ctx, q, deliver)
	}
}

// answer reads a query until there is an answer, and reports whether that was a yes.
func (c *Client) answer(ctx context.Context, q model.Query, deliver func(model.Facts)) bool {
	for {
		facts := c.Read(ctx, q)
		if facts.Outcome == model.Accepted || facts.Outcome.Refusal() {
			deliver(facts)
			return facts.Outcome == model.Accepted
		}
		if !backoff.Sleep(ctx, max(minRelistPause, facts.RetryAfter)) {
			return false
		}
	}
}

// followByLists is for what a drain asks so often that a watch on each would cost too much.
func (c *Client) followByLists(ctx context.Context, q model.Query, relist <-chan struct{}, deliver func(model.Facts)) {
	for c.answer(ctx, q, deliver) {
		select {
		case <-ctx.Done():
			return
		case <-relist:
		}
	}
}

func (c *Client) followByWatch(ctx context.Context, q model.Query, scope model.Scope, deliver func(model.Facts)) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	source := c.source(q, scope.NodeVersion)
	matters := func(object fact) bool { return !q.Resource.Scoped() || scope.Includes(gather([]fact{object})) }
	f := (&listWatch[fact]{
		request: source.request, convert: toFact, version: source.version, maxPause: maxFactPause, watchDelay: watchDelay, waitsItsTurn: true,
		list: func(ctx context.Context, version string) ([]fact, string, error) {
			return c.listFacts(ctx, source, version)
		},
		narrow: func(listed []fact) string { return leaveOut(listed, matters) },
		uid:    func(object fact) model.UID { return model.UID(object.name) },
	}).start(ctx)
	set := map[string]fact{}
	// An answer is the whole set, so the events of a burst share one. answerDue is nil
	// unless there is news, and else fires when the answer before has had its rest.
	var answerDue <-chan time.Time
	var rested time.Time
	answer := func(listed bool) {
		facts := gather(slices.Collect(maps.Values(set)))
		facts.Listed = listed
		deliver(facts)
		answerDue = nil
		rested = time.Now().Add(time.Duration(len(set)) * restPerObject)
	}
	for {
		var change model.Change[fact]
		select {
		case <-ctx.Done():
			return
		case <-scope.Relist:
			f.Refresh()
			continue
		case <-answerDue:
			answer(false)
			continue
		case change = <-f.Changes():
		}
		reply := model.ReplyOf(change.Err)
		if reply.Outcome.Refusal() {
			deliver(model.Facts{Reply: reply})
			return
		}
		news := isNews(set, change, matters)
		c.apply(ctx, q, set, change)
		switch {
		case change.Type == model.Listed:
			answer(true)
		case news && answerDue == nil:
			answerDue = time.After(min(time.Until(rested), maxAnswerRest))
		}
	}
}

// leaveOut returns a field selector against as many of the objects that do not
// matter as fit. A selector cannot name several that do, and those would not
// include the ones that are yet to be made.
func leaveOut(objects []fact, matters func(fact) bool) string {
	var selector strings.Builder
	for _, object := range objects {
		if term := ",metadata.name!=" + object.name; selector.Len()+len(term) <= maxSelector && !matters(object) {
			selector.WriteString(term)
		}
	}
	return strings.TrimPrefix(selector.String(), ",")
}

// isNews leaves out the many events that change nothing that we use.
func isNews(set map[string]fact, change model.Change[fact], matters func(fact) bool) bool {
	if change.Type != model.Updated && change.Type != model.Deleted {
		return change.Type == model.Listed
	}
	object := change.Objects[0]
	before, known := set[object.name]
	return (change.Type == model.Deleted || !reflect.DeepEqual(before, object)) && (matters(object) || (known && matters(before)))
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
	for name, object := range gone {
		// A Node that is deleted leaves the set as one that is uncordoned does,
		// and its pods read as Ready for a while yet.
		if q.Resource == model.CordonedNodes && !object.deleted {
			_, err := c.Node(ctx, name)
			object.deleted = model.Is(err, model.Gone)
		}
		if object.deleted {
			set[name] = object
		} else {
			delete(set, name)
		}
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
	case model.Rollouts:
		rollouts, err := c.rollouts(ctx, q.Namespace)
		return model.Facts{Reply: model.ReplyOf(err), Controllers: model.NewBySelector(rollouts...)}
	case model.Homebound:
		pods, err := c.homebound(ctx, q.Name)
		return model.Facts{Reply: model.ReplyOf(err), Homebound: pods}
	case model.Room:
		ctx, stop := context.WithTimeout(ctx, roomTimeout)
		defer stop()
		return model.Facts{Reply: model.Reply{Outcome: model.Accepted}, Ample: c.HasRoom(ctx, q.Name)}
	case model.Hosts:
		going, err := c.ifGoing(ctx, q.Name)
		return model.Facts{Reply: model.ReplyOf(err), Listed: err == nil, Nodes: going}
	default:
	}
	source := c.source(q, "")
	objects, _, err := c.listFacts(ctx, source, source.version)
	facts := gather(objects)
	facts.Reply = model.ReplyOf(err)
	return facts
}

// source is where a query's objects come from.
type source struct {
	request func() *rest.Request
	empty   item
	// version is the oldest that will do: "0" for any, and "" for the latest.
	version string
}

func (c *Client) source(q model.Query, nodeVersion string) source {
	in := func(client *rest.RESTClient, resource string) func() *rest.Request {
		return func() *rest.Request { return client.Get().Namespace(q.Namespace).Resource(resource) }
	}
	switch q.Resource {
	case model.Services:
		return source{in(c.core, "services"), &corev1.Service{}, "0"}
	case model.Budgets:
		return source{in(c.policy, "poddisruptionbudgets"), &policyv1.PodDisruptionBudget{}, "0"}
	case model.Deployments:
		return source{in(c.apps, "deployments"), &appsv1.Deployment{}, "0"}
	case model.StatefulSets:
		return source{in(c.apps, "statefulsets"), &appsv1.StatefulSet{}, "0"}
	case model.Revisions:
		return source{func() *rest.Request { return in(c.apps, "replicasets")().Param("labelSelector", model.RevisionLabel) }, &appsv1.ReplicaSet{}, "0"}
	case model.Replicas:
		return source{func() *rest.Request { return in(c.core, "pods")().Param("labelSelector", q.Selector) }, &corev1.Pod{}, ""}
	default:
		return source{func() *rest.Request {
			return c.core.Get().Resource("nodes").Param("fieldSelector", "spec.unschedulable=true")
		}, &corev1.Node{}, nodeVersion}
	}
}

func (c *Client) listFacts(ctx context.Context, s source, version string) (objects []fact, listed string, err error) {
	meta, err := list(ctx, c, notOlderThan(s.request(), version), s.empty, func(object item) {
		if converted, ok := toFact(object); ok {
			objects = append(objects, converted)
		}
	})
	if err != nil {
		return nil, "", err
	}
	return objects, meta.ResourceVersion, nil
}

// fact is one object of an answer. A Node has nothing but its name.
type fact struct {
	name       string
	service    *model.Service
	budget     *model.Budget
	controller *model.Controller
	pod        *model.Pod
	// deleted marks a Node that stays in the set though no list has it any more.
	deleted bool
}

func toFact(object runtime.Object) (fact, bool) {
	switch o := object.(type) {
	case *corev1.Service:
		return fact{name: o.Name, service: new(toService(o))}, servesAnybody(o)
	case *policyv1.PodDisruptionBudget:
		return fact{name: o.Name, budget: new(toBudget(o))}, true
	case *appsv1.Deployment:
		return fact{name: o.Name, controller: new(toDeployment(o))}, true
	case *appsv1.StatefulSet:
		return fact{name: o.Name, controller: new(toStatefulSet(o))}, true
	case *appsv1.ReplicaSet:
		revision, ofARollout := toRevision(o)
		return fact{name: o.Name, controller: &revision}, ofARollout
	case *corev1.Pod:
		return fact{name: o.Name, pod: new(toPod(o))}, true
	case *corev1.Node:
		return fact{name: o.Name}, true
	default:
		return fact{}, false
	}
}

// gather returns the objects as an answer, in order of name.
func gather(objects []fact) model.Facts {
	slices.SortFunc(objects, func(a, b fact) int { return strings.Compare(a.name, b.name) })
	var (
		services    []model.Service
		budgets     []model.Budget
		controllers []model.Controller
		pods        []*model.Pod
		nodes       []string
	)
	for _, f := range objects {
		switch {
		case f.service != nil:
			services = append(services, *f.service)
		case f.budget != nil:
			budgets = append(budgets, *f.budget)
		case f.controller != nil:
			controllers = append(controllers, *f.controller)
		case f.pod != nil:
			pods = append(pods, f.pod)
		default:
			nodes = append(nodes, f.name)
		}
	}
	return model.Facts{
		Reply:       model.Reply{Outcome: model.Accepted},
		Services:    model.NewBySelector(services...),
		Budgets:     model.NewBySelector(budgets...),
		Controllers: model.NewBySelector(controllers...),
		Pods:        model.NewByLabel(pods),
		Nodes:       nodes,
	}
}
