package reconciler

import "sync"

// readSteps is how many steps of the progress bar it takes to read one hook's log.
const readSteps = 1000

// progress adds up the passes of a run.
type progress struct {
	report func(Progress)
	hooks  int

	mu              sync.Mutex
	byHook          map[int64]passProgress
	done, due, sent int
}

type passProgress struct{ read, due int }

func (g *progress) show(stage string, done, total int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.report != nil {
		g.report(Progress{Stage: stage, Done: done, Total: total})
	}
}

// change replaces one pass's share, and returns the totals.
func (g *progress) change(hookID int64, edit func(*passProgress)) (done, due, sent int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.byHook[hookID]
	after := before
	edit(&after)
	g.byHook[hookID] = after
	g.done += after.read - before.read
	g.due += after.due - before.due
	return g.done, g.due, g.sent
}

// read shows how much of a log has been read. It estimates that by time, since the log does not say how long it is.
func (g *progress) read(hookID int64, s scanner) {
	done, _, _ := g.change(hookID, func(share *passProgress) {
		share.read = readSteps
		if !s.whole() {
			timeRead := s.current.To - s.current.From
			timeWanted := max(s.current.To-s.floor, 1)
			share.read = int(readSteps * timeRead / timeWanted)
		}
	})
	g.show("reading the log", done, g.hooks*readSteps)
}

// plan sets how many requests a hook is expected to get in all.
func (g *progress) plan(hookID int64, due int) {
	g.change(hookID, func(share *passProgress) { share.due = due })
}

// request counts a request that was sent.
func (g *progress) request(hookID int64) {
	countUnderLock := func(*passProgress) { g.sent++ }
	_, due, sent := g.change(hookID, countUnderLock)
	g.show("redelivering", sent, due)
}
