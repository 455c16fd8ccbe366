package console

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// timedReads takes a fixed time over each snapshot.
type timedReads struct {
	cost    time.Duration
	count   atomic.Int64
	failing atomic.Bool
}

func (r *timedReads) read(context.Context) (*snapshot, error) {
	r.count.Add(1)
	if r.failing.Load() {
		return nil, errors.New("the ledger is down")
	}
	var s snapshot
	s.Time = ledger.Now()
	time.Sleep(r.cost)
	return &s, nil
}

func TestASlowSnapshotIsKeptWarmAndNeverShownOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := &timedReads{cost: 300 * time.Millisecond}
		s := newSnapshots(reads.read)
		defer s.close()
		_, err := s.get(t.Context())
		want.NoError(t, err)

		time.Sleep(time.Hour)
		asked := ledger.Now()
		shown, err := s.get(t.Context())
		want.NoError(t, err)
		want.Equal(t, "the wait after a quiet hour", ledger.Now().Sub(asked), 0)
		want.Between(t, "its age", asked.Sub(shown.Time), 0, oldestSnapshot)
		want.Between(t, "reads in that hour", reads.count.Load(), 120, 200)

		reads.failing.Store(true)
		time.Sleep(oldestSnapshot)
		_, err = s.get(t.Context())
		want.Error(t, err, "the ledger is down")
	})
}

func TestAQuickSnapshotIsReadOnlyForAVisitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := &timedReads{cost: time.Millisecond}
		s := newSnapshots(reads.read)
		defer s.close()
		_, err := s.get(t.Context())
		want.NoError(t, err)
		time.Sleep(time.Hour)
		want.Equal(t, "reads", reads.count.Load(), 1)
	})
}
