package inbox

import (
	"sync"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	// lastingStreak is how many commits in a row must fail to show more than a hiccup.
	lastingStreak = 3
	// failureMemory lets the fault end on a hook that has gone quiet.
	failureMemory = time.Minute
)

// StoreFailures notices an inbox that cannot store deliveries in a ledger that takes other writes. The zero value is ready to use.
type StoreFailures struct {
	mu     sync.Mutex
	streak int
	last   error
	lastAt time.Time
}

func (f *StoreFailures) note(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streak++
	if err == nil || ledger.IsDiskFault(err) { // the ledger remembers a disk's fault itself
		f.streak = 0
	}
	f.last, f.lastAt = err, time.Now()
}

// Lasting returns the last error, if commits keep failing.
func (f *StoreFailures) Lasting() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.streak < lastingStreak || time.Since(f.lastAt) > failureMemory {
		return nil
	}
	return f.last
}
