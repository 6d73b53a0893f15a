package model

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Resource is a kind of object that a drain reads beyond its own node.
type Resource string

// The resources.
const (
	Services     Resource = "Services"
	Budgets      Resource = "disruption budgets"
	Deployments  Resource = "Deployments"
	StatefulSets Resource = "StatefulSets"
	// Rollouts are Argo's, and Revisions their ReplicaSets.
	Rollouts  Resource = "Rollouts"
	Revisions Resource = "ReplicaSets"
	// Replicas are the pods, on any node, that match the query's selector.
	Replicas      Resource = "replicas"
	CordonedNodes Resource = "cordoned nodes"
	// Hosts is the one node that the query names, if that is going.
	Hosts Resource = "replicas' nodes"
	// Claims is the one claim that the query names, with its volume.
	Claims Resource = "claims"
	// Jobs is the one Job that the query names.
	Jobs Resource = "Jobs"
	// Homebound are the pods of the named node that no other node would ever accept.
	Homebound Resource = "nodes for its pods"
	// Room says whether other nodes can plainly take all the pods of the named one.
	Room Resource = "room for its pods"
)

// Watched reports whether the resource is followed for as long as a pod waits
// on it. The others are read once. A host is followed by lists alone.
func (r Resource) Watched() bool {
	return r == Budgets || r == Deployments || r == Revisions || r == Replicas || r == CordonedNodes || r == Hosts
}

// Optional reports whether a workload can be kept up without the resource, as
// one whose controller is unknown.
func (r Resource) Optional() bool { return r == Rollouts || r == Revisions }

// Scoped reports whether only those objects are followed that a Scope takes in.
func (r Resource) Scoped() bool { return r == Budgets || r == Deployments }

// Scope is how much of a query's answer has to be kept up to date.
type Scope struct {
	// NodeVersion is the oldest version that will do for cordoned nodes.
	NodeVersion string
	// Includes is asked about each object of a scoped resource, as an answer of
	// its own. The others may stay as they were first listed.
	Includes func(Facts) bool
	// Relist asks for a watched resource to be listed again, by a consistent read.
	Relist <-chan struct{}
}

// Query names a set of objects.
type Query struct {
	Resource  Resource
	Namespace string
	Name      string
	Selector  string
}

// Facts is the answer to a Query. Unless the Reply is a refusal, the field of
// the query's resource holds the whole set.
type Facts struct {
	Reply
	// Listed means that the answer comes from a list, and not from a watch event.
	Listed      bool
	Services    BySelector[Service]
	Budgets     BySelector[Budget]
	Controllers BySelector[Controller]
	Pods        Pods
	Nodes       []string
	Homebound   []UID
	Claim       Claim
	Job         Retries
	// Ample is the answer about Room.
	Ample bool
}

// Reader answers a query with what is known now.
type Reader func(Query) Facts

// Retries says how many disruptions a Job survives.
type Retries struct {
	// Counted means that a disruption counts as a failure, and that the Job
	// survives Left more.
	Counted bool
	Left    int
	// Failed means that the Job has failed already.
	Failed bool
}

// FailedBy reports whether the Job has failed once so many more pods are disrupted.
func (r Retries) FailedBy(pods int) bool { return r.Failed || (r.Counted && pods > r.Left) }

// Service is a Service that has a selector, and a port that is not for metrics.
type Service struct {
	Name     string
	Selector labels.Set
	// Local means that traffic from outside reaches only the pods on the node
	// at which it arrives.
	Local bool
	// PublishesUnready means that a pod is an endpoint whether Ready or not.
	PublishesUnready bool
	// Headless means that it only names its pods, as for peers to find each other.
	Headless bool
	Balancer Balancer
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Ref
	Selector labels.Selector
	// At most one of these is set.
	MinAvailable, MaxUnavailable *intstr.IntOrString
	// Expected and Desired are its status: how many pods there should be, and
	// how many of them healthy.
	Expected, Desired int
	// Allowed is how many healthy pods may go now.
	Allowed int
	// FreesUnready reports whether a pod that is not Ready may go regardless.
	FreesUnready bool
	// Unsynced means that its status is not for its present spec, or could not be worked out.
	Unsynced bool
}

// Scaled returns a number or a percentage of a total, in pods. An absent value is 0.
func Scaled(value *intstr.IntOrString, total int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp) // The server has validated it.
	return n
}

// Controller is a Deployment, a StatefulSet, a Rollout, or one revision of that.
type Controller struct {
	Kind OwnerKind
	Name string
	// UID is a Rollout's, and Revision the hash of one of its ReplicaSets.
	UID      UID
	Revision string
	Selector labels.Selector
	Replicas int
	// MaxUnavailable and MaxSurge are those of its rollouts, in pods.
	MaxUnavailable, MaxSurge int
	Recreate                 bool
	// MinReady is how long a pod has to be Ready before it counts.
	MinReady time.Duration
	// Pinned means that its template names a node.
	Pinned bool
	// Failure is why it cannot create pods now, such as a full quota.
	Failure string
}

// Claim is a PersistentVolumeClaim and the volume behind it.
type Claim struct {
	Name string
	// Owner is set for an ephemeral volume, which belongs to one pod.
	Owner UID
	// Shared means that several nodes can mount it at once.
	Shared bool
	// Disk is the text that the volume's entry in a node's volumesInUse ends
	// with. It is empty for a volume that is never attached.
	Disk string
	// Placement is the volume's node affinity.
	Placement Placement
}
