// Package admin answers a program's probes, and gives its metrics to Prometheus.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/otelguard"
	"github.com/mcpguard/mcpguard/internal/cli"
)

const (
	// maxSeries bounds each metric. A caller cannot invent a label, but a server behind
	// the gateway can: by its error codes, or by serving a prompt of any name.
	maxSeries  = 2000
	maxScrapes = 4 // at once
)

// An Admin holds what its pages report.
type Admin struct {
	registry *prometheus.Registry
	meters   *metric.MeterProvider
}

// New returns an Admin with the metrics of the process and of Go's runtime.
func New() (*Admin, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	// An exemplar would hold the trace id that a caller chose.
	meters := metric.NewMeterProvider(metric.WithReader(reader), metric.WithCardinalityLimit(maxSeries), metric.WithExemplarFilter(exemplar.AlwaysOffFilter))
	err = errors.Join(
		registry.Register(collectors.NewGoCollector()),
		registry.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})),
	)
	return &Admin{registry, meters}, err
}

// Observer returns the guard that counts the calls.
func (a *Admin) Observer() guard.Guard {
	return otelguard.Observe(&otelguard.Options{MeterProvider: a.meters, TracerProvider: noop.NewTracerProvider()})
}

// Handler serves /healthz, /readyz and /metrics. The program is ready while all
// checks pass, until serving ends.
func (a *Admin) Handler(serving context.Context, checks []Check) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /readyz", newReadiness(serving, checks))
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorLog: cli.Warnings()}))
	return mux
}
