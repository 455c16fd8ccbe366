package console

import (
	"context"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// A snapshot is read again in the background once its age is renewAfter times its cost, so reading takes a twentieth of the time at most.
	// It is not shown once its age is discardAfter times its cost, or oldestSnapshot. So a small ledger is as good as live.
	renewAfter     = 20
	discardAfter   = 200
	oldestSnapshot = 30 * time.Second
	// quickRead is the longest that a page should wait for a snapshot. One that takes longer is renewed even while nobody looks.
	quickRead = 25 * time.Millisecond
	// longestRead bounds the reading of a snapshot, and the building of a page.
	longestRead = 25 * time.Second
	// hooksOnOverview is how many hooks the overview draws.
	hooksOnOverview = 8
)

// snapshot is the state of the whole ledger. All tabs share it, and nothing changes it.
type snapshot struct {
	view.Snapshot
	worstHooks []view.HookStatus
	gaps       int
	withheld   view.Withheld
	// repositories are read only once somebody searches.
	repositories func() ([]string, error)
}

// reading is one read of a snapshot. Its other fields are set when done is closed.
type reading struct {
	done     chan struct{}
	snapshot *snapshot
	err      error
	endedAt  time.Time
	cost     time.Duration
}

// shownFor is how long after its end a reading may be shown.
func (r *reading) shownFor() time.Duration { return min(discardAfter*r.cost, oldestSnapshot) }

// snapshots keeps the cost of a page from growing with the fleet, and the ledger's load from growing with the tabs.
type snapshots struct {
	read     func(lifetime context.Context) (*snapshot, error)
	lifetime context.Context
	stop     context.CancelFunc
	reads    sync.WaitGroup

	mu       sync.Mutex
	latest   *reading // nil unless the last read succeeded
	underWay *reading
	renewal  *time.Timer
}

func newSnapshots(read func(lifetime context.Context) (*snapshot, error)) *snapshots {
	lifetime, stop := context.WithCancel(context.Background())
	return &snapshots{read: read, lifetime: lifetime, stop: stop}
}

func (s *snapshots) get(ctx context.Context) (*snapshot, error) {
	chosen := s.choose()
	select {
	case <-chosen.done:
		return chosen.snapshot, chosen.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// choose returns the latest reading if that is recent enough, and otherwise one that is under way.
func (s *snapshots) choose() *reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil {
		return s.begin()
	}
	age := time.Since(s.latest.endedAt)
	if age > s.latest.shownFor() {
		return s.begin()
	}
	if age > min(renewAfter*s.latest.cost, oldestSnapshot/2) {
		s.begin()
	}
	return s.latest
}

// begin starts a read, unless one is under way. The caller holds mu.
func (s *snapshots) begin() *reading {
	if s.underWay != nil {
		return s.underWay
	}
	next := &reading{done: make(chan struct{})}
	s.underWay = next
	s.reads.Go(func() {
		began := time.Now()
		next.snapshot, next.err = s.read(s.lifetime)
		next.endedAt = time.Now()
		next.cost = next.endedAt.Sub(began)
		s.keep(next)
		close(next.done)
	})
	return next
}

func (s *snapshots) keep(ended *reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.underWay != ended {
		return // forget was called while it read
	}
	s.underWay = nil
	s.latest = nil
	if ended.err != nil {
		return
	}
	s.latest = ended
	if s.renewal != nil {
		s.renewal.Stop()
	}
	if ended.cost > quickRead && renewAfter*ended.cost < oldestSnapshot {
		s.renewal = time.AfterFunc(ended.shownFor()*2/3, s.renew)
	}
}

// renew reads before the latest reading is too old to show, so that the first page after a quiet spell does not wait.
func (s *snapshots) renew() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() == nil {
		s.begin()
	}
}

// forget makes the next page show what an action has just changed.
func (s *snapshots) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = nil
	s.underWay = nil
}

func (s *snapshots) close() {
	s.mu.Lock() // so that renew begins nothing from here on
	s.stop()
	s.mu.Unlock()
	s.reads.Wait()
}

func (c Config) readSnapshot(lifetime context.Context) (*snapshot, error) {
	ctx, cancel := context.WithTimeout(lifetime, longestRead)
	defer cancel()
	whole, err := view.ReadSnapshot(ctx, c.Ledger, view.Scope{}, ledger.Now())
	if err != nil {
		return nil, err
	}
	read := &snapshot{Snapshot: whole}
	for _, h := range whole.Hooks {
		read.gaps += h.Gaps
	}
	read.repositories = sync.OnceValues(func() ([]string, error) {
		ctx, cancel := context.WithTimeout(lifetime, longestRead)
		defer cancel()
		return c.Ledger.KnownRepositories(ctx)
	})
	if read.withheld, err = whole.ReadWithheld(ctx, whole.Hooks, read.eventDestinations(), withheldOnOverview); err != nil {
		return nil, err
	}
	read.worstHooks, err = whole.Statuses(ctx, firstOf(whole.WorstFirst, hooksOnOverview), whole.Time)
	return read, err
}
