// Package pause holds the ways in which hookmend waits: around a context, and when a server asks it to.
package pause

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// For sleeps, and returns early with the context's error if that ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// Outlive returns a context for work that should not be cut off midway.
// When its parent ends, it goes on for the extra time. It ends at the timeout in any case.
func Outlive(parent context.Context, extra, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), timeout)
	stopWatching := context.AfterFunc(parent, func() {
		_ = For(ctx, extra)
		cancel()
	})
	return ctx, func() {
		stopWatching()
		cancel()
	}
}

// RetryAfter reads the Retry-After header, which holds seconds or a date.
func RetryAfter(header http.Header, now time.Time) (wait time.Duration, stated bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(date.Sub(now), 0), true
	}
	return 0, false
}
