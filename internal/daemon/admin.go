package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/ledger"
)

// adminHandler puts the routes for scrapes and probes, which answer under any host name, in front of the console's pages.
// unready gives a reason not to take traffic, other than the ledger's.
func adminHandler(l *ledger.Ledger, log *slog.Logger, process metrics.Process, unready func() error, pages http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", process.Handler(l, log))
	mux.HandleFunc("GET /healthz", answerAlive)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := errors.Join(unready(), ping(r.Context(), l)); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.Handle("/", pages)
	return mux
}

// ping answers in time even if the driver does not.
func ping(ctx context.Context, l *ledger.Ledger) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	answered := make(chan error, 1)
	go func() { answered <- l.Ping(ctx) }()
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return errors.New("the ledger does not answer")
	}
}
