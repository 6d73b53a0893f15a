// Package cloud is a loopback metadata server that is as strict about headers
// and tokens as the clouds that it stands in for.
package cloud

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Key is the path of a metadata value.
type Key string

// The keys that lastcall reads.
const (
	AWSSpot          Key = "/latest/meta-data/spot/instance-action"
	AWSRebalance     Key = "/latest/meta-data/events/recommendations/rebalance"
	AWSMaintenance   Key = "/latest/meta-data/events/maintenance/scheduled"
	AWSLifecycle     Key = "/latest/meta-data/autoscaling/target-lifecycle-state"
	GCPPreempted     Key = "/computeMetadata/v1/instance/preempted"
	GCPMaintenance   Key = "/computeMetadata/v1/instance/maintenance-event"
	GCPUpcoming      Key = "/computeMetadata/v1/instance/upcoming-maintenance"
	GCPMachineType   Key = "/computeMetadata/v1/instance/machine-type"
	GCPOnMaintenance Key = "/computeMetadata/v1/instance/scheduling/on-host-maintenance"
	GCPPreemptible   Key = "/computeMetadata/v1/instance/scheduling/preemptible"
	AzureEvents      Key = "/metadata/scheduledevents"
	AzureName        Key = "/metadata/instance/compute/name"
	AlibabaSpot      Key = "/latest/meta-data/instance/spot/termination-time"
	TencentSpot      Key = "/latest/meta-data/spot/termination-time"
	// Token is where AWS and Alibaba hand out tokens.
	Token Key = "/latest/api/token"
)

// The machine's names.
const (
	Machine  = "pool-vmss_1"
	Instance = "i-0123456789abcdef0"
)

// Fault answers a request in the server's place and returns true, or lets it
// through and returns false.
type Fault func(http.ResponseWriter, *http.Request) bool

// Server serves every cloud's keys at once.
type Server struct {
	*httptest.Server

	mu     sync.Mutex
	values map[Key]string
	// changed is closed and replaced on every change.
	changed  chan struct{}
	versions map[Key]int
	token    string
	fault    Fault
	requests map[Key]int
	// served holds when each key's value was first sent.
	served map[Key]time.Time
	posts  []string
}

// New starts a server with no notices.
func New() *Server { return NewOn(nil) }

// NewOn is New with a listener, such as one in another network namespace.
func NewOn(listener net.Listener) *Server {
	s := &Server{changed: make(chan struct{}), versions: map[Key]int{}, requests: map[Key]int{}, served: map[Key]time.Time{}, token: rand.Text(), values: map[Key]string{
		AWSMaintenance: "[]", GCPPreempted: "FALSE", GCPMaintenance: "NONE", AzureEvents: AzureDocument(), AzureName: Machine,
		"/latest/meta-data/instance-id": Instance, "/latest/meta-data/placement/region": "eu-west-1",
		"/computeMetadata/v1/instance/name": Machine, GCPMachineType: "projects/1/machineTypes/g2-standard-8", GCPOnMaintenance: "TERMINATE", GCPPreemptible: "TRUE",
	}}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	if listener != nil {
		_ = s.Listener.Close()
		s.Listener = listener
	}
	s.Start()
	return s
}

// Close stops the server without waiting for long polls.
func (s *Server) Close() {
	s.CloseClientConnections()
	s.Server.Close()
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Set gives a key a value. An empty value makes it a 404.
func (s *Server) Set(key Key, value string) {
	s.locked(func() {
		s.values[key] = value
		s.versions[key]++
		delete(s.served, key)
		close(s.changed)
		s.changed = make(chan struct{})
	})
}

// Spot gives an AWS spot notice, and returns its deadline, which like EC2's is
// a whole second.
func (s *Server) Spot(window time.Duration) time.Time {
	deadline := time.Now().Add(window).Round(time.Second).UTC()
	s.Set(AWSSpot, fmt.Sprintf(`{"action":"terminate","time":%q}`, deadline.Format(time.RFC3339)))
	return deadline
}

// Rebalance gives an AWS rebalance recommendation.
func (s *Server) Rebalance() {
	s.Set(AWSRebalance, fmt.Sprintf(`{"noticeTime":%q}`, time.Now().UTC().Format(time.RFC3339)))
}

// AzureDocument returns a Scheduled Events reply.
func AzureDocument(events ...string) string {
	return `{"DocumentIncarnation":1,"Events":[` + strings.Join(events, ",") + `]}`
}

// AzureEvent returns an event that is scheduled for the given machines.
func AzureEvent(id, kind string, notBefore time.Time, machines ...string) string {
	return fmt.Sprintf(`{"EventId":%q,"EventType":%q,"EventStatus":"Scheduled","Resources":["%s"],"NotBefore":%q,"DurationInSeconds":-1}`,
		id, kind, strings.Join(machines, `","`), notBefore.UTC().Format(http.TimeFormat))
}

// Break installs a fault; nil removes it.
func (s *Server) Break(fault Fault) { s.locked(func() { s.fault = fault }) }

// Status is a fault that answers everything with a status code.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(code)
		return true
	}
}

// Hang is a fault that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body) // A hang-up is noticed only after the body.
	<-r.Context().Done()
	return true
}

// ExpireTokens makes every token handed out so far invalid.
func (s *Server) ExpireTokens() { s.locked(func() { s.token = rand.Text() }) }

// Requests returns how often a key has been asked for.
func (s *Server) Requests(key Key) (n int) {
	s.locked(func() { n = s.requests[key] })
	return n
}

// Served returns when a key's latest value was first sent, or zero if it has not been.
func (s *Server) Served(key Key) (at time.Time) {
	s.locked(func() { at = s.served[key] })
	return at
}

// Approvals returns the bodies posted to Scheduled Events.
func (s *Server) Approvals() (posts []string) {
	s.locked(func() { posts = slices.Clone(s.posts) })
	return posts
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	key := Key(r.URL.Path)
	var fault Fault
	var token string
	s.locked(func() { s.requests[key]++; fault, token = s.fault, s.token })
	if fault != nil && fault(w, r) {
		return
	}
	if code := refusal(r, token); code != 0 {
		w.WriteHeader(code)
		return
	}

	switch {
	case key == Token:
		w.Header().Set("X-aws-ec2-metadata-token-ttl-seconds", r.Header.Get("X-aws-ec2-metadata-token-ttl-seconds"))
		_, _ = io.WriteString(w, token)
	case r.Method == http.MethodPost:
		body, _ := io.ReadAll(r.Body)
		s.locked(func() { s.posts = append(s.posts, string(body)) })
	default:
		value, etag := s.await(r)
		if w.Header().Set("ETag", etag); value == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, value)
	}
}

// refusal returns the status with which the real service would refuse a request.
func refusal(r *http.Request, token string) int {
	has := func(header string) bool { return r.Header.Get(header) != "" }
	switch key := Key(r.URL.Path); {
	case key == Token:
		if r.Method != http.MethodPut || (!has("X-aws-ec2-metadata-token-ttl-seconds") && !has("X-aliyun-ecs-metadata-token-ttl-seconds")) {
			return http.StatusBadRequest
		}
	case key == TencentSpot:
	case key == AlibabaSpot:
		if r.Header.Get("X-aliyun-ecs-metadata-token") != token {
			return http.StatusUnauthorized
		}
	case strings.HasPrefix(r.URL.Path, "/latest/"):
		if r.Header.Get("X-aws-ec2-metadata-token") != token {
			return http.StatusUnauthorized
		}
	case strings.HasPrefix(r.URL.Path, "/computeMetadata/"):
		if r.Header.Get("Metadata-Flavor") != "Google" {
			return http.StatusForbidden
		}
	case r.Header.Get("Metadata") != "true" || !r.URL.Query().Has("api-version"):
		return http.StatusBadRequest
	}
	return 0
}

// await returns a key's value, after GCP's long poll if one is asked for.
func (s *Server) await(r *http.Request) (value, etag string) {
	key, query := Key(r.URL.Path), r.URL.Query()
	seconds, _ := strconv.Atoi(query.Get("timeout_sec"))
	timeout := time.After(time.Duration(seconds) * time.Second)
	for known := query.Get("last_etag"); ; {
		var changed chan struct{}
		s.locked(func() {
			value, etag, changed = s.values[key], fmt.Sprint("v", s.versions[key]), s.changed
			s.served[key] = cmp.Or(s.served[key], time.Now())
		})
		if known == "" {
			known = etag // Without last_etag, a poll waits for the next change.
		}
		if query.Get("wait_for_change") != "true" || known != etag {
			return value, etag
		}
		select {
		case <-changed:
		case <-timeout:
			return value, etag
		case <-r.Context().Done():
			return value, etag
		}
	}
}
