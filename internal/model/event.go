package model

import "time"

// Event is a Kubernetes Event about a node, or about one of its pods.
type Event struct {
	// ID makes a repeated write a no-op.
	ID   string
	Time time.Time
	Node string
	// Pod is zero for an event about the node.
	Pod Ref
	// UID is that of the pod or the node.
	UID     UID
	Warning bool
	Reason  string
	Message string
}
