package reconciler

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// clockTolerance is how far this machine's clock may be from GitHub's before it is called wrong.
const clockTolerance = 30 * time.Minute

// clock tells a run the time. If this machine's clock is far from GitHub's, the run goes by GitHub's and keeps
// redelivering. But either clock may be the wrong one, so it makes no lasting change that rests on the time.
type clock struct {
	credentials *ghapi.Credentials
	skew        atomic.Pointer[time.Duration] // how far GitHub's clock is ahead; nil until GitHub has answered
}

func (c *clock) measuredSkew() (skew time.Duration, measured bool) {
	if known := c.skew.Load(); known != nil {
		return *known, true
	}
	for _, client := range c.credentials.Clients() {
		usage := client.Usage()
		if usage.Answered {
			c.skew.Store(&usage.Skew)
			return usage.Skew, true
		}
	}
	return 0, false
}

func (c *clock) isWrong() bool {
	skew, _ := c.measuredSkew()
	return skew.Abs() > clockTolerance
}

// isConfirmed reports whether GitHub has told its time, and this machine agrees.
func (c *clock) isConfirmed() bool {
	skew, measured := c.measuredSkew()
	return measured && skew.Abs() <= clockTolerance
}

func (c *clock) now() ledger.Time {
	skew, _ := c.measuredSkew()
	if skew.Abs() <= clockTolerance {
		return ledger.Now()
	}
	return ledger.Now().Add(skew)
}

// err names a wrong clock.
func (c *clock) err() error {
	if !c.isWrong() {
		return nil
	}
	skew, _ := c.measuredSkew()
	direction := "behind"
	if skew < 0 {
		direction = "ahead of"
	}
	return fmt.Errorf("this machine's clock is %s %s GitHub's, so the run went by GitHub's time, opened no gap and pruned nothing: turn on NTP",
		text.Span(skew.Abs().Round(time.Minute)), direction)
}

// isInTheFuture reports whether a stored time can only have come from a wrong clock.
func isInTheFuture(stored, now ledger.Time) bool { return stored.Sub(now) > clockTolerance }
