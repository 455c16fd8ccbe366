package bench

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
)

const (
	soakPushInterval = 100 * time.Millisecond
	soakBranches     = 10
)

// traffic is all that the fake GitHub sends.
type traffic struct {
	hook *fakegithub.Hook

	mu sync.Mutex
	// subjects has the subject of each GUID. It is the soak's own record, so that hookmend does not mark its own work.
	subjects map[string]string
}

func (t *traffic) emit(subject string, event fakegithub.Event) (guid string) {
	guid = t.hook.Emit(event)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subjects == nil {
		t.subjects = map[string]string{}
	}
	t.subjects[guid] = subject
	return guid
}

// pushOnce sends the first push of a branch.
func (t *traffic) pushOnce(branch string) (guid string) {
	return t.emit(branch, fakegithub.NewBranches("acme/api").Push(branch, time.Now()))
}

func (t *traffic) pushUntilDone(ctx context.Context) {
	branches := fakegithub.NewBranches("acme/api")
	pushes := 0
	repeat(ctx, soakPushInterval, func() {
		branch := fmt.Sprint("branch", pushes%soakBranches)
		t.emit(branch, branches.Push(branch, time.Now()))
		pushes++
	})
}

// repeat does some work at each interval, until the context ends.
func repeat(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		work()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// soakDestinations are two applications that both want every event.
type soakDestinations struct {
	// app is down for a while, and refuses the first try of one event in 25.
	app *fakegithub.Sink
	// picky refuses every try of one event in 100, until it is mended.
	picky *fakegithub.Sink

	appIsDown, pickyIsMended atomic.Bool
	refusedWhileDown         atomic.Int64
}

func startSoakDestinations(tb testing.TB) *soakDestinations {
	d := &soakDestinations{app: fakegithub.StartSink(), picky: fakegithub.StartSink()}
	tb.Cleanup(d.app.Close)
	tb.Cleanup(d.picky.Close)
	return d
}

func isOneIn(n uint32, guid string) bool { return crc32.ChecksumIEEE([]byte(guid))%n == 0 }

func isRefusedByPicky(guid string) bool { return isOneIn(100, guid) }

func (d *soakDestinations) startRefusing() {
	var refused sync.Map
	d.app.Answer(func(arrival fakegithub.Arrival) fakegithub.Reply {
		if d.appIsDown.Load() {
			d.refusedWhileDown.Add(1)
			return fakegithub.Reply{Code: http.StatusServiceUnavailable}
		}
		if !isOneIn(25, arrival.GUID) {
			return fakegithub.Take
		}
		if _, triedBefore := refused.LoadOrStore(arrival.GUID, true); triedBefore {
			return fakegithub.Take
		}
		return fakegithub.Reject
	})
	d.picky.Answer(func(arrival fakegithub.Arrival) fakegithub.Reply {
		if isRefusedByPicky(arrival.GUID) && !d.pickyIsMended.Load() {
			return fakegithub.Reject
		}
		return fakegithub.Take
	})
}
