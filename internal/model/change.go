package model

// Change is one message from a watch on a set of objects.
type Change[T any] struct {
	Type    ChangeType
	Objects []T
	// Refresh is, for Listed, the latest refresh that was asked for before the
	// list began. The list is at least as new as that request.
	Refresh RefreshID
	Err     error
}

// ChangeType says how to read a Change.
type ChangeType uint8

// The types of Change.
const (
	// Listed replaces the whole set with Objects.
	Listed ChangeType = iota
	// Updated adds or replaces Objects.
	Updated
	// Deleted removes Objects.
	Deleted
	// Broken means that the set is unknown, for the reason in Err, until the
	// next Listed.
	Broken
)

// RefreshID counts the requests for a fresh list, from 1.
type RefreshID uint64

// Watch follows a set of objects.
type Watch[T any] interface {
	Changes() <-chan Change[T]
	// Refresh lists again, and then replaces the watch, which may have gone
	// stale. That list is a consistent read.
	Refresh() RefreshID
}
