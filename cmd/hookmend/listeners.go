package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/net/netutil"

	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

const (
	mostConnections = 2048
	// drainTime is under the 30 seconds that Kubernetes gives a pod.
	drainTime    = 20 * time.Second
	readyTimeout = 2 * time.Second
)

func adminListenFlag(flags *pflag.FlagSet, to *string, when string) {
	flags.StringVar(to, "admin-listen", "127.0.0.1:9090", "`address` of /metrics, /healthz, /readyz and the status page"+when)
}

func (a *app) listen(flag, address string) (net.Listener, error) {
	if !strings.Contains(address, ":") {
		return nil, usagef("--%s: write HOST:PORT or :PORT", flag)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	a.log.Info("listening", flag, listener.Addr().String())
	return netutil.LimitListener(listener, mostConnections), nil
}

// serveHTTP serves until ctx ends, and then lets the requests that have begun finish.
func (a *app) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	var open atomic.Int64
	server := &http.Server{
		// Idle connections may take half of the places, and no more.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if open.Load() > mostConnections/2 {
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
		ErrorLog: slog.NewLogLogger(a.log.Handler(), slog.LevelWarn), MaxHeaderBytes: 16 << 10,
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

// adminHandler is read-only. unready gives a reason not to take traffic, other than the ledger's.
func (a *app) adminHandler(l *ledger.Ledger, process metrics.Process, unready func() error) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", process.Handler(l, a.log))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := errors.Join(unready(), ping(r.Context(), l)); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	page := func(w http.ResponseWriter, r *http.Request) {
		var html bytes.Buffer
		status, err := report.ReadStatus(r.Context(), l, ledger.Now())
		if err == nil {
			err = status.WriteHTML(&html, true)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = html.WriteTo(w) // the client may have gone
	}
	mux.HandleFunc("GET /{$}", page)
	mux.HandleFunc("GET /status", page)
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
