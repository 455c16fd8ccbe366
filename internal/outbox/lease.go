package outbox

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	renewEvery = 5 * time.Second
	// clockMargin ends a request before its claim lapses, in case another replica's clock is ahead.
	clockMargin = 2 * time.Second
)

// lease is the claim on all the rows that a dispatcher has queued or in flight. They are renewed together.
// If the ledger cannot be reached to renew it, ctx cuts off the requests before another replica can take their rows.
type lease struct {
	until  ledger.Time
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer
}

func newLease() *lease {
	l := &lease{until: ledger.Now().Add(ledger.ClaimPeriod)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.timer = time.AfterFunc(l.timeLeft(), l.cancel)
	return l
}

func (l *lease) timeLeft() time.Duration { return l.until.Sub(ledger.Now()) - clockMargin }

func (l *lease) hasLapsed() bool { return l.timeLeft() <= 0 || l.ctx.Err() != nil }

func (l *lease) needsRenewal(now ledger.Time) bool {
	return l.until.Sub(now) <= ledger.ClaimPeriod-renewEvery
}

func (l *lease) extend(until ledger.Time) {
	l.until = until
	l.timer.Reset(l.timeLeft())
}

func (l *lease) end() {
	l.timer.Stop()
	l.cancel()
}
