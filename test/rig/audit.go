package rig

import (
	"bufio"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// auditPolicy records every request but those of the rig and the controllers.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: [admin, "system:apiserver"]}
- {level: Metadata}
`

// Request is an entry of the API server's audit log.
type Request struct {
	AuditID, Stage, Verb, RequestURI, UserAgent string
	User                                        struct {
		Username string
		Extra    map[string][]string
	}
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct {
		Code   int
		Reason string
	}
	Annotations map[string]string
	Received    time.Time `json:"requestReceivedTimestamp"`
	Answered    time.Time `json:"stageTimestamp"`
}

// Writes reports whether the request could change anything. A review is a
// question, though it is sent as a create.
func (r Request) Writes() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) &&
		!slices.Contains([]string{"selfsubjectaccessreviews", "selfsubjectreviews"}, r.ObjectRef.Resource)
}

// Eviction reports whether the request is one, and no dry run.
func (r Request) Eviction() bool { return r.ObjectRef.Subresource == "eviction" && !r.DryRun() }

// DryRun reports whether the server was to keep nothing of it.
func (r Request) DryRun() bool { return strings.Contains(r.RequestURI, "dryRun=") }

// Throttled reports whether priority and fairness turned the request away. A
// budget's refusal has the same code, and a reason.
func (r Request) Throttled() bool {
	return r.ResponseStatus.Code == http.StatusTooManyRequests && r.ResponseStatus.Reason == ""
}

// Mutated reports whether a webhook changed the request.
func (r Request) Mutated() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Annotations)), func(note string) bool { return strings.Contains(note, `"mutated":true`) })
}

// Actor returns the node of an agent's token, and otherwise the user's name.
func (r Request) Actor() string {
	if node := r.User.Extra["authentication.kubernetes.io/node-name"]; len(node) > 0 {
		return node[0]
	}
	return r.User.Username
}

type auditLog struct {
	path string

	mu       sync.Mutex
	offset   int64
	requests []Request
	// seen is needed because Kubernetes 1.30 logs the start of a watch twice.
	seen map[string]bool
}

// Requests returns what an actor has asked of the API server since a time.
func (c *Cluster) Requests(t T, actor string, since time.Time) []Request {
	a := &c.audit
	a.mu.Lock()
	defer a.mu.Unlock()
	file := Must(os.Open(a.path))(t)
	defer file.Close()
	Must(file.Seek(a.offset, io.SeekStart))(t)
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			break // A line without its end is read next time.
		}
		a.offset += int64(len(line))
		var r Request
		if json.Unmarshal(line, &r) == nil && (r.Verb == "watch") == (r.Stage == "ResponseStarted") && !a.seen[r.AuditID] {
			a.requests, a.seen[r.AuditID] = append(a.requests, r), true
		}
	}
	return Filter(a.requests, func(r Request) bool { return r.Actor() == actor && !r.Received.Before(since) })
}

// Filter returns the items that keep accepts.
func Filter[V any](items []V, keep func(V) bool) (kept []V) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
