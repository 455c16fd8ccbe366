package bench

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// isBenchmarking tells a test on a fake clock to play its full size.
func isBenchmarking() bool { return flag.Lookup("test.bench").Value.String() != "" }

// rig is one benchmark's binary and database. PostgreSQL keeps its default settings, so commits reach the disk.
type rig struct {
	*testing.B
	hookmend launch.Binary
	database func() string
}

func each(b *testing.B, measure func(rig)) {
	binary, err := launch.Build(b.TempDir())
	want.NoError(b, err)
	binary = binary.With("GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret)
	b.Run("sqlite", func(b *testing.B) { measure(rig{b, binary, func() string { return testdb.SQLite(b) }}) })
	b.Run("postgres", func(b *testing.B) {
		server := testdb.DurablePostgres(b)
		defer server.Kill()
		measure(rig{b, binary, func() string { return server.Database(b) }})
	})
}

// aroundAnalyze measures, and on PostgreSQL measures again once the ledgers have statistics, which change its plans.
// measure adds when to the names of its figures.
func (r rig) aroundAnalyze(ledgers []string, measure func(when string)) {
	measure("")
	if !strings.HasPrefix(ledgers[0], "postgres") {
		return
	}
	for _, location := range ledgers {
		testdb.Exec(r, location, `ANALYZE`)
	}
	measure(" after ANALYZE")
}

// run runs a command that must succeed, and returns its time and peak memory.
func (r rig) run(args ...string) (took time.Duration, megabytes float64) {
	began := time.Now()
	p, err := r.hookmend.Start(args...)
	want.NoError(r, err)
	peak := make(chan float64)
	go func() {
		var last float64
		for ; !p.Ended(); time.Sleep(20 * time.Millisecond) {
			last = max(last, resident(p))
		}
		peak <- last
	}()
	if code := p.Wait(); code != 0 {
		r.Fatalf("exit %d: %s", code, &p.Stderr)
	}
	return time.Since(began), <-peak
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// resident is a running process's peak, on Linux. Its rusage would include the parent's, which holds the fake GitHub's log.
func resident(p *launch.Process) (megabytes float64) { return residentOf(p.PID()) }

func residentOf(pid int) (megabytes float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if m := highWater.FindSubmatch(status); m != nil {
		megabytes, _ = strconv.ParseFloat(string(m[1]), 64)
	}
	return megabytes / 1024
}

func median(n int, measure func() time.Duration) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		times[i] = measure()
	}
	return middleOf(times)
}

func middleOf(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func ms(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

type target struct {
	words string
	met   func(float64) bool
}

func atMost(n float64) target {
	return target{fmt.Sprint("at most ", n), func(v float64) bool { return v <= n }}
}
func atLeast(n float64) target {
	return target{fmt.Sprint("at least ", n), func(v float64) bool { return v >= n }}
}

func (t target) verdict(value float64) string {
	if t.met(value) {
		return t.words + ": met"
	}
	return t.words + ": MISSED"
}

func ratio(tb testing.TB, what, unit string, got, baseline float64, t target) {
	fmt.Printf("figure %s: %s: %.5g %s, baseline %.5g, ratio %.2f (%s)\n", tb.Name(), what, got, unit, baseline, got/baseline, t.verdict(got/baseline))
}

func figure(tb testing.TB, what, unit string, got float64, t target) {
	fmt.Printf("figure %s: %s: %.4g %s (%s)\n", tb.Name(), what, got, unit, t.verdict(got))
}
