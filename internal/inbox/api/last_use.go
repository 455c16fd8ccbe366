package api

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	// lastUsePrecision is how old a token's last use must be before it is written again.
	lastUsePrecision = 5 * time.Minute
	// lastUseWait is how long a request waits for that write, which then goes on alone.
	lastUseWait = 100 * time.Millisecond
)

// useRecorder keeps each token's last use, with few writes.
type useRecorder struct {
	ledger *ledger.Ledger
	log    *slog.Logger

	mu sync.Mutex
	// triedAt keeps requests that come together, or a ledger that refuses the write, from causing more writes.
	triedAt map[string]ledger.Time
}

func (u *useRecorder) record(token ledger.Token) {
	now := ledger.Now()
	if !u.claimWrite(token, now) {
		return
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		ctx, cancel := context.WithTimeout(context.Background(), lastUsePrecision)
		defer cancel()
		err := u.ledger.RecordTokenUse(ctx, token.Hash, now)
		if err != nil {
			u.log.Warn("a token's last use was not stored", "token", token.Name, "error", err)
		}
	}()
	select {
	case <-written:
	case <-time.After(lastUseWait):
	}
}

func (u *useRecorder) claimWrite(token ledger.Token, now ledger.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if now.Sub(max(token.LastUsedAt, u.triedAt[token.Hash])) < lastUsePrecision {
		return false
	}
	u.triedAt[token.Hash] = now
	return true
}
