package rig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// Meter records the ready endpoints of a scene's Services, from their
// EndpointSlices. An endpoint on a dead machine does not count.
type Meter struct {
	scene *Scene
	apps  []App

	mu sync.Mutex
	// slices holds, by Service and slice, the node of each ready endpoint.
	slices  map[string]map[string][]string
	history map[string][]sample
}

type sample struct {
	at    time.Time
	nodes []string
}

// Meter starts to measure once every replica of the apps is an endpoint.
func (s *Scene) Meter(apps ...App) *Meter {
	m := &Meter{scene: s, apps: apps, slices: map[string]map[string][]string{}, history: map[string][]sample{}}
	watcher := Must(s.DiscoveryV1().EndpointSlices(s.Name).Watch(context.Background(), metav1.ListOptions{ResourceVersion: "0"}))(s.T)
	s.T.Cleanup(watcher.Stop)
	go func() {
		for event := range watcher.ResultChan() {
			if slice, ok := event.Object.(*discoveryv1.EndpointSlice); ok {
				m.record(slice, event.Type == watch.Deleted)
			}
		}
	}()
	m.AwaitRecovery()
	m.mu.Lock()
	defer m.mu.Unlock()
	for service, samples := range m.history {
		m.history[service] = samples[len(samples)-1:]
	}
	return m
}

func (m *Meter) record(slice *discoveryv1.EndpointSlice, deleted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var nodes []string
	for _, e := range slice.Endpoints {
		if *e.Conditions.Ready && !deleted {
			nodes = append(nodes, *e.NodeName)
		}
	}
	service := slice.Labels[discoveryv1.LabelServiceName]
	if m.slices[service] == nil {
		m.slices[service] = map[string][]string{}
	}
	m.slices[service][slice.Name] = nodes
	m.history[service] = append(m.history[service], sample{time.Now(), slices.Concat(slices.Collect(maps.Values(m.slices[service]))...)})
}

func serving(nodes []string, at time.Time, deaths map[string]time.Time) int {
	return len(Filter(nodes, func(node string) bool { return deaths[node].IsZero() || at.Before(deaths[node]) }))
}

// Apps returns those that it measures.
func (m *Meter) Apps() []App { return m.apps }

// Serving returns how many endpoints a Service has now.
func (m *Meter) Serving(service string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples := m.history[service]
	if len(samples) == 0 {
		return 0
	}
	return serving(samples[len(samples)-1].nodes, time.Now(), m.scene.kubelets.deaths())
}

// AwaitRecovery waits until every app has all its endpoints.
func (m *Meter) AwaitRecovery() {
	m.scene.T.Helper()
	for _, app := range m.apps {
		Await(m.scene.T, fmt.Sprintf("%d endpoints of %s", app.replicas(), app.Name), func() bool { return m.Serving(app.Name) >= app.replicas() })
	}
}

// Left returns when a Service first had no endpoint on a node, or zero if it still has.
func (m *Meter) Left(service string, node *Node) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.history[service] {
		if !slices.Contains(s.nodes, node.Name) {
			return s.at
		}
	}
	return time.Time{}
}

// Lag returns how long the slices took to show the last withdrawal of a pod, which
// has to be its Service's only one on its node.
func (m *Meter) Lag(life Life) (lag time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples := m.history[life.App]
	for i := 1; i < len(samples) && len(life.Withdrawals) > 0; i++ {
		if slices.Contains(samples[i-1].nodes, life.Node) {
			lag = samples[i].at.Sub(life.Withdrawals[len(life.Withdrawals)-1])
		}
	}
	return lag
}

// Fewest returns the lowest number of endpoints that a Service has had.
func (m *Meter) Fewest(service string) (n int) {
	for m.Below(service, n+1) == 0 {
		n++
	}
	return n
}

// Below returns for how long a Service has had fewer endpoints than it needs.
func (m *Meter) Below(service string, need int) (total time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	deaths, samples := m.scene.kubelets.deaths(), m.history[service]
	times := append(slices.Collect(maps.Values(deaths)), time.Now())
	for _, s := range samples {
		times = append(times, s.at)
	}
	slices.SortFunc(times, time.Time.Compare)
	for i, at := range times[:len(times)-1] {
		for len(samples) > 1 && !samples[1].at.After(at) {
			samples = samples[1:]
		}
		if !at.Before(samples[0].at) && serving(samples[0].nodes, at, deaths) < need {
			total += times[i+1].Sub(at)
		}
	}
	return total
}
