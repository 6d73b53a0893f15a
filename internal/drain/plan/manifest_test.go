package plan_test

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// manifest is a workload as its owner wrote it, with how long it takes.
type manifest struct {
	Name string
	// Kind is Deployment, StatefulSet, or an operator's own.
	Kind model.OwnerKind
	// Nodes has the node of each replica. Only "a" and "b" get notices.
	Nodes                 []string
	Strategy              strategy
	NoService, Local      bool
	MinAvailable          int
	MaxUnavailable        int
	Starts, Stops         time.Duration
	Grace, PreStop        time.Duration
	Priority              model.PriorityClass
	Annotations           map[string]string
	FullQuota, AntiAffine bool
	Pinned, NoRoom        bool
	// AlwaysAllow has the budget let any unready pod go, and Unsynced none that is Ready.
	AlwaysAllow, Unsynced bool
	// Debited has the first eviction fail, and leave the budget with no room for a Ready pod.
	Debited  bool
	MinReady time.Duration
	// Spread is a spread over zones.
	Spread bool
	// Rollout makes a Deployment one of Argo's, whose Service selects by hash.
	Rollout bool
	// OnePerNode is anti-affinity by hostname, in a cluster that has a node for
	// each replica, and gets another after NodeIn.
	OnePerNode bool
	NodeIn     time.Duration
	// OwnPool means that no other node accepts its pods.
	OwnPool bool
	// Leader has a pod be Ready only while no other is, and NoImage keeps new ones from running.
	Leader, NoImage bool
}

type strategy string

const (
	recreate strategy = "Recreate"
	noSurge  strategy = "maxSurge 0"
	spareOne strategy = "maxUnavailable 1"
)

func (m *manifest) budgeted() bool { return m.MinAvailable > 0 || m.MaxUnavailable > 0 }

// healthy is how many pods the budget wants.
func (m *manifest) healthy() int {
	if m.MaxUnavailable > 0 {
		return max(0, len(m.Nodes)-m.MaxUnavailable)
	}
	return m.MinAvailable
}

// rolloutSpares is how many pods its own rollout takes down at once.
func (m *manifest) rolloutSpares() int {
	switch {
	case m.Kind == model.StatefulSet, m.Strategy == noSurge, m.Strategy == spareOne:
		return 1
	case m.Kind == model.Deployment && m.Strategy != recreate:
		return len(m.Nodes) / 4
	default:
		return len(m.Nodes)
	}
}

func (m *manifest) need() int {
	if m.NoService && !m.budgeted() {
		return 0
	}
	return max(1, m.healthy(), len(m.Nodes)-m.rolloutSpares())
}
