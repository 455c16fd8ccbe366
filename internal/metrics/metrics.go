// Package metrics gives Prometheus what the ledger and the receiver know. No label
// names a hook or holds text from GitHub, so a fleet has as few series as one hook.
package metrics

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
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
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// mostDestinations bounds a label that an application can write to. The rest are counted as otherDestinations,
// which is always there: a Pushgateway keeps the old series of a metric that a push leaves out.
const (
	mostDestinations  = 20
	otherDestinations = "(other)"
)

// Samples is the ledger's metrics at one time. It is a prometheus.Collector.
type Samples []prometheus.Metric

// Describe implements prometheus.Collector, as an unchecked one.
func (Samples) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Samples) Collect(out chan<- prometheus.Metric) {
	for _, metric := range s {
		out <- metric
	}
}

type label struct{ name, value string }

func (s *Samples) add(kind prometheus.ValueType, name, help string, value float64, labels ...label) {
	fixed := prometheus.Labels{}
	for _, l := range labels {
		fixed[l.name] = l.value
	}
	*s = append(*s, prometheus.MustNewConstMetric(prometheus.NewDesc("hookmend_"+name, help, nil, fixed), kind, value))
}

func (s *Samples) gauge(name, help string, value float64, labels ...label) {
	s.add(prometheus.GaugeValue, name, help, value, labels...)
}

// Read returns the ledger's metrics.
func Read(ctx context.Context, l *ledger.Ledger, now ledger.Time) (s Samples, err error) {
	fleet, err := view.ReadFleet(ctx, l, view.Scope{}, now)
	if err != nil {
		return nil, err
	}
	backlogs, err := l.Backlogs(ctx)
	s.addRun(fleet.LastRun)
	s.addHooks(fleet, now)
	s.addReceivers(fleet.Receivers, now)
	s.addOutbox(backlogs, now)
	return s, err
}

func (s *Samples) addRun(run ledger.LastRun) {
	if run.SucceededAt > 0 {
		s.gauge("last_success_timestamp_seconds", "When reconcile last ended without errors.", run.SucceededAt.Sub(0).Seconds())
	}
	if run.EndedAt > 0 {
		s.gauge("last_run_timestamp_seconds", "When reconcile last ended.", run.EndedAt.Sub(0).Seconds())
	}
	if run.QuotaLeft >= 0 {
		s.gauge("quota_remaining", "Calls that the credential with the fewest had left this hour, at the end of the last run.", float64(run.QuotaLeft))
	}
}

func secondsToExpiry(sum ledger.Totals, now ledger.Time) float64 {
	if sum.Pending == 0 {
		return math.Inf(1)
	}
	return sum.EarliestExpiry.Sub(now).Seconds()
}

// countWith counts the hooks that have had a problem of one of these kinds for long enough to alert.
func countWith(hooks []*view.Hook, kinds ...view.ProblemKind) (count float64) {
	for _, h := range hooks {
		if slices.ContainsFunc(h.Problems, func(p view.Problem) bool { return p.HasLasted && slices.Contains(kinds, p.Kind) }) {
			count++
		}
	}
	return count
}

func (s *Samples) addHooks(fleet view.Fleet, now ledger.Time) {
	hooks := fleet.Hooks
	var sum ledger.Totals
	var recovered int64
	for _, h := range hooks {
		sum.Add(h.Totals)
	}
	for _, h := range fleet.Chosen.Hooks { // retired ones too, since a counter must not fall
		recovered += h.Recovered
	}
	troubled := countWith(hooks, view.ProblemUnreadable, view.ProblemDisabled, view.ProblemGone)
	s.gauge("hooks", "Hooks in the ledger.", float64(len(hooks)))
	s.gauge("hooks_down", "Hooks that have settled nothing for --down-after while deliveries failed.", countWith(hooks, view.ProblemHookDown))
	s.gauge("hooks_unreadable", "Hooks that have been unreadable, disabled or gone for --down-after.", troubled)
	s.gauge("pending_deliveries", "Deliveries that are unsettled, and not skipped, dismissed or a gap.", float64(sum.Pending))
	s.gauge("earliest_expiry_seconds", "Time until the first pending delivery expires; +Inf with none.", secondsToExpiry(sum, now))
	s.gauge("open_gaps", "Open gaps: expired, exhausted, blind and unlogged.", float64(sum.Gaps))
	s.add(prometheus.CounterValue, "recovered_total", "Deliveries that settled after a request of hookmend's.", float64(recovered))
}

func (s *Samples) addOutbox(backlogs []ledger.Backlog, now ledger.Time) {
	shown, other := []ledger.Backlog{}, ledger.Backlog{Destination: otherDestinations}
	for _, b := range backlogs {
		if len(shown) < mostDestinations && b.Destination != otherDestinations && b.Destination == text.Clip(text.Clean(b.Destination), 100) {
			shown = append(shown, b)
		} else {
			other.Depth, other.Dead, other.Oldest = other.Depth+b.Depth, other.Dead+b.Dead, ledger.Earliest(other.Oldest, b.Oldest)
		}
	}
	for _, b := range append(shown, other) {
		destination, age := label{"destination", b.Destination}, time.Duration(0)
		if b.Depth > 0 {
			age = now.Sub(b.Oldest)
		}
		s.gauge("outbox_depth", "Unsent outbox rows.", float64(b.Depth), destination)
		s.gauge("outbox_oldest_age_seconds", "Age of the oldest unsent outbox row.", age.Seconds(), destination)
		s.gauge("outbox_dead_letters", "Outbox rows that have used up their schedule.", float64(b.Dead), destination)
	}
}

// mostReceivers bounds the receiver label. The rest are counted together as otherReceivers.
const (
	mostReceivers  = 50
	otherReceivers = "(other)"
)

// removedAfter is how long a receiver may go without a run before it is taken to have left its file.
// The rule HookmendReceiverNotSucceeding has the same limit.
const removedAfter = 72 * time.Hour

// addReceivers adds series for each named receiver. A ledger without any gets none.
func (s *Samples) addReceivers(receivers []view.Receiver, now ledger.Time) {
	named := slices.DeleteFunc(slices.Clone(receivers), func(r view.Receiver) bool { return r.Name == "" })
	slices.SortFunc(named, func(a, b view.Receiver) int { return cmp.Compare(a.Name, b.Name) })
	if len(named) > mostReceivers {
		named = append(named[:mostReceivers], together(named[mostReceivers:], now))
	}
	for _, r := range named {
		s.addReceiver(r, now)
	}
}

// together sums up receivers, with the run that is most worth an alert. A removed receiver must not hide one that is failing.
func together(receivers []view.Receiver, now ledger.Time) view.Receiver {
	worst := receivers[0]
	removed := func(r view.Receiver) bool { return r.LastRun > 0 && now.Sub(r.LastRun) > removedAfter }
	if current := slices.DeleteFunc(slices.Clone(receivers), removed); len(current) > 0 {
		worst = slices.MinFunc(current, func(a, b view.Receiver) int { return cmp.Compare(a.LastSuccess, b.LastSuccess) })
	}
	sum := view.Receiver{Name: otherReceivers, LastRun: worst.LastRun, LastSuccess: worst.LastSuccess}
	for _, r := range receivers {
		sum.Add(r.Totals)
		sum.WorstFirst = append(sum.WorstFirst, r.WorstFirst...)
	}
	return sum
}

func (s *Samples) addReceiver(r view.Receiver, now ledger.Time) {
	gauge := func(name, help string, value float64) {
		s.gauge("receiver_"+name, help, value, label{name: "receiver", value: r.Name})
	}
	gauge("last_success_timestamp_seconds", "When a run of the receiver last ended without errors; 0 before the first.", r.LastSuccess.Sub(0).Seconds())
	gauge("last_run_timestamp_seconds", "When a run of the receiver last ended; 0 before the first.", r.LastRun.Sub(0).Seconds())
	gauge("hooks_down", "The receiver's hooks that are down.", countWith(r.WorstFirst, view.ProblemHookDown))
	gauge("pending_deliveries", "The receiver's pending deliveries.", float64(r.Pending))
	gauge("earliest_expiry_seconds", "Time until the receiver's first pending delivery expires; +Inf with none.", secondsToExpiry(r.Totals, now))
	gauge("open_gaps", "The receiver's open gaps.", float64(r.Gaps))
}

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
		return errors.New(text.RedactAnswer(text.WithoutURL(err).Error()))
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
