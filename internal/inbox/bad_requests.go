package inbox

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxBadRequestsPerMinute = 60
	maxTrackedAddresses     = 10_000
)

// badRequestCounter counts bad requests by the address of the connection.
// It ignores headers such as X-Forwarded-For, which anyone can set.
type badRequestCounter struct {
	mu        sync.Mutex
	byAddress *simplelru.LRU[netip.Addr, minuteCount]
}

// minuteCount is one address's bad requests in the minute that began at start.
type minuteCount struct {
	start time.Time
	count int
}

func newBadRequestCounter() *badRequestCounter {
	byAddress, _ := simplelru.NewLRU[netip.Addr, minuteCount](maxTrackedAddresses, nil) // This fails only for a size below one.
	return &badRequestCounter{byAddress: byAddress}
}

// add counts a bad request, and reports whether its address has sent too many.
func (c *badRequestCounter) add(remoteAddress string, now time.Time) (tooMany bool) {
	from, _ := netip.ParseAddrPort(remoteAddress)
	c.mu.Lock()
	defer c.mu.Unlock()
	minute, _ := c.byAddress.Get(from.Addr())
	if now.Sub(minute.start) >= time.Minute {
		minute = minuteCount{start: now}
	}
	minute.count++
	c.byAddress.Add(from.Addr(), minute)
	return minute.count > maxBadRequestsPerMinute
}
