package gate

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lastcall-agent/lastcall/internal/health"
)

type metrics struct {
	registry  *prometheus.Registry
	evictions *prometheus.CounterVec
	malformed prometheus.Counter
	expiry    prometheus.Gauge
}

func newMetrics(version string) *metrics {
	registry := health.NewRegistry(version)
	auto := promauto.With(registry)
	m := &metrics{
		registry: registry,
		evictions: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "lastcall_gate_evictions_total", Help: "Evictions that the gate has decided on. A drainer's every try counts.",
		}, []string{"verdict", "reason"}),
		malformed: auto.NewCounter(prometheus.CounterOpts{
			Name: "lastcall_gate_bad_requests_total", Help: "Requests that were malformed or too large.",
		}),
		expiry: auto.NewGauge(prometheus.GaugeOpts{
			Name: "lastcall_gate_certificate_expiry_timestamp_seconds", Help: "When the certificate that the gate serves expires.",
		}),
	}
	// A counter that appears with its first count is missed by increase().
	for _, reason := range reasons() {
		m.series(reason)
	}
	return m
}

func (m *metrics) series(reason Reason) prometheus.Counter {
	if reason.holds() {
		return m.evictions.WithLabelValues("held", string(reason))
	}
	return m.evictions.WithLabelValues("passed", string(reason))
}

func (m *metrics) count(reason Reason) { m.series(reason).Inc() }
