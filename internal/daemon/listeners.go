package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// MostConnections is how many connections one listener keeps open.
	MostConnections = 2048
	// drainTime is under the 30 seconds that Kubernetes gives a pod.
	drainTime    = 20 * time.Second
	readyTimeout = 2 * time.Second
)

func listen(address config.Address, log *slog.Logger) (net.Listener, error) {
	listener, err := net.Listen("tcp", address.HostPort)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, address.Flag)
	}
	log.Info("listening", address.Flag, listener.Addr().String())
	return netutil.LimitListener(listener, MostConnections), nil
}

// serveHTTP serves until ctx ends, and then lets the requests that have begun finish.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	var open atomic.Int64
	server := &http.Server{
		// Idle connections may take half of the places, and no more.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if open.Load() > MostConnections/2 {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				open.Add(1)
			case http.StateClosed:
				open.Add(-1)
			}
		},
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), MaxHeaderBytes: 16 << 10,
		// Enterprise Server allows a delivery 30 seconds. An idle connection outlasts the usual load balancer's.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 75 * time.Second,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	if errors.Is(server.Shutdown(draining), context.DeadlineExceeded) {
		return server.Close()
	}
	return nil
}

// adminHandler puts the routes for scrapes and probes, which answer under any host name, in front of the console's pages.
// unready gives a reason not to take traffic, other than the ledger's.
func adminHandler(l *ledger.Ledger, log *slog.Logger, process metrics.Process, unready func() error, pages http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", process.Handler(l, log))
	mux.HandleFunc("GET /healthz", answerAlive)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := errors.Join(unready(), ping(r.Context(), l, readyTimeout)); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.Handle("/", pages)
	return mux
}

// ping answers in time even if the driver does not.
func ping(ctx context.Context, l *ledger.Ledger, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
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

// publicCheckLifetime is how long the public /readyz repeats the result of one check of the ledger.
const publicCheckLifetime = time.Second

// addPublicProbes adds /healthz and /readyz for a load balancer that can only ask the serving port.
// Anyone can call them, so they give no reason, and all callers share one recent check of the ledger.
func addPublicProbes(mux *http.ServeMux, unready, checkLedger func() error) {
	checkLedger = shared(checkLedger)
	mux.HandleFunc("GET /healthz", answerAlive)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if unready() != nil || checkLedger() != nil {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
}

func answerAlive(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// shared returns a check that runs for one caller at a time, and reuses its result for publicCheckLifetime.
func shared(check func() error) func() error {
	var (
		mu      sync.Mutex
		endedAt time.Time
		err     error
	)
	return func() error {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(endedAt) >= publicCheckLifetime {
			err = check()
			endedAt = time.Now()
		}
		return err
	}
}
