package reconciler

import "sync"

// readSteps is one hook's weight in the progress of reading.
const readSteps = 1000

// progress adds up the passes of a run.
type progress struct {
	report func(Progress)
	hooks  int

	mu              sync.Mutex
	byPass          map[*pass]passProgress
	done, due, sent int
}

type passProgress struct{ read, due int }

func (g *progress) show(stage string, done, total int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.report != nil {
		g.report(Progress{stage, done, total})
	}
}

// change replaces one pass's share, and returns the totals.
func (g *progress) change(p *pass, edit func(*passProgress)) (done, due, sent int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.byPass[p]
	after := before
	edit(&after)
	g.byPass[p] = after
	g.done += after.read - before.read
	g.due += after.due - before.due
	return g.done, g.due, g.sent
}

// read estimates by time, since the log does not say how long it is.
func (g *progress) read(p *pass, s scanner) {
	done, _, _ := g.change(p, func(share *passProgress) {
		share.read = readSteps
		if !s.whole() {
			share.read = int(readSteps * (s.current.To - s.current.From) / max(s.current.To-s.floor, 1))
		}
	})
	g.show("reading the log", done, g.hooks*readSteps)
}

func (g *progress) plan(p *pass, due int) {
	g.change(p, func(share *passProgress) { share.due = p.report.Requested + due })
}

func (g *progress) request(p *pass) {
	_, due, sent := g.change(p, func(*passProgress) { g.sent++ })
	g.show("redelivering", sent, due)
}
