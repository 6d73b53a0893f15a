// Package model holds the plain values that the other packages exchange: the
// few facts about nodes, pods and API replies that a drain depends on. It has
// no client and does no I/O.
package model

import (
	"cmp"
	"time"
)

// UID tells an object from an earlier or later one of the same name.
type UID string

// Ref names a namespaced object.
type Ref struct {
	Namespace string
	Name      string
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// Compare orders by namespace and then by name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}

// OwnerKind is the kind of a pod's controller.
type OwnerKind string

// The controllers that get special treatment.
const (
	DaemonSet   OwnerKind = "DaemonSet"
	Deployment  OwnerKind = "Deployment"
	ReplicaSet  OwnerKind = "ReplicaSet"
	Job         OwnerKind = "Job"
	Rollout     OwnerKind = "Rollout"
	StatefulSet OwnerKind = "StatefulSet"
)

// Owner is the controller that replaces a pod. A bare pod has the zero Owner.
type Owner struct {
	Kind OwnerKind
	Name string
	UID  UID
	// Custom is set for a controller outside the apps group, such as an
	// extension's own kind of DaemonSet.
	Custom bool
}

// PriorityClass is the name of a pod's priority class.
type PriorityClass string

// The built-in classes, whose pods stop after ordinary ones.
const (
	ClusterCritical PriorityClass = "system-cluster-critical"
	NodeCritical    PriorityClass = "system-node-critical"
)

// Stop says how a pod ended.
type Stop string

// The ways to end.
const (
	StopClean Stop = "clean"
	// StopKilled means that a container outlasted its grace.
	StopKilled Stop = "killed"
	// StopLost means that the pod was there when its machine went.
	StopLost    Stop = "lost"
	StopUnknown Stop = "unknown"
)

// Pod is what a drain needs to know about a pod. A released one has the Labels,
// the Owner and the Annotations that it had before.
type Pod struct {
	Ref
	UID UID
	// Version is the resourceVersion.
	Version  string
	Node     string
	Labels   map[string]string
	Owner    Owner
	Priority PriorityClass
	// Grace is the pod's own termination grace period.
	Grace time.Duration
	// PreStopSleep is the longest sleep that could be read from a preStop hook.
	// SigtermDelay is the shortest among the ordinary containers, and so zero if
	// one of them has none.
	PreStopSleep, SigtermDelay time.Duration
	// Started is when the kubelet took it on, by its machine's clock; zero until then.
	Started time.Time
	// Startup is how long it took to become Ready; zero if that is not known.
	Startup time.Duration
	// ReadySince is when a Ready pod last became so, by its machine's clock.
	ReadySince time.Time
	Placement  Placement
	// Spread is the label of domains wider than a node, over which the scheduler
	// spreads the pod's like and would count it even if it were released.
	Spread string
	// AntiAffinity is the label of domains wider than a node, which it will not
	// share with certain pods.
	AntiAffinity string
	// Claims are the PersistentVolumeClaims that the pod mounts.
	Claims []string
	// Disks are those that it names itself, in the form of Claim.Disk.
	Disks []string
	// DeviceClaim is a resource claim that it names, which its replacement would need too.
	DeviceClaim string
	Annotations Annotations
	// Release is set while the pod is kept out of its ReplicaSet.
	Release *Release
	// Withdrawn is set while a drain alone keeps the pod from being Ready.
	Withdrawn Withdrawal
	// WithdrawnSince tells one withdrawal from the next.
	WithdrawnSince time.Time
	// Unschedulable is the scheduler's reason for not placing the pod.
	Unschedulable string

	// Balancer is the one that its readiness gates show.
	Balancer Balancer
	// Cilium is the image of Cilium's agent, if the pod is that.
	Cilium string

	Mirror          bool
	EmptyDir        bool
	ToleratesCordon bool
	Ready           bool
	// Restarted means that one of its containers has had to be started again.
	Restarted bool
	// Unstarted is the Pending phase, in which no budget protects a pod.
	Unstarted bool
	// Finished means that no container runs or will run again.
	Finished bool
	// Stop is set for a finished pod.
	Stop Stop
	// DeleteAt is the deletion timestamp: when the pod's grace runs out, by the
	// API server's clock.
	DeleteAt time.Time
	// Finalizers are listed once the pod is terminating.
	Finalizers []string
	// DeletedByUs means that lastcall has marked the pod for a delete.
	DeletedByUs bool
}

// Terminating reports whether the pod has been told to stop, by anyone.
func (p Pod) Terminating() bool { return !p.DeleteAt.IsZero() }

// GraceLeft is how much longer a terminating pod may run.
func (p Pod) GraceLeft(now time.Time) time.Duration { return min(max(0, p.DeleteAt.Sub(now)), p.Grace) }

// Serves reports whether the pod would take requests if no drain were in its way.
func (p Pod) Serves() bool { return p.Ready || p.Withdrawn != "" }

// Bare reports whether nothing would replace the pod.
func (p Pod) Bare() bool { return p.Owner == Owner{} }

// Stateless reports whether the pod is a ReplicaSet's, and holds nothing that its
// replacement has to wait for.
func (p Pod) Stateless() bool {
	return p.Owner.Kind == ReplicaSet && len(p.Claims) == 0 && len(p.Disks) == 0 && p.DeviceClaim == ""
}

// ByName orders pods by namespace and name.
func ByName(a, b Pod) int { return a.Compare(b.Ref) }
