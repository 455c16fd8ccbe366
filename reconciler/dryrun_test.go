package reconciler_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/reconciler"
)

func TestADryRunAgreesWithEachPassOverAPoisonDelivery(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.MaxRedeliveries = 3
		w.Options.Backoff = 10 * time.Minute
		w.Options.RescueAfter = reconciler.Never
		poison := w.Emit(1, fakegithub.Reject)[0]
		var backedOff, exhausted bool
		for round := range 12 {
			// A pass that sends nothing puts these in the ledger, where the dry run has to find them.
			w.Seed(w.Hook, 20, http.StatusOK, 5*time.Second)
			w.Wait(time.Duration(round+1) * 4 * time.Minute)
			w.Pass(func(o *options) { o.GUIDs = []string{"none"} })

			dry, actual := w.Pass(dryRun), w.Pass()
			what := fmt.Sprintf("round %d: ", round)
			want.Equal(w.T, what+"due", len(dry.Due), actual.Requested)
			if actual.Requested == 0 {
				want.Equal(w.T, what+"standing", dry.Standing, actual.Standing)
				backedOff = backedOff || actual.NextRequest > 0
				exhausted = exhausted || actual.Gaps() == 1
			}
			w.Wait(10 * time.Second)
		}
		want.Equal(w.T, "seen backing off, and exhausted", []bool{backedOff, exhausted}, []bool{true, true})
		want.Between(w.T, "redeliveries", w.Hook.Requests(poison), 3, 4)

		// A day later, a pass reads none of the successes that made the failures count.
		w.Seed(w.Hook, 20, http.StatusOK, time.Second)
		w.Passes(12*time.Hour, day, nil)
		w.Wait(time.Minute)
		dry := w.Pass(dryRun)
		want.Equal(w.T, "due a day later", len(dry.Due), 0)
		want.Equal(w.T, "standing a day later", dry.Standing, w.Pass().Standing)
	})
}

func TestAnInterruptedDryRunGivesNoCountsAndLeavesNoFiles(t *testing.T) {
	for _, when := range []string{"before it starts", "while it reads the log"} {
		t.Run(when, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				w.Emit(5, fakegithub.Down)
				w.Pass()
				temporary := w.T.TempDir()
				w.T.Setenv("TMPDIR", temporary)
				ctx, interrupt := context.WithCancel(w.T.Context())
				defer interrupt()
				if when == "before it starts" {
					interrupt()
				}
				w.Config.Transport = interruptingTransport{route: "deliveries", next: w, interrupt: interrupt}

				report := w.Try(ctx, dryRun)
				want.Equal(w.T, "hooks with counts", len(report.Hooks), 0)
				want.Equal(w.T, "stop reason", report.StopReason(), "the run was interrupted")
				want.Equal(w.T, "error", fmt.Sprint(report.Err()), "the dry run was interrupted, so it has no result; nothing was sent or changed")
				left, err := os.ReadDir(temporary)
				w.Must(err)
				want.Equal(w.T, "temporary files", len(left), 0)
			})
		})
	}
}

// interruptingTransport interrupts a run when it first calls a route.
type interruptingTransport struct {
	route     string // the last part of the path
	next      http.RoundTripper
	interrupt func()
}

func (t interruptingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if path.Base(req.URL.Path) == t.route {
		t.interrupt()
	}
	return t.next.RoundTrip(req)
}

func TestADryRunThatReachesItsTimeoutStillCountsWhatIsPending(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(5, fakegithub.Down)
		w.Pass()
		w.Fault("GET /deliveries", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			fakegithub.Refuse(rw, http.StatusBadGateway, "Server Error")
			return true
		})
		report := w.Try(w.T.Context(), dryRun, func(o *options) { o.Timeout = time.Second })
		want.Equal(w.T, "stop reason", report.StopReason(), "--timeout was reached")
		want.Equal(w.T, "pending", report.Hooks[0].Pending.Count, 5)
	})
}
