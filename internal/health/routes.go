package health

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// NewRegistry returns one with the metrics that every lastcall process has.
func NewRegistry(version string) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	build := prometheus.GaugeOpts{Name: "lastcall_build_info", Help: "lastcall's version.", ConstLabels: prometheus.Labels{"version": version}}
	promauto.With(registry).NewGauge(build).Set(1)
	return registry
}

// Probe returns a line for each thing that is wrong.
type Probe func(context.Context) []string

func (p Probe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if lines := p(r.Context()); len(lines) > 0 {
		http.Error(w, strings.Join(lines, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok") // The prober has hung up, if this fails.
}

// Routes serves /healthz, /readyz and /metrics.
func Routes(registry *prometheus.Registry, alive, ready Probe) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", alive)
	mux.Handle("GET /readyz", ready)
	// A gzip writer holds more memory than the whole page.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	return mux
}
