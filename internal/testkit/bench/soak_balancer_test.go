package bench

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookmend/hookmend/internal/inbox"
)

// balancer gives requests to its backends in turn. It has no health checks and never retries.
type balancer struct {
	url           string
	dropsWebhooks atomic.Bool

	mu       sync.Mutex
	backends []string
	turn     int
}

func startBalancer(tb testing.TB) *balancer {
	b := &balancer{}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: b.nextBackend()}) },
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == inbox.Path && b.dropsWebhooks.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	tb.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *balancer) nextBackend() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turn++
	return b.backends[b.turn%len(b.backends)]
}

func (b *balancer) add(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.backends, address) {
		b.backends = append(b.backends, address)
	}
}
