package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/ledger"
)

var (
	errRevoked = refusal{status: http.StatusUnauthorized, message: "the token is missing, wrong or revoked: hookmend token create makes one"}
	errViewer  = refusal{status: http.StatusUnauthorized, message: "a viewer's token reads no event: hookmend token create NAME --repo OWNER/NAME makes one that does"}
	// errGrantChanged ends a stream, so that its client asks again and also gets the repository that was added.
	errGrantChanged = errors.New("the token's repositories have changed")
)

func expiredRefusal(token ledger.Token) refusal {
	message := fmt.Sprintf("the token expired at %s: hookmend token create makes a new one", token.ExpiresAt.UTC().Format(time.RFC3339))
	return refusal{status: http.StatusUnauthorized, message: message}
}

// useToken returns a refusal unless the token is good now.
func (s server) useToken(ctx context.Context, hash string) (ledger.Token, error) {
	token, err := s.ledger.Token(ctx, hash)
	switch {
	case err != nil:
		return token, err
	case token.Name == "":
		return token, errRevoked
	case token.HasExpired(ledger.Now()):
		return token, expiredRefusal(token)
	case token.Viewer:
		return token, errViewer
	}
	s.uses.record(token)
	return token, nil
}

// checkSameGrant returns a refusal if the token has been revoked or has expired since the request began, or else errGrantChanged.
func (s server) checkSameGrant(ctx context.Context, r request) error {
	token, err := s.useToken(ctx, r.token.Hash)
	if err == nil && !slices.Equal(token.Repositories, r.token.Repositories) {
		return errGrantChanged
	}
	return err
}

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

const (
	// maxReadersOfToken is half of maxReaders, so that one token cannot take every slot.
	maxReadersOfToken = 256
	// maxReaders bounds memory, and leaves most connections to GitHub.
	maxReaders = 512
	// assuredReaders is how many readers each token may have even when other tokens have taken maxReaders.
	assuredReaders = 8
	// spoolBudget is how many bytes of large events may wait on disk for the readers of one token.
	spoolBudget = 128 << 20
)

// slots counts the requests that are being answered, by their token's hash.
type slots struct {
	mu      sync.Mutex
	total   int
	byToken map[string]*tokenSlots
}

// tokenSlots is what the readers of one token share.
type tokenSlots struct {
	readers int
	spool   *semaphore.Weighted
}

// take returns a refusal if there is no room. Otherwise the caller must release the slot.
func (p *slots) take(hash string) (*tokenSlots, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := p.byToken[hash]
	if own == nil {
		own = &tokenSlots{spool: semaphore.NewWeighted(spoolBudget)}
		p.byToken[hash] = own
	}
	if own.readers >= maxReadersOfToken {
		return nil, refusal{status: http.StatusServiceUnavailable, message: "too many readers with this token; try again, or use more tokens"}
	}
	if p.total >= maxReaders && own.readers >= assuredReaders {
		return nil, refusal{status: http.StatusServiceUnavailable, message: "too many readers; try again"}
	}
	own.readers++
	p.total++
	return own, nil
}

func (p *slots) release(hash string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total--
	own := p.byToken[hash]
	own.readers--
	if own.readers == 0 {
		delete(p.byToken, hash)
	}
}
