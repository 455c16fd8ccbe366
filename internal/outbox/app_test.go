package outbox_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
)

const answerTime = 10 * time.Millisecond

// Replies that are not status codes.
const (
	hangs       = -1
	unreachable = -2
)

// app is a destination that answers on the fake clock, so that it can hang for the whole timeout.
// It takes every event but those whose GUID starts with "refused".
type app struct {
	mu       sync.Mutex
	refusal  int
	outage   int // the reply to everything, or zero
	requests []request
}

type request struct {
	guid  string
	at    time.Time
	reply int
	*http.Request
}

func isRefused(guid string) bool { return strings.HasPrefix(guid, "refused") }

func (a *app) RoundTrip(req *http.Request) (*http.Response, error) {
	r := request{guid: req.Header.Get("X-GitHub-Delivery"), at: time.Now(), reply: http.StatusOK, Request: req}
	a.mu.Lock()
	if a.outage != 0 {
		r.reply = a.outage
	} else if isRefused(r.guid) {
		r.reply = a.refusal
	}
	a.requests = append(a.requests, r)
	a.mu.Unlock()
	if r.reply == hangs {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	time.Sleep(answerTime)
	if r.reply == unreachable {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: r.reply, Body: http.NoBody}, nil
}

func (a *app) setOutage(reply int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.outage = reply
}

func (a *app) all() []request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

func (a *app) triesOf(guid string) []request {
	return slices.DeleteFunc(a.all(), func(r request) bool { return r.guid != guid })
}

// taken returns the GUIDs that got through, in order.
func (a *app) taken() (guids []string) {
	for _, r := range a.all() {
		if r.reply == http.StatusOK {
			guids = append(guids, r.guid)
		}
	}
	return guids
}

// relayTo starts a relay that sends the destination "app" to a.
func (a *app) relayTo(w *testworld.World, concurrency int, schedule ...time.Duration) (stop func()) {
	if schedule == nil {
		schedule = outbox.DefaultSchedule
	}
	d := destination(w, "app", schedule...)
	d.Concurrency = concurrency
	return running(w, a, d)
}
