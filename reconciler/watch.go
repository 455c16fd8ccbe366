package reconciler

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/ledger"
)

// Between scheduled passes, a watch looks at the head of each hook's log. It stores nothing and sends nothing.
// What it sees is a cue for a pass (cues.go), and only that pass decides what goes.

// WatchEvery is how often a watch looks at each hook, if the limits on looks allow. A shorter schedule needs no watch.
func (o Options) WatchEvery() time.Duration { return lookInterval(o.Pull.IsOn) }

func lookInterval(pulls bool) time.Duration {
	if pulls {
		return 3 * time.Second
	}
	return 10 * time.Second
}

const (
	// watchTick is how often a watch asks itself whether anything has fallen due.
	watchTick = time.Second
	// quietLookEvery gives every fourth look to a hook that is owed nothing, however many others have something pending.
	quietLookEvery = 4
	// mostNotedFailures bounds what a watch remembers of one hook.
	mostNotedFailures = 100
)

// Watch keeps an eye on the hooks that runs with it in their Options have found.
type Watch struct {
	ledger *ledger.Ledger
	log    *slog.Logger
	// changed has room for one signal.
	changed chan struct{}

	mu    sync.Mutex
	hooks map[int64]*watchedHook
	urls  map[string]*watchedURL
	// lookers has an entry for each credential.
	lookers map[string]*looker
	// replayURL is that of the last scheduled run, which saw all the hooks.
	replayURL string
}

// watchedHook is what a watch knows of one hook. Its times are the log's, except those of type time.Time.
type watchedHook struct {
	Found
	url      *watchedURL
	rules    ledger.Rules
	isDirect bool
	pulls    bool
	// These are for a hook that is pulled: what a look has seen and no pass has, and when a pass is due in any case.
	newPage    *ghapi.Page
	pullAt     time.Time
	lookFailed bool

	etag     string
	newestID int64 // of the attempts that looks have shown
	lookedAt time.Time
	// failures has the newest that have been seen since the ledger was last asked about the hook.
	failures    []failure
	succeededAt ledger.Time
	// oldestOwed is zero if the last pass left nothing pending.
	oldestOwed ledger.Time

	// refusals is what the ledger last said of those. Each scheduled run clears it.
	refusals map[refusal]bool

	// isLeased is set while a pass of this process has the hook, and isCued while one is about to take it.
	isLeased, isCued bool
	// wantedAt is set while a cue waits for a pass to give the hook up.
	wantedAt time.Time
	// cuedAt is when the ledger was last asked whether a success makes anything due.
	cuedAt time.Time
	// cuesInVain counts the cued passes in a row in which nothing got through.
	cuesInVain int
}

// watchedURL is what a watch knows of the receiver at one URL, from all the hooks that share it.
type watchedURL struct {
	succeededAt ledger.Time
	// nobodyThere is the latest run of attempts that have all found nobody there. It is zero once anybody has answered.
	nobodyThere ledger.Range
	// triedAt is when the last knock was made, or made needless.
	triedAt    ledger.Time
	isKnocking bool
}

// looker makes one credential's looks, one at a time.
type looker struct {
	isBusy bool
	isLow  bool // its quota is, and that has been said
	looks  int
}

// NewWatch returns a watch that has no hook yet.
func NewWatch(l *ledger.Ledger, log *slog.Logger) *Watch {
	return &Watch{
		ledger: l, log: log, changed: make(chan struct{}, 1),
		hooks: map[int64]*watchedHook{}, urls: map[string]*watchedURL{}, lookers: map[string]*looker{},
	}
}

// Run watches until ctx ends, and then waits for the runs that it has asked for.
// It calls start, each time in a new goroutine, to make a run with the scheduled runs' options and that Cue.
func (w *Watch) Run(ctx context.Context, start func(Cue)) {
	var busy sync.WaitGroup
	defer busy.Wait()
	for ctx.Err() == nil {
		for _, h := range w.nextLooks() {
			busy.Go(func() { w.look(ctx, h) })
		}
		for _, cue := range w.cues(ctx) {
			busy.Go(func() {
				start(cue)
				w.change(cue.end)
			})
		}
		select {
		case <-ctx.Done():
		case <-w.changed:
		case <-time.After(w.untilNextLook()):
		}
	}
}

// change edits what the watch knows, and has it act on that at once.
func (w *Watch) change(edit func()) {
	w.mu.Lock()
	edit()
	w.mu.Unlock()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// hooksInOrder returns the hooks, those with the oldest debts first. The caller has the lock.
func (w *Watch) hooksInOrder(keep func(*watchedHook) bool) (hooks []*watchedHook) {
	for h := range maps.Values(w.hooks) {
		if keep(h) {
			hooks = append(hooks, h)
		}
	}
	slices.SortFunc(hooks, compareDebts)
	return hooks
}

func (h *watchedHook) hasPending() bool { return h.oldestOwed > 0 || len(h.failures) > 0 }

func (h *watchedHook) isTaken() bool { return h.isLeased || h.isCued }

func (h *watchedHook) nextLook() time.Time { return h.lookedAt.Add(lookInterval(h.pulls)) }

func (w *Watch) untilNextLook() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	wait := watchTick
	for _, h := range w.hooks {
		if left := time.Until(h.nextLook()); left > 0 {
			wait = min(wait, left)
		}
	}
	return wait
}

// nextLooks chooses a hook for each credential that is free to look.
func (w *Watch) nextLooks() (chosen []*watchedHook) {
	w.mu.Lock()
	defer w.mu.Unlock()
	due := w.hooksInOrder(func(h *watchedHook) bool {
		return !time.Now().Before(h.nextLook()) && !w.lookerOf(h).isBusy && (!h.pulls || !h.isTaken())
	})
	for _, hooks := range group.By(due, w.lookerOf) {
		looker := w.lookerOf(hooks[0])
		looker.isBusy = true
		looker.looks++
		wantsPending := looker.looks%quietLookEvery != 0
		if favoured := where(hooks, func(h *watchedHook) bool { return h.hasPending() == wantsPending }); len(favoured) > 0 {
			hooks = favoured
		}
		chosen = append(chosen, slices.MinFunc(hooks, func(a, b *watchedHook) int { return a.lookedAt.Compare(b.lookedAt) }))
	}
	return chosen
}

func (w *Watch) lookerOf(h *watchedHook) *looker {
	credential := h.Client.Credential()
	if w.lookers[credential] == nil {
		w.lookers[credential] = &looker{}
	}
	return w.lookers[credential]
}

// look reads the head of a log. After an error it only tries again later: the scheduled passes tell of errors.
func (w *Watch) look(ctx context.Context, h *watchedHook) {
	w.mu.Lock()
	found, etag, looker := h.Found, h.etag, w.lookerOf(h)
	w.mu.Unlock()
	page, began, err := found.Client.Look(ctx, found.GitHub, etag)
	if err != nil {
		w.log.Debug("look failed", "hook", found.Hook.String(), "error", err)
	}
	w.change(func() {
		isLow := h.pulls && found.Client.Usage().Low
		if isLow && !looker.isLow {
			w.log.Warn("little of the quota is left, so only the scheduled passes pull until it is renewed")
		}
		looker.isBusy, looker.isLow, h.lookedAt = false, isLow, began
		if err == nil {
			h.takePage(page)
		}
		if h.pulls {
			h.noteLookForPull(page, err)
		}
	})
}

func (h *watchedHook) takePage(page ghapi.Page) {
	if page.Unchanged {
		return
	}
	seenUpTo := h.newestID
	h.etag = page.ETag
	if h.pulls {
		return // how the hook's URL answers makes no difference
	}
	for _, a := range slices.Backward(page.Attempts) {
		h.newestID = max(h.newestID, a.ID)
		switch failed := failureOf(a); {
		case a.OK():
			h.noteSuccess(ledger.At(a.At))
		case a.ID > seenUpTo && h.rules.SkipReason(failed.Delivery, failed.at) == "" && !h.rules.IsFinal(failed.answer):
			h.noteFailure(failed)
		}
	}
}

// The rest of this file is what runs tell the watch. They may have none.

// adopt gives the watch the hooks of a scheduled run, in place of those that it had.
func (w *Watch) adopt(r *run) {
	if w == nil || r.options.Cue.IsGiven() {
		return
	}
	w.change(func() {
		hooks, urls := map[int64]*watchedHook{}, map[string]*watchedURL{}
		for _, p := range r.all {
			h, url := w.hooks[p.hook.ID], p.hook.URL
			if h != nil && h.pulls && p.presence == unlisted {
				hooks[p.hook.ID] = h // the network may be back long before the next run
			}
			if p.role != owner || p.presence != listed || !p.found.GitHub.Active {
				continue
			}
			if h == nil {
				h = &watchedHook{lookedAt: time.Now()}
			}
			if urls[url] == nil {
				if urls[url] = w.urls[url]; urls[url] == nil {
					urls[url] = &watchedURL{}
				}
			}
			h.Found, h.url, h.rules, h.isDirect = p.found, urls[url], p.rules.Rules, r.options.Direct
			h.refusals, h.pulls = nil, r.options.Pull.IsOn
			hooks[p.hook.ID] = h
		}
		w.hooks, w.urls, w.replayURL = hooks, urls, r.replayURL
	})
}

func (w *Watch) noteLeaseTaken(p *pass) {
	if w == nil {
		return
	}
	w.change(func() {
		if h := w.hooks[p.hook.ID]; h != nil {
			p.watched, h.isLeased, h.isCued = h, true, h.isCued && !p.rules.isCued
			p.seenByWatch = p.run.options.Cue.pages[p.hook.ID]
		}
	})
}

// noteHead takes the first page of the log as a pass has read it, which saves a look.
func (w *Watch) noteHead(p *pass, page ghapi.Page) {
	if h := p.watched; h != nil {
		w.change(func() {
			h.lookedAt = time.Now()
			h.takePage(page)
		})
	}
}

// notePassEnded takes what a pass has seen and the log does not show, or may not show yet.
func (w *Watch) notePassEnded(p *pass) {
	if p.watched == nil {
		return
	}
	w.change(func() {
		h := p.watched
		h.isLeased = false
		if h.pulls {
			h.notePullEnded(p)
			return
		}
		h.oldestOwed = p.result.oldestOwed
		if h.etag == "" && !h.hasPending() {
			h.etag = p.hook.Reading.Head.ETag // so that no look after a restart costs quota
		}
		h.noteSuccess(p.rules.SeenSuccess)
		for _, t := range p.toHook.gate.unproven {
			if t.route == direct && t.outcome == failed {
				h.noteFailure(failure{Delivery: t.Delivery, answer: t.answer, at: p.logTime()})
			}
		}
		if cue := p.run.options.Cue; cue.IsGiven() && !cue.IsKnock() {
			h.cuesInVain++
		}
		if p.result.recovered > 0 {
			h.cuesInVain = 0
		}
	})
}

// wants reports whether a cue is waiting for the hook of a pass that has nothing more to send.
func (w *Watch) wants(p *pass) bool {
	h := p.watched
	w.mu.Lock()
	defer w.mu.Unlock()
	if !h.wantedAt.IsZero() && !h.isDueForKnock() && !w.isAnythingDue(p.run.uncancelledCtx, h) {
		h.wantedAt = time.Time{} // the pass has sent it all
	}
	return !h.wantedAt.IsZero()
}
