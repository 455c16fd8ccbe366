package bench

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
)

// poolSize is how many connections to PostgreSQL one process may have.
const poolSize = 10

// resourceSample is what the steady replica held at one time.
type resourceSample struct {
	at                                                      time.Time
	residentMB, heapMB, goroutines, files, processorSeconds float64
	connections, connectionsOfBoth                          float64
}

// resourceWatch samples the steady replica's /metrics and PostgreSQL's pg_stat_activity.
type resourceWatch struct {
	*soak
	db         *sql.DB
	metricsURL string
	samples    []resourceSample
}

func (s *soak) watchResources(ctx context.Context, working *sync.WaitGroup) *resourceWatch {
	w := &resourceWatch{soak: s, db: testdb.Open(s, s.cluster.URL("soak")), metricsURL: s.steady.process.AdminURL + "/metrics"}
	working.Go(func() {
		// The interval shares no factor with those of the clients and the passes, so the samples meet every phase of their work.
		repeat(ctx, 1300*time.Millisecond, func() {
			// No sample can be taken during the failover. A stretch that has none fails the check.
			if sample, err := w.takeSample(); err == nil {
				w.samples = append(w.samples, sample)
			}
		})
	})
	return w
}

func (w *resourceWatch) takeSample() (resourceSample, error) {
	sample := resourceSample{at: time.Now()}
	metrics, err := fetch(http.DefaultClient, w.metricsURL)
	if err != nil {
		return sample, err
	}
	for name, field := range map[string]*float64{
		"process_resident_memory_bytes": &sample.residentMB,
		"go_memstats_heap_alloc_bytes":  &sample.heapMB,
		"go_goroutines":                 &sample.goroutines,
		"process_open_fds":              &sample.files,
		"process_cpu_seconds_total":     &sample.processorSeconds,
	} {
		_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		if *field, err = strconv.ParseFloat(value, 64); err != nil {
			return sample, fmt.Errorf("%s: %w", name, err)
		}
	}
	sample.residentMB /= 1 << 20
	sample.heapMB /= 1 << 20
	err = w.db.QueryRow(`
		SELECT count(*) FILTER (WHERE application_name = 'steady'), count(*)
		FROM pg_stat_activity WHERE application_name IN ('steady', 'victim')`).Scan(&sample.connections, &sample.connectionsOfBoth)
	return sample, err
}

// sorted returns one measure of the samples between two points of the timetable, smallest first.
func (w *resourceWatch) sorted(from, to int, measure func(resourceSample) float64) (values []float64) {
	for _, sample := range w.samples {
		if sample.at.After(w.timeAt(from)) && sample.at.Before(w.timeAt(to)) {
			values = append(values, measure(sample))
		}
	}
	if len(values) == 0 {
		w.Fatalf("no sample between %d%% and %d%% of the soak", from, to)
	}
	slices.Sort(values)
	return values
}

func (w *resourceWatch) median(from, to int, measure func(resourceSample) float64) float64 {
	values := w.sorted(from, to, measure)
	return values[len(values)/2]
}

// requireFlat compares the median of the late calm stretch with that of the early one.
func (w *resourceWatch) requireFlat(what, unit string, t target, measure func(resourceSample) float64) {
	early, late := w.median(earlyCalmFrom, earlyCalmTo, measure), w.median(lateCalmFrom, 100, measure)
	var tenths []string
	for from := 10; from < 100; from += 10 {
		tenths = append(tenths, fmt.Sprintf("%.3g", w.median(from, from+10, measure)))
	}
	w.note("%s, in each tenth after the first: %s", what, strings.Join(tenths, ", "))
	ratio(w, what+", late against early", unit, late, early, t)
	// In a shorter soak, the cache of the newest 4,000 events is still filling, and the connections of the last burst are still open.
	if !t.met(late/early) && *soakFor >= fullSoak {
		w.Errorf("%s grew from %g to %g %s", what, early, late, unit)
	}
}

func (w *resourceWatch) check() {
	if w.steady.process.Ended() {
		w.Error("the steady replica has ended")
	}
	if *soakFor < fullSoak {
		w.note("growth is shown, but fails only a soak of %s or more", fullSoak)
	}
	goroutines := func(s resourceSample) float64 { return s.goroutines }
	connections := func(s resourceSample) float64 { return s.connections }
	w.requireFlat("resident", "MB", atMost(1.25), func(s resourceSample) float64 { return s.residentMB })
	w.requireFlat("heap", "MB", atMost(1.25), func(s resourceSample) float64 { return s.heapMB })
	w.requireFlat("goroutines", "goroutines", atMost(1.25), goroutines)
	w.requireFlat("open files and sockets", "files", atMost(1.25), func(s resourceSample) float64 { return s.files })
	w.requireFlat("database connections", "connections", atMost(1.25), connections)
	w.require("most database connections", "connections", slices.Max(w.sorted(earlyCalmFrom, 100, connections)), atMost(poolSize))
	w.require("most database connections of both replicas", "connections",
		slices.Max(w.sorted(earlyCalmFrom, 100, func(s resourceSample) float64 { return s.connectionsOfBoth })), atMost(2*poolSize))
	w.require("peak resident", "MB", resident(w.steady.process), atMost(128))

	first, last := w.samples[0], w.samples[len(w.samples)-1]
	watched := last.at.Sub(first.at)
	w.note("the steady replica was sampled %d times in %s, used %.1f%% of a core, and had at most %g goroutines", len(w.samples), watched.Round(time.Second),
		100*(last.processorSeconds-first.processorSeconds)/watched.Seconds(), slices.Max(w.sorted(0, 100, goroutines)))
}
