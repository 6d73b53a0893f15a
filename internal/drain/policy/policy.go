package policy

import (
	"math"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Policy is how a drain treats one pod.
type Policy struct {
	Times
	// Exemption is set for a pod that no drain removes.
	Exemption Exemption
	// KeepsBare means that the pod has no controller, and no reason to go without one.
	KeepsBare bool
	// Wave is its place in the stop order; lower goes first.
	Wave int64
	// UsedBy, if set, names the pods that this one has to outlive.
	UsedBy func(pod, user model.Pod) bool

	// AtOnce means that it waits for nothing but the cordon and those pods.
	AtOnce bool
	// Late means that it runs on until its cutoff, or until LateUntil if that is set.
	Late      bool
	LateUntil time.Time
	// LateIfAlone means that another tool's annotation asks for that, which
	// gives way where replicas have to take turns.
	LateIfAlone bool
	// NoticeTime is how long it gets to read its notice, if it asks for one.
	NoticeTime time.Duration

	// Standalone means that its workload makes no difference to it.
	Standalone bool
	// Guarded means that it may be kept running for its workload's sake.
	Guarded bool
	// WantsSurge means that it asks for its replacement to start first, needed
	// or not. RefusesSurge means that it is never to be released.
	WantsSurge, RefusesSurge bool
	// AsksForSurge means that it wants that by its own annotation.
	AsksForSurge bool
	// SurgesUnready means that it is released even though it does not serve, if
	// it is the replacement that another node is waiting for.
	SurgesUnready bool

	// MayOverride allows a delete once it is due. WouldOverride takes its place in a drill.
	MayOverride, WouldOverride bool
	// SkipEviction and Manual are as in the Rules.
	SkipEviction, Manual bool
	// Gated means that it is prepared for another drainer's eviction.
	Gated bool
}

// Circumstances are what a drain has found out about a pod, beyond its manifest.
// The zero value is right until it has.
type Circumstances struct {
	// Released means that the pod is out of its ReplicaSet.
	Released bool
	// Diskless means that none of its claims is a disk that has to be detached.
	Diskless bool
	// InUse means that a pod which it has to outlive has not stopped.
	InUse bool
	// Lead is how long its eviction or its delete is expected to take.
	Lead time.Duration
	// GateOpens is when the gate stops holding another drainer's eviction of it.
	GateOpens time.Time
}

// noticeTime lets the kubelet write a pod's notice to its file, and the pod read it.
const noticeTime = 3 * time.Second

// Resolve returns a pod's policy in a window.
func (r Rules) Resolve(w Window, pod model.Pod, c Circumstances) Policy {
	annotations := pod.Annotations
	operator := workload.OperatorOf(pod)
	replacer := workload.ReplacerOf(pod)
	wantsSurge := r.wantsSurge(annotations.Surge, replacer)
	// What the pod's owner has asked of lastcall by name outranks its operator.
	operatorMovesIt := operator.AtOnce && (annotations.Evict == "" || annotations.Borrowed)
	// A disk that is still attached when the machine goes is lost for minutes.
	cannotBet := !w.HoldsUntil.IsZero() && hasDisk(&pod, c)
	noTime := Reached(w.Start, w.HoldsUntil)
	overrides := r.OverrideBudgets && annotations.Override != model.No

	p := Policy{
		Times:         r.times(w, &pod, operator, c),
		Exemption:     r.Exemption(pod),
		KeepsBare:     pod.Bare() && !w.Hard() && !r.Manual,
		Wave:          wave(&pod),
		UsedBy:        operator.UsedBy,
		AtOnce:        noTime || cannotBet || operatorMovesIt,
		Late:          annotations.Evict == model.EvictLate,
		LateIfAlone:   annotations.Borrowed,
		Standalone:    noTime || pod.Owner.Kind == model.DaemonSet || operator.AtOnce || operator.UsedBy != nil,
		Guarded:       !noTime && (r.Surge == SurgeAuto || wantsSurge || c.Released),
		WantsSurge:    wantsSurge,
		AsksForSurge:  wantsSurge && annotations.Surge == model.Yes,
		RefusesSurge:  annotations.Surge == model.No,
		SurgesUnready: r.Surge == SurgeAuto && replacer.Surges(),
		MayOverride:   overrides && !w.Drill,
		WouldOverride: overrides && w.Drill,
		SkipEviction:  r.SkipEviction,
		Manual:        r.Manual,
	}
	if annotations.LateFor > 0 {
		p.LateUntil = pod.Started.Add(annotations.LateFor)
	}
	if r.Notify && annotations.Notify {
		p.NoticeTime = noticeTime
	}
	if w.Gated {
		return p.gated(pod, c.GateOpens)
	}
	return p
}

// wantsSurge passes over in silence, under SurgeAll, the pods whose controllers
// nobody would expect to start a replacement first.
func (r Rules) wantsSurge(choice model.Choice, replacer *workload.Replacer) bool {
	if r.Surge == SurgeAll && choice == model.Unset {
		return replacer.Trigger == workload.OnEviction
	}
	return r.Surge != SurgeOff && choice == model.Yes
}

// The waves that pods stop in, unless lastcall/order names another.
const (
	ordinaryWave        = 0
	clusterCriticalWave = 1000
	nodeCriticalWave    = 2000
	// lastWave leaves room for any lastcall/order on either side of it.
	lastWave = math.MaxInt64 / 2
)

func wave(pod *model.Pod) int64 {
	var wave int64 = ordinaryWave
	switch {
	case pod.Annotations.Order != nil:
		wave = int64(*pod.Annotations.Order)
	case pod.Priority == model.ClusterCritical:
		wave = clusterCriticalWave
	case pod.Priority == model.NodeCritical:
		wave = nodeCriticalWave
	}
	if pod.Annotations.Evict == model.EvictLast {
		wave += lastWave
	}
	return wave
}
