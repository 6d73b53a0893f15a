package rig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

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
	Job
	Bare
	Mirror
	// Loose pods name a controller that never replaces them.
	Loose
)

// App is a workload. Its pods have the label app=Name.
type App struct {
	Name string
	Kind Kind
	// Replicas defaults to 1, and Grace to 10 s.
	Replicas int
	Grace    time.Duration
	// StartsIn and StopsIn are how long the application needs.
	StartsIn, StopsIn time.Duration
	Annotations       map[string]string
	// Budgets each get a PodDisruptionBudget over the pods.
	Budgets []policyv1.PodDisruptionBudgetSpec
	// Node is where pods without a real controller go; by default the first.
	Node *Node
	// Edit changes the pod template.
	Edit func(*corev1.PodTemplateSpec)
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
	for _, app := range apps {
		s.Create(app)
	}
	for _, app := range apps {
		s.AwaitReady(app.Name, max(app.Replicas, 1))
	}
	Await(s.T, "budgets to be computed", func() bool {
		budgets := Must(s.PolicyV1().PodDisruptionBudgets(s.Name).List(context.Background(), metav1.ListOptions{}))(s.T)
		return !slices.ContainsFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool {
			i := slices.IndexFunc(apps, func(a App) bool { return a.Name == b.Spec.Selector.MatchLabels["app"] })
			// A pod's change refreshes only one of its budgets. With two, no eviction reads either.
			return i >= 0 && len(apps[i].Budgets) == 1 && int(b.Status.CurrentHealthy) < max(apps[i].Replicas, 1)
		})
	})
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
	replicas, template := new(int32(max(app.Replicas, 1))), s.template(app)
	switch app.Kind {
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
	case Job:
		// Any failure that counts fails the Job, and a disruption does not count.
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		Must(s.BatchV1().Jobs(s.Name).Create(ctx, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
			Template: template, BackoffLimit: new(int32(0)), PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}},
			}}},
		}}, options))(s.T)
	case Bare, Mirror, Loose:
		s.createPods(app, template)
	}
	for i, budget := range app.Budgets {
		budget.Selector = selector
		Must(s.PolicyV1().PodDisruptionBudgets(s.Name).Create(ctx,
			&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app.Name, "-", i)}, Spec: budget}, options))(s.T)
	}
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
	for i := range max(app.Replicas, 1) {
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
			NodeSelector:                  map[string]string{"scene": s.Name},
			TerminationGracePeriodSeconds: new(int64(cmp.Or(app.Grace, 10*time.Second) / time.Second)),
			AutomountServiceAccountToken:  new(false),
			Containers:                    []corev1.Container{{Name: "app", Image: "app"}},
		},
	}
	maps.Copy(template.Annotations, app.Annotations)
	if app.Edit != nil {
		app.Edit(&template)
	}
	return template
}

// MixedWorkload is 60 pods, of which the first 55 can stop cleanly in 30 s.
func MixedWorkload() []App {
	const s = time.Second
	return []App{
		{Name: "web", Replicas: 30, StopsIn: 8 * s, Grace: 30 * s},
		// A replacement takes long enough that the budget cannot let all twelve through.
		{Name: "queue", Replicas: 12, StartsIn: 3 * s, StopsIn: 3 * s, Budgets: MaxUnavailable(1)},
		{Name: "frozen", Replicas: 10, StopsIn: 6 * s, Budgets: MaxUnavailable(0)},
		{Name: "twice", Replicas: 3, StopsIn: 3 * s, Budgets: MaxUnavailable(1, 1)},
		{Name: "db", Kind: StatefulSet, Replicas: 5, StopsIn: Never, Grace: 600 * s},
	}
}
