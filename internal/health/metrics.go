package health

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Metrics is a report.Sink that counts. Every label takes its values from a
// fixed list, so the number of series does not grow with pods or notices.
type Metrics struct {
	registry *prometheus.Registry

	drills                        *prometheus.CounterVec
	notices, pods, drains, harmed *prometheus.CounterVec
	overrides, killed, dropped    prometheus.Counter
	reaction, duration            prometheus.Histogram
	sourceUp, lastPoll            *prometheus.GaugeVec
	apiUp, draining               prometheus.Gauge
	rebootWanted, rebootStalled   prometheus.Gauge
	credentialExpiry              *prometheus.GaugeVec
}

func newMetrics(version string) *Metrics {
	registry := NewRegistry(version)
	auto := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return auto.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets ...float64) prometheus.Histogram {
		return auto.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}

	m := &Metrics{
		registry:  registry,
		notices:   counter("lastcall_notices_total", "Notices heard.", "source", "kind"),
		pods:      counter("lastcall_pods_total", "Pods by how their part in a drain ended.", "outcome"),
		drains:    counter("lastcall_drains_total", "Drains by how they ended.", "result"),
		drills:    counter("lastcall_drills_total", "Drills by how they ended. Of the other counters, only that of notices has them.", "result"),
		overrides: counter("lastcall_budget_overrides_total", "Pods deleted past a disruption budget, a webhook or a silence, counted at the delete.").WithLabelValues(),
		harmed:    counter("lastcall_workloads_harmed_total", "Workloads that a drain took down or below their need, counted at its result or a revision.", "verdict"),
		killed:    counter("lastcall_pods_killed_total", "Pods that outlasted their grace, counted at the result or a revision.").WithLabelValues(),
		dropped:   counter("lastcall_log_lines_dropped_total", "Log lines that were lost because nothing read the log.").WithLabelValues(),
		reaction:  histogram("lastcall_reaction_seconds", "Time from a drain being due to the first pod terminating.", .025, .05, .1, .25, .5, 1, 2, 5, 15),
		duration:  histogram("lastcall_drain_duration_seconds", "Time from the start of a drain to its result.", 1, 5, 10, 20, 30, 60, 120, 300, 900, 1800),
		sourceUp:  gauge("lastcall_source_up", "Whether the source's latest poll worked.", "source"),
		lastPoll:  gauge("lastcall_source_last_success_timestamp_seconds", "When the source last had a good poll; 0 if never.", "source"),
		apiUp:     gauge("lastcall_api_up", "Whether the node and its pods are being watched.").WithLabelValues(),
		draining:  gauge("lastcall_draining", "Whether a drain is under way.").WithLabelValues(),

		rebootWanted:     gauge("lastcall_reboot_wanted", "Whether a reboot is wanted, or the node is not yet back from one.").WithLabelValues(),
		rebootStalled:    gauge("lastcall_reboot_stalled", "Whether this node's reboot, or one that it watches, holds up all soft drains.").WithLabelValues(),
		credentialExpiry: gauge("lastcall_credential_expiry_timestamp_seconds", "When the token in the kubeconfig expires; absent if it has none."),
	}
	// A counter that appears with its first count is missed by increase().
	for _, outcome := range record.Outcomes() {
		m.pods.WithLabelValues(string(outcome))
	}
	for _, ending := range record.Endings() {
		m.drains.WithLabelValues(string(ending))
		m.drills.WithLabelValues(string(ending))
	}
	m.countHarm(record.Result{}, record.Result{})
	return m
}

// countHarm counts what a result has beyond the one before it.
func (m *Metrics) countHarm(r, before record.Result) {
	more := func(now, then record.Names) float64 { return float64(max(0, now.Count-then.Count)) }
	m.harmed.WithLabelValues(string(workload.Down)).Add(more(r.Down, before.Down))
	m.harmed.WithLabelValues(string(workload.Degraded)).Add(more(r.Degraded, before.Degraded))
	m.killed.Add(more(r.Killed, before.Killed))
}

// Report implements report.Sink.
func (m *Metrics) Report(e report.Event) {
	ends := e.Result != nil && e.Type != report.DrainRevised
	switch {
	case e.Type == report.NoticeHeard:
		m.notices.WithLabelValues(string(e.Notice.Source), string(e.Notice.Kind)).Inc()
	case e.Type == report.DrainStarted, e.Type == report.DrainResumed:
		m.draining.Set(1)
	case ends:
		m.draining.Set(0)
	}
	switch {
	case !e.Drill():
		m.countDrain(e, ends)
	case ends:
		m.drills.WithLabelValues(string(e.Result.Ending)).Inc()
	}
}

// countDrain keeps the series that people alert on.
func (m *Metrics) countDrain(e report.Event, ends bool) {
	if e.Type == report.PodOverridden {
		m.overrides.Inc()
	}
	if e.Outcome != "" {
		m.pods.WithLabelValues(string(e.Outcome)).Inc()
	}
	if e.Reaction > 0 {
		m.reaction.Observe(e.Reaction.Seconds())
	}
	if e.Result != nil {
		m.countHarm(*e.Result, e.Before)
	}
	if ends {
		m.drains.WithLabelValues(string(e.Result.Ending)).Inc()
		m.duration.Observe(e.Result.Finished.Sub(e.Result.Started).Seconds())
	}
}

// SetReboot says whether a reboot is wanted, and whether one has stalled.
func (m *Metrics) SetReboot(wanted, stalled bool) {
	m.rebootWanted.Set(oneIf(wanted))
	m.rebootStalled.Set(oneIf(stalled))
}

// SetCredentialExpiry says when a credential that nothing renews expires.
func (m *Metrics) SetCredentialExpiry(at time.Time) {
	m.credentialExpiry.WithLabelValues().Set(float64(at.Unix()))
}

// DroppedLine counts a line that the log had no room for.
func (m *Metrics) DroppedLine() { m.dropped.Inc() }

func (m *Metrics) polled(source notice.SourceName, err error) {
	m.sourceUp.WithLabelValues(string(source)).Set(oneIf(err == nil))
	if last := m.lastPoll.WithLabelValues(string(source)); err == nil {
		last.SetToCurrentTime()
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
