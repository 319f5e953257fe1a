// Package metrics exposes the parts' figures to Prometheus. It reads them when
// it is scraped, so an unscraped broker pays nothing.
package metrics

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/wire"
)

const maxConcurrentScrapes = 8

// Sources are the parts that have figures.
type Sources struct {
	Admin      *admin.Service
	Cleaner    *cleaner.Cleaner
	Clock      *clock.Clock
	Controller *controller.Controller
	Network    *wire.Server
	Replicas   *replica.Manager
	Store      *storage.Store
	Version    string
	// MetadataFull is as meta.SharedStore's OutOfSpace.
	MetadataFull func() (full, known bool)
}

// Handler serves the metrics.
func Handler(sources Sources, log *slog.Logger) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{sources, new(ledger)},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxConcurrentScrapes,
	})
}

type collector struct {
	Sources
	traffic *ledger
}

// Describe is silent: which series exist depends on the topics and groups.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out := &sink{metrics: metrics, descriptions: map[string]*prometheus.Desc{}}
	out.with("version", c.Version).gauge("build_info", "Always 1; the label holds the version.", 1)
	c.collectCleanup(out)
	c.collectTopics(out)
	c.collectNetwork(out)
	c.collectDisks(out)
	c.collectCluster(out)
	c.collectGroups(out)
}

// sink emits samples under a set of labels, so that each metric is named,
// explained and read in one line.
type sink struct {
	metrics       chan<- prometheus.Metric
	descriptions  map[string]*prometheus.Desc
	names, values []string
}

// with returns a sink whose samples carry the given label names and values.
func (s *sink) with(pairs ...string) *sink {
	labelled := &sink{metrics: s.metrics, descriptions: s.descriptions}
	for i := 0; i < len(pairs); i += 2 {
		labelled.names = append(labelled.names, pairs[i])
		// A group's name may be any bytes, and a label's may not.
		labelled.values = append(labelled.values, strings.ToValidUTF8(pairs[i+1], "\uFFFD"))
	}
	return labelled
}

func (s *sink) describe(name, help string) *prometheus.Desc {
	if s.descriptions[name] == nil {
		s.descriptions[name] = prometheus.NewDesc("winnow_"+name, help, s.names, nil)
	}
	return s.descriptions[name]
}

func (s *sink) gauge(name, help string, value float64) {
	s.metrics <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value, s.values...)
}

func (s *sink) counter(name, help string, value float64) {
	s.metrics <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, value, s.values...)
}

func (s *sink) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func seconds(ms int64) float64 { return float64(ms) / 1000 }
