package reconciler

import (
	"maps"
	"slices"
	"time"
)

const (
	// lookEvery is the longest that a pass sends or waits without a look at the head of the log.
	lookEvery = 10 * time.Second
	// firstPause doubles up to lookEvery: a quick receiver is confirmed quickly, and a slow log costs few calls.
	firstPause = 250 * time.Millisecond
)

// watch is a pass's wait for the outcomes of its tries.
type watch struct {
	timeout     time.Duration
	outstanding map[string]*try // by GUID
	lookedAt    time.Time
	// sentSinceLook earns a try one look, even with no time to wait for it.
	sentSinceLook bool
	nextLook      time.Time
	pause         time.Duration
	giveUpAt      time.Time
}

func newWatch(timeout time.Duration) watch {
	return watch{timeout: timeout, outstanding: map[string]*try{}}
}

// expect starts the wait for a try's outcome.
func (w *watch) expect(t *try) {
	w.outstanding[t.GUID] = t
	w.sentSinceLook = true
	w.nextLook = time.Now()
	w.pause = firstPause
	w.giveUpAt = time.Now().Add(w.timeout)
}

// isWaiting reports whether an outcome is unknown and still worth another look.
func (w *watch) isWaiting() bool {
	return len(w.outstanding) > 0 && (w.sentSinceLook || w.lookedAt.Before(w.giveUpAt))
}

// noteLook records a look at the log that began at a time, and sets the next.
func (w *watch) noteLook(began time.Time) {
	w.lookedAt = began
	w.sentSinceLook = false
	w.nextLook = time.Now().Add(w.pause)
	if w.nextLook.After(w.giveUpAt) {
		w.nextLook = w.giveUpAt
	}
	w.pause = min(2*w.pause, lookEvery)
}

// lookBack is how far back a look must read: to the last look, or to the oldest try whose attempt may yet appear below that.
func (w *watch) lookBack(grace time.Duration) time.Duration {
	back := time.Since(w.lookedAt)
	for _, t := range w.outstanding {
		back = max(back, min(time.Since(t.sentAt), grace))
	}
	return back
}

func (w *watch) awaitedGUIDs() []string { return slices.Sorted(maps.Keys(w.outstanding)) }
