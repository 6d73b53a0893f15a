package model

import (
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/text"
)

// Permission is one permission on the API server.
type Permission struct {
	Verb        string
	Group       string
	Resource    string
	Subresource string
	// Namespace, Name and Fields narrow the right to what is really asked for,
	// as a kubelet's credential has it for its own node only.
	Namespace string
	Name      string
	Fields    string
}

func (r Permission) String() string {
	return r.Verb + " " + strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")
}

// Validity is the life of a credential. It is zero for one that is renewed, or has no end.
type Validity struct{ From, Until time.Time }

// WarnFrom returns when its end is near: in its last fifth, and no more than 30 days before.
func (v Validity) WarnFrom() time.Time {
	return v.Until.Add(-min(v.Until.Sub(v.From)/5, 30*24*time.Hour))
}

// Identity is who the API server takes us for.
type Identity string

// Printable is safe to show and to store, wherever the name has come from.
func (i Identity) Printable() string { return text.Clip(text.Plain(string(i)), 120) }

// Kubelet reports whether this is a node's own credential, which admission
// bars from changing taints whatever its rights say.
func (i Identity) Kubelet() bool { return strings.HasPrefix(string(i), "system:node:") }
