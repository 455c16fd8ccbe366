package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/hookmend/hookmend/internal/config"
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
