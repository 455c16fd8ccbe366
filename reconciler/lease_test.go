package reconciler_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// hookRows returns every row that belongs to a hook, as text.
func hookRows(w *world) (lines []string) {
	db := testdb.Open(w.T, w.Location)
	defer db.Close()
	for _, table := range []string{"hooks", "deliveries", "attempts", "requests", "blind_gaps", "payloads"} {
		rows, err := sqlx.NewDb(db, "").Queryx(`SELECT * FROM hookmend_` + table + ` ORDER BY 1, 2`)
		w.Must(err)
		for rows.Next() {
			values, err := rows.SliceScan()
			w.Must(err)
			lines = append(lines, fmt.Sprint(table, values))
		}
		w.Must(rows.Close())
	}
	return lines
}

// Before a pass's first call for the log, and then before each later one, the lease is taken from it.
func TestAPassThatLostItsLeaseWritesNothing(t *testing.T) {
	for _, callFails := range []bool{false, true} {
		for lostAt, more := 1, true; more; lostAt++ {
			testworld.Run(t, func(w *world) {
				w.Options.ReceiptSource, w.Options.AllowMissing = w.Sink, true
				w.Emit(1, fakegithub.Take) // it will be pruned
				w.Emit(1, fakegithub.Down) // it will expire
				w.Pass()
				w.Wait(20 * day) // a blind gap
				w.Emit(2, fakegithub.Down)
				w.Wait(2 * time.Hour) // their payloads are worth saving

				var (
					mu     sync.Mutex
					calls  int
					atLoss []string
				)
				w.Config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
					mu.Lock()
					defer mu.Unlock()
					if strings.Contains(r.URL.Path, "/deliveries") {
						calls++
					}
					if calls == lostAt && atLoss == nil {
						testdb.Exec(w.T, w.Location, fmt.Sprintf(`UPDATE hookmend_hooks SET leased_by = 'another', lease_until = %d`, ledger.Now().Add(time.Minute)))
						atLoss = hookRows(w)
					}
					if callFails && atLoss != nil {
						r = r.Clone(r.Context())
						r.URL.Path += "/nowhere"
					}
					return w.RoundTrip(r)
				})
				run := w.Try(w.T.Context())
				more = atLoss != nil
				if more {
					want.Error(w.T, run.Err())
					want.Equal(w.T, fmt.Sprintf("rows after the loss at call %d", lostAt), hookRows(w), atLoss)
				} else {
					want.Between(w.T, "calls in a whole pass", calls, 7, 20)
				}
			})
		}
	}
}

func TestALedgerErrorIsReportedDespiteAnInterrupt(t *testing.T) {
	for name, breakLedger := range map[string]string{
		"withdrawing a request": `CREATE TRIGGER broken BEFORE DELETE ON hookmend_requests BEGIN SELECT RAISE(ABORT, 'staged'); END`,
		"ending the pass":       `CREATE TRIGGER broken BEFORE UPDATE OF passed_at ON hookmend_hooks BEGIN SELECT RAISE(ABORT, 'staged'); END`,
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				w.Emit(2, fakegithub.Down)
				testdb.Exec(w.T, w.Location, breakLedger)
				ctx, interrupt := context.WithCancel(w.T.Context())
				defer interrupt()
				w.Fault("POST /attempts", answerRateLimited("3600"))
				w.Config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
					if r.Method == http.MethodPost {
						defer interrupt()
					}
					return w.RoundTrip(r)
				})
				want.Error(w.T, w.Try(ctx).Err(), "ledger", "staged")
			})
		})
	}
}
