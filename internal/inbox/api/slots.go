package api

import (
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"
)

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
