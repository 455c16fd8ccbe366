package ghapi

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
)

const (
	// AssumedQuota is the calls an hour of a credential for which GitHub states no quota.
	AssumedQuota = 5000
	// Looks take at most looksPerMinute calls, and one in lookShare of the quota.
	looksPerMinute = 120
	lookShare      = 4
)

// Look reads the first page of a log between passes, once the credential's limits on looks allow. It also returns when it began.
func (c *Client) Look(ctx context.Context, hook Hook, etag string) (page Page, began time.Time, err error) {
	p := c.transport.pacer
	for wait := p.takeLookTurn(); wait > 0; wait = p.takeLookTurn() {
		if err := pause.For(ctx, wait); err != nil {
			return page, time.Now(), err
		}
	}
	began = time.Now()
	if c.Usage().Low {
		return Page{Unchanged: true}, began, nil // what is left is for the passes
	}
	page, err = c.logPage(context.WithValue(withoutRetries(ctx), lookKey{}, true), hook, "", etag)
	if !page.Unchanged {
		p.chargeLook()
	}
	return page, began, err
}

// takeLookTurn returns zero if a look may go now, and otherwise how long to wait.
func (p *pacer) takeLookTurn() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	wait := max(time.Until(p.nextLook), 0)
	if wait == 0 {
		p.nextLook = time.Now().Add(time.Minute / looksPerMinute)
	}
	return wait
}

// chargeLook puts the next look off, after one that has cost quota.
func (p *pacer) chargeLook() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nextLook = p.nextLook.Add(max(time.Hour*lookShare/time.Duration(p.used.HourlyQuota())-time.Minute/looksPerMinute, 0))
}

// Work is some calls that are still to be made.
type Work struct{ Requests, Reads int }

// Estimate is how long some work will take. It is zero if only the speed of the answers bounds that.
type Estimate struct {
	Takes time.Duration
	// WaitsForQuota is set if the work needs more than is left above the reserve.
	WaitsForQuota bool
}

// Estimate goes by the rate, the limits of each minute, the quota, and how quickly GitHub has answered so far.
func (c *Client) Estimate(work Work) Estimate {
	p := c.transport.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := work.Requests + work.Reads
	var takes time.Duration
	if p.interval > 0 && calls > 0 {
		takes = max(
			time.Duration(work.Requests)*max(p.interval, p.minute.average),
			time.Duration(work.Requests*postPoints+work.Reads)*spendingWindow/pointsPerMinute,
			time.Duration(float64(calls)*float64(p.minute.average)*spendingWindow.Seconds()/responseTimePerMinute.Seconds()))
	}
	excess := calls - max(p.spare(), 0)
	if p.used.Limit == 0 || excess <= 0 {
		return Estimate{Takes: takes}
	}
	eachHour := max(p.used.Limit-p.used.Limit*p.reserve/100, 1)
	wholeHours := (excess - 1) / eachHour
	lastPart := takes / time.Duration(calls) * time.Duration(excess-wholeHours*eachHour)
	withWaits := time.Until(p.resets) + time.Duration(wholeHours)*time.Hour + lastPart
	return Estimate{Takes: max(takes, withWaits), WaitsForQuota: withWaits > takes}
}
