// Package traffic holds what the traffic test and its client tell each other.
package traffic

import "time"

// Stream is a steady flow of requests to one address.
type Stream struct {
	Name string
	// Host, if set, is what a proxy at Address routes by.
	Address, Host string
	Interval      time.Duration
	// Timeout is when a request has failed.
	Timeout time.Duration
	// KeepAlive reuses connections. Without it each request has its own.
	KeepAlive bool
}

// Failure is a request that has failed. At is when it was sent.
type Failure struct {
	Stream, Error string
	At            time.Time
	// Kept means that its connection had served an earlier request.
	Kept bool
}
