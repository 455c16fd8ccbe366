package receiver

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	badRequestsAMinute = 60
	mostOffenders      = 10_000
)

// offenders counts bad requests by the address of the connection. Headers that name another are not believed.
type offenders struct {
	mu     sync.Mutex
	recent *simplelru.LRU[netip.Addr, offences]
}

type offences struct {
	since time.Time
	count int
}

func newOffenders() *offenders {
	recent, _ := simplelru.NewLRU[netip.Addr, offences](mostOffenders, nil) // fails only for a size below one
	return &offenders{recent: recent}
}

// note counts a bad request, and reports whether its address has sent too many.
func (o *offenders) note(remote string, now time.Time) (tooMany bool) {
	from, _ := netip.ParseAddrPort(remote)
	o.mu.Lock()
	defer o.mu.Unlock()
	seen, _ := o.recent.Get(from.Addr())
	if now.Sub(seen.since) >= time.Minute {
		seen = offences{since: now}
	}
	seen.count++
	o.recent.Add(from.Addr(), seen)
	return seen.count > badRequestsAMinute
}
