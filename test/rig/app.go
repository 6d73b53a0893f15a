package rig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Kind is what controls an App's pods.
type Kind int

// The kinds.
const (
	Deployment Kind = iota
	StatefulSet
	DaemonSet
	// Job ignores disruptions, and one fails a FragileJob.
	Job
	FragileJob
	Bare
	Mirror
	// Loose pods name a controller that never replaces them.
	Loose
	Rollout
)

// App is a workload. Its pods have the label app=Name.
type App struct {
	Name string
	Kind Kind
	// Of is for a Rollout.
	Of Revision
	// Replicas defaults to 1, and Grace to 10 s.
	Replicas int
	Grace    time.Duration
	// StartsIn and StopsIn are how long the application needs.
	StartsIn, StopsIn time.Duration
	// PreStop is the sleep of a preStop hook.
	PreStop     time.Duration
	Annotations map[string]string
	// Service puts the pods behind a Service of the app's name.
	Service bool
	// On has the node of each first pod, in order of name, and stands in for
	// Replicas. Without it the scheduler chooses.
	On []*Node
	// Budgets each get a PodDisruptionBudget over the pods.
	Budgets []policyv1.PodDisruptionBudgetSpec
	// Node is where pods without a real controller go; by default the first.
	Node *Node
	// Edit changes the pod template.
	Edit func(*corev1.PodTemplateSpec)
}

func (a App) replicas() int { return max(a.Replicas, len(a.On), 1) }

// Stock is an app as people ship it: behind a Service, with the default grace
// and none of lastcall's annotations. It takes 5 s to start.
func Stock(name string, on ...*Node) App {
	return App{Name: name, On: on, Service: true, Grace: 30 * time.Second, StartsIn: 5 * time.Second, StopsIn: time.Second}
}

// Under returns the app with the given budgets.
func (a App) Under(budgets []policyv1.PodDisruptionBudgetSpec) App {
	a.Budgets = budgets
	return a
}

// MaxUnavailable returns one budget for each limit.
func MaxUnavailable(limits ...int32) (budgets []policyv1.PodDisruptionBudgetSpec) {
	for _, limit := range limits {
		budgets = append(budgets, policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(limit))})
	}
	return budgets
}

// MinAvailable returns one budget.
func MinAvailable(n int32) []policyv1.PodDisruptionBudgetSpec {
	return []policyv1.PodDisruptionBudgetSpec{{MinAvailable: new(intstr.FromInt32(n))}}
}

// Deploy creates apps, and waits until their pods are Ready and their budgets
// have counted them.
func (s *Scene) Deploy(apps ...App) {
	s.T.Helper()
	s.place(Filter(apps, func(a App) bool { return a.On != nil }))
	for _, app := range Filter(apps, func(a App) bool { return a.On == nil }) {
		s.Create(app)
	}
	for _, app := range apps {
		s.AwaitReady(app.Name, app.replicas())
	}
	Await(s.T, "budgets to be computed", func() bool {
		budgets := Must(s.PolicyV1().PodDisruptionBudgets(s.Name).List(context.Background(), metav1.ListOptions{}))(s.T)
		return !slices.ContainsFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool {
			i := slices.IndexFunc(apps, func(a App) bool { return a.Name == b.Spec.Selector.MatchLabels["app"] })
			// A pod's change refreshes only one of its budgets. With two, no eviction reads either.
			return i >= 0 && len(apps[i].Budgets) == 1 && int(b.Status.CurrentHealthy) < apps[i].replicas()
		})
	})
}

// place creates apps while no node takes pods, and binds the pods itself.
func (s *Scene) place(apps []App) {
	if len(apps) == 0 {
		return
	}
	ctx, pods := context.Background(), s.CoreV1().Pods(s.Name)
	for _, node := range s.nodes {
		node.Patch(`{"spec":{"unschedulable":true}}`)
		defer node.Patch(`{"spec":{"unschedulable":null}}`)
	}
	for _, app := range apps {
		s.Create(app)
	}
	for _, app := range apps {
		Await(s.T, "the pods of "+app.Name+" to be placed", func() bool {
			open, created := slices.Clone(app.On), s.Pods(app.Name)
			if len(created) != len(open) {
				return false
			}
			var unbound []string
			for _, pod := range created {
				switch i := slices.IndexFunc(open, func(n *Node) bool { return n.Name == pod.Spec.NodeName }); {
				case pod.Spec.NodeName == "":
					unbound = append(unbound, pod.Name)
				case i >= 0:
					open = slices.Delete(open, i, i+1)
				default: // The scheduler had not heard of the cordon yet.
					require.NoError(s.T, pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
				}
			}
			for i, name := range unbound {
				// After a failure the next round tries again.
				_ = pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: open[i].Name}}, metav1.CreateOptions{})
			}
			return len(open) == 0
		})
	}
}

// AwaitReady waits until an app has at least n Ready pods that are staying.
func (s *Scene) AwaitReady(app string, n int) {
	s.T.Helper()
	Await(s.T, fmt.Sprintf("%d Ready pods of %s", n, app), func() bool {
		return len(Filter(s.Lives(s.Name), func(l Life) bool { return l.App == app && l.Ready && l.Told.IsZero() })) >= n
	})
}

// Pods lists an app's pods, scheduled or not.
func (s *Scene) Pods(app string) []corev1.Pod {
	return Must(s.CoreV1().Pods(s.Name).List(context.Background(), metav1.ListOptions{LabelSelector: "app=" + app}))(s.T).Items
}

// Create creates an app and does not wait for it.
func (s *Scene) Create(app App) {
	s.T.Helper()
	ctx, options := context.Background(), metav1.CreateOptions{}
	meta, selector := metav1.ObjectMeta{Name: app.Name}, &metav1.LabelSelector{MatchLabels: map[string]string{"app": app.Name}}
	replicas, template := new(int32(app.replicas())), s.template(app)
	endpoints := selector.MatchLabels
	switch app.Kind {
	case Rollout:
		endpoints = s.createRevision(app, template)
	case Deployment:
		Must(s.AppsV1().Deployments(s.Name).Create(ctx, &appsv1.Deployment{
			ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template},
		}, options))(s.T)
	case StatefulSet:
		Must(s.AppsV1().StatefulSets(s.Name).Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: replicas, Selector: selector, Template: template, PodManagementPolicy: appsv1.ParallelPodManagement,
		}}, options))(s.T)
	case DaemonSet:
		Must(s.AppsV1().DaemonSets(s.Name).Create(ctx, &appsv1.DaemonSet{
			ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template},
		}, options))(s.T)
	case Job, FragileJob:
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		spec := batchv1.JobSpec{Template: template, BackoffLimit: new(int32(0))}
		if app.Kind == Job {
			spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}},
			}}}
		}
		Must(s.BatchV1().Jobs(s.Name).Create(ctx, &batchv1.Job{ObjectMeta: meta, Spec: spec}, options))(s.T)
	case Bare, Mirror, Loose:
		s.createPods(app, template)
	}
	if app.Service {
		s.Expose(app.Name, endpoints)
	}
	for i, budget := range app.Budgets {
		budget.Selector = selector
		Must(s.PolicyV1().PodDisruptionBudgets(s.Name).Create(ctx,
			&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app.Name, "-", i)}, Spec: budget}, options))(s.T)
	}
}

// Expose creates a Service for port 8080 of some pods.
func (s *Scene) Expose(name string, selector map[string]string) {
	Must(s.CoreV1().Services(s.Name).Create(context.Background(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}}},
	}, metav1.CreateOptions{}))(s.T)
}

func (s *Scene) createPods(app App, template corev1.PodTemplateSpec) {
	ctx, options := context.Background(), metav1.CreateOptions{}
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Spec.NodeName = cmp.Or(app.Node, s.Node).Name
	switch app.Kind {
	case Mirror:
		pod.Annotations[corev1.MirrorPodAnnotationKey] = "static"
	case Loose:
		owner := Must(s.CoreV1().ConfigMaps(s.Name).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "owner-"}}, options))(s.T)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	default:
	}
	for i := range app.replicas() {
		pod.Name = fmt.Sprint(app.Name, "-", i)
		Must(s.CoreV1().Pods(s.Name).Create(ctx, pod, options))(s.T)
	}
}

func (s *Scene) template(app App) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{"app": app.Name},
			Annotations: map[string]string{startsIn: app.StartsIn.String(), stopsIn: app.StopsIn.String()},
		},
		Spec: corev1.PodSpec{
			NodeSelector:                  map[string]string{"scene": s.pool},
			TerminationGracePeriodSeconds: new(int64(cmp.Or(app.Grace, 10*time.Second) / time.Second)),
			AutomountServiceAccountToken:  new(false),
			Containers:                    []corev1.Container{{Name: "app", Image: "app"}},
		},
	}
	maps.Copy(template.Annotations, app.Annotations)
	if app.Edit != nil {
		app.Edit(&template)
	}
	if app.PreStop > 0 {
		sleep := &corev1.SleepAction{Seconds: int64(app.PreStop / time.Second)}
		template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: sleep}}
	}
	return template
}

// MixedWorkload is 60 pods, of which the first 55 can stop cleanly in 30 s.
func MixedWorkload() []App {
	const s = time.Second
	return []App{
		{Name: "web", Replicas: 30, StopsIn: 8 * s, Grace: 30 * s},
		// One at a time, the budget could not let all twelve through.
		{Name: "queue", Replicas: 12, StartsIn: 3 * s, StopsIn: 3 * s, Budgets: MaxUnavailable(1)},
		{Name: "frozen", Replicas: 10, StopsIn: 6 * s, Budgets: MaxUnavailable(0)},
		{Name: "twice", Replicas: 3, StopsIn: 3 * s, Budgets: MaxUnavailable(1, 1)},
		{Name: "db", Kind: StatefulSet, Replicas: 5, StopsIn: Never, Grace: 600 * s},
	}
}

// StockWorkload is eleven pods of six services, all on one node.
func StockWorkload(node *Node) []App {
	slow, dns := Stock("slow", node, node).Under(MinAvailable(1)), Stock("dns", node, node).Under(MaxUnavailable(1))
	db := Stock("db", node, node).Under(MaxUnavailable(1))
	slow.Grace, db.Kind = 300*time.Second, StatefulSet
	dns.Edit = func(p *corev1.PodTemplateSpec) { p.Spec.PriorityClassName = "system-cluster-critical" }
	return []App{
		Stock("web", node, node, node).Under(MaxUnavailable(1)), Stock("lone", node), Stock("guarded", node).Under(MinAvailable(1)), slow, dns, db,
	}
}
