package metrics

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/push"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	pushTimeout  = 15 * time.Second
	groupingPath = "/metrics/job/"
)

// HealthURL is where the Pushgateway of a URL that Push takes says that it is up.
func HealthURL(url string) string {
	base, _, _ := strings.Cut(url, groupingPath)
	return strings.TrimRight(base, "/") + "/-/healthy"
}

func (s Samples) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	return registry
}

// WriteFile replaces a file atomically, for node_exporter's textfile collector.
func (s Samples) WriteFile(path string) error { return prometheus.WriteToTextfile(path, s.registry()) }

// Push uses POST, which keeps the time of the last success even if this ledger has never seen one.
func (s Samples) Push(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	base, grouping, _ := strings.Cut(url, groupingPath)
	parts := strings.Split(strings.Trim(grouping, "/"), "/")
	pusher := push.New(base, cmp.Or(parts[0], "hookmend")).Gatherer(s.registry()).Client(httpsend.Sender{})
	for pair := range slices.Chunk(parts[1:], 2) {
		pusher.Grouping(pair[0], strings.Join(pair[1:], ""))
	}
	if err := pusher.AddContext(ctx); err != nil {
		return errors.New(text.Redact(text.WithoutURL(err).Error()))
	}
	return nil
}

// Process is the metrics of a process that keeps running.
type Process struct{ registry *prometheus.Registry }

// NewProcess starts with the Go runtime's and the operating system's.
func NewProcess() Process {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return Process{registry}
}

// Receiver counts and times the answers of the receiver's handler.
func (p Process) Receiver(handler http.Handler) http.Handler {
	answers := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "hookmend_receiver_answers_total", Help: "Answers to webhooks."}, []string{"code"})
	latency := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "hookmend_receiver_duration_seconds", Help: "Time to answer a webhook."}, nil)
	for _, code := range []string{"202", "400", "401", "413", "429", "503"} {
		answers.WithLabelValues(code) // so that the first of each shows as an increase
	}
	p.registry.MustRegister(answers, latency)
	return promhttp.InstrumentHandlerDuration(latency, promhttp.InstrumentHandlerCounter(answers, handler))
}

// Handler serves the process's metrics and the ledger's. If the ledger is down, the process's are when they matter most.
func (p Process) Handler(l *ledger.Ledger, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 8*time.Second)
		defer cancel()
		samples, err := Read(ctx, l, ledger.Now())
		up := 1.0
		if err != nil {
			log.Error("the ledger's metrics were not read", "error", err)
			samples, up = nil, 0
		}
		samples.gauge("ledger_up", "Whether the ledger could be read for this scrape.", up)
		promhttp.HandlerFor(prometheus.Gatherers{p.registry, samples.registry()}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}
