package model

import "time"

// Lease is a lock that lapses unless its holder renews it.
type Lease struct {
	Ref
	// Version is the resourceVersion; empty if the lease does not exist yet.
	Version string
	Holder  string
	// Renewed is by the holder's clock, and so is for people only.
	Renewed time.Time
	Term    time.Duration
	// Note is a few words that go with it.
	Note string
	// LastReboot is what a slot remembers of the last reboot that had it.
	LastReboot string
}
