package main

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// The shape of a fleet. It keeps its namespaces as it grows, so each has more in it.
const (
	podsPerNode   = 20
	fleetReplicas = 5
)

// storeFleet fills a still cluster with nodes, whose pods are Ready and belong to
// Deployments with a Service and a budget each.
func storeFleet(t rig.T, c *rig.Cluster, size int) {
	var nodes []*corev1.Node
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceCPU: resource.MustParse("4")}
	for i := range size {
		nodes = append(nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{"pool": "spot"}},
			Status:     corev1.NodeStatus{Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	var (
		controllers []*appsv1.Deployment
		services    []*corev1.Service
		budgets     []*policyv1.PodDisruptionBudget
		pods        []*corev1.Pod
	)
	for i := range size * podsPerNode / fleetReplicas {
		app := metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i%namespaces), Name: fmt.Sprint("app-", i)}
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": app.Name}}
		controllers = append(controllers, &appsv1.Deployment{ObjectMeta: app, Spec: appsv1.DeploymentSpec{Replicas: new(int32(fleetReplicas)), Selector: selector}})
		services = append(services, &corev1.Service{ObjectMeta: app, Spec: corev1.ServiceSpec{Selector: selector.MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}}})
		budgets = append(budgets, &policyv1.PodDisruptionBudget{
			ObjectMeta: app,
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(1))},
			Status:     policyv1.PodDisruptionBudgetStatus{ExpectedPods: fleetReplicas, CurrentHealthy: fleetReplicas, DesiredHealthy: fleetReplicas - 1, DisruptionsAllowed: 1},
		})
		for replica := range fleetReplicas {
			pods = append(pods, fleetPod(app, replica, nodes[len(pods)%size].Name))
		}
	}
	rig.Store(t, c, "minions", nodes)
	rig.Store(t, c, "deployments", controllers)
	rig.Store(t, c, "services/specs", services)
	rig.Store(t, c, "poddisruptionbudgets", budgets)
	rig.Store(t, c, "pods", pods)
}

func fleetPod(app metav1.ObjectMeta, replica int, node string) *corev1.Pod {
	const hash = "5d8f7c"
	set := app.Name + "-" + hash
	name := fmt.Sprint(set, "-", replica)
	started := metav1.NewTime(time.Now().Add(-time.Hour))
	ready := metav1.NewTime(started.Add(5 * time.Second))
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: app.Namespace, Name: name, UID: types.UID(name), Labels: map[string]string{"app": app.Name, model.HashLabel: hash},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: set, UID: types.UID(set), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app", Resources: corev1.ResourceRequirements{Requests: requests}}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &started, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: ready},
			{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: ready},
		}},
	}
}
