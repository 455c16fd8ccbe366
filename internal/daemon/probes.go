package daemon

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

// publicCheckLifetime is how long the public /readyz repeats the result of one check of the ledger.
const publicCheckLifetime = time.Second

// addPublicProbes adds /healthz and /readyz for a load balancer that can only ask the serving port.
// Anyone can call them, so they give no reason, and all callers share one recent check of the ledger.
func addPublicProbes(mux *http.ServeMux, unready, checkLedger func() error) {
	ledgerCheck := &sharedCheck{check: checkLedger}
	mux.HandleFunc("GET /healthz", answerAlive)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if unready() != nil || ledgerCheck.result() != nil {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
}

func answerAlive(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// sharedCheck runs one check at a time, and reuses its result for publicCheckLifetime.
type sharedCheck struct {
	check func() error

	mu      sync.Mutex
	endedAt time.Time
	err     error
}

func (c *sharedCheck) result() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.endedAt) >= publicCheckLifetime {
		c.err = c.check()
		c.endedAt = time.Now()
	}
	return c.err
}
