package model

import "time"

// Lease is a lock that lapses unless its holder renews it.
type Lease struct {
	Ref
	// Version is the resourceVersion; empty if the lease does not exist yet.
	Version string
	Holder  string
	Renewed time.Time
	Term    time.Duration
}

// Free reports whether anybody may take the lease.
func (l Lease) Free(now time.Time) bool { return l.Holder == "" || now.After(l.Renewed.Add(l.Term)) }
