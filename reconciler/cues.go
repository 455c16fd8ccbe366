package reconciler

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/ledger"
)

// A watch has two cues. A success after failures starts a pass. And since a quiet hook shows no success,
// a URL at which nobody answers gets a knock: a pass that sends only the oldest delivery. The cue for a hook that is pulled is in pull_watch.go.

const (
	// cueEvery is the least time between two cues for a hook, and between two knocks at a URL.
	cueEvery = time.Minute
	// leastBetweenKnocks allows for the time from a cue to its request.
	leastBetweenKnocks = cueEvery - 5*time.Second
	// knockFor is how long a URL gets knocks. The schedule then takes over.
	knockFor = time.Hour
	// mostCuesInVain is how many passes in a row the successes of other hooks may start in vain, as for a hook with a wrong secret.
	mostCuesInVain = 2
	// refusalSpeaksFor is how long one event that the receiver refuses stands for later ones of its kind that get the same answer.
	refusalSpeaksFor = time.Hour
	// handOverTime is how long a cue waits for all its hooks, so that one run sends their deliveries in one order.
	handOverTime = 2 * time.Second
	// giveWayEvery is how often a run asks whether a cue is waiting for one of its hooks.
	giveWayEvery = 200 * time.Millisecond
)

// Cue is why a Watch asks for a run. That run keeps to the hooks of the cue, and leaves all upkeep to the scheduled ones.
type Cue struct {
	hooks     []Found
	replayURL string
	// pages is set in a cue to pull. It has what looks have just seen, by the hook's id.
	pages map[int64]*ghapi.Page

	// These two belong to the watch.
	watched  []*watchedHook
	knocksAt *watchedURL
}

// IsGiven is false for the zero Cue, which is that of any other run.
func (c Cue) IsGiven() bool { return len(c.hooks) > 0 }

// IsPull reports whether the run is for rows that are new in the logs of pulled hooks.
func (c Cue) IsPull() bool { return c.pages != nil }

// IsKnock reports whether the run only tries the receiver once.
func (c Cue) IsKnock() bool { return c.knocksAt != nil }

func (c Cue) leavesOut(hook ledger.Hook) bool {
	return c.IsGiven() && !slices.ContainsFunc(c.hooks, func(f Found) bool { return sameHook(f.Hook, hook) })
}

func (c Cue) leavesOutOwner(owner ghapi.Owner) bool {
	return c.IsGiven() && !slices.ContainsFunc(c.hooks, func(f Found) bool { return strings.EqualFold(f.GitHub.Owner.String(), owner.String()) })
}

// failure is a failed attempt that a watch has seen.
type failure struct {
	ledger.Delivery
	answer answer.Answer
	at     ledger.Time
}

func failureOf(a ghapi.Attempt) failure {
	at := ledger.At(a.At)
	return failure{
		Delivery: ledger.Delivery{GUID: a.GUID, Event: a.Event, Action: a.Action, FirstAt: at, FirstRead: true},
		answer:   answer.FromLog(a.Code, a.Status), at: at,
	}
}

func (h *watchedHook) noteSuccess(at ledger.Time) {
	h.succeededAt = max(h.succeededAt, at)
	h.url.succeededAt = max(h.url.succeededAt, at)
	h.url.noteAnswer(at)
}

func (u *watchedURL) noteAnswer(at ledger.Time) {
	if at >= u.nobodyThere.To {
		u.nobodyThere = ledger.Range{}
	}
}

func (h *watchedHook) noteFailure(f failure) {
	if h.refusals[refusal{event: f.Name(), answer: f.answer}] {
		return
	}
	h.failures = append(h.failures[max(len(h.failures)-mostNotedFailures+1, 0):], f)
	url := h.url
	if !answer.FindsNobody(f.answer) {
		url.noteAnswer(f.at)
	} else if f.at >= url.succeededAt {
		url.nobodyThere = ledger.Range{From: ledger.Earliest(url.nobodyThere.From, f.at), To: max(url.nobodyThere.To, f.at)}
	}
}

// upAt is the last sign that the receiver takes this hook's events.
func (h *watchedHook) upAt() ledger.Time {
	if h.cuesInVain >= mostCuesInVain {
		return h.succeededAt
	}
	return h.url.succeededAt
}

// isDueForCue reports whether the receiver has taken something since a failure that is on note.
func (h *watchedHook) isDueForCue() bool {
	return len(h.failures) > 0 && h.failures[0].at <= h.upAt() && time.Since(h.cuedAt) >= cueEvery && !h.url.isKnocking
}

func (h *watchedHook) logNow() ledger.Time { return ledger.Now().Add(h.Client.Usage().Skew) }

func (h *watchedHook) isDueForKnock() bool {
	url := h.url
	if url.nobodyThere.From == 0 || url.isKnocking || !h.hasPending() {
		return false
	}
	triedAt := max(url.triedAt, url.nobodyThere.From)
	if !h.isDirect {
		triedAt = max(triedAt, url.nobodyThere.To) // a new event does as well as a knock, if both would come from GitHub
	}
	now := h.logNow()
	return now.Sub(triedAt) >= cueEvery && now.Sub(url.nobodyThere.From) <= knockFor
}

// compareDebts puts first the hook that has been owed something for longest.
func compareDebts(a, b *watchedHook) int {
	since := func(h *watchedHook) ledger.Time {
		if len(h.failures) > 0 {
			return ledger.Earliest(h.oldestOwed, h.failures[0].at)
		}
		return cmp.Or(h.oldestOwed, math.MaxInt64)
	}
	return cmp.Or(cmp.Compare(since(a), since(b)), cmp.Compare(a.Hook.ID, b.Hook.ID))
}

// cues returns the runs to start now. It reads the ledger with the lock held, which only delays a look or the end of a pass.
func (w *Watch) cues(ctx context.Context) (cues []Cue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.hooks {
		if !h.wantedAt.IsZero() && !h.isDueForCue() && !h.isDueForKnock() {
			h.wantedAt = time.Time{}
		}
	}
	cues = append(cues, w.cueForSuccesses(ctx), w.cueToPull())
	for _, hooks := range group.By(w.hooksInOrder((*watchedHook).isDueForKnock), func(h *watchedHook) *watchedURL { return h.url }) {
		cues = append(cues, w.knock(ctx, hooks))
	}
	return where(cues, Cue.IsGiven)
}

func (w *Watch) cueForSuccesses(ctx context.Context) Cue {
	wanted := w.hooksInOrder(func(h *watchedHook) bool {
		if h.isDueForCue() && h.wantedAt.IsZero() && w.isAnythingDue(ctx, h) {
			h.wantedAt = time.Now()
		}
		return h.isDueForCue()
	})
	if slices.ContainsFunc(wanted, func(h *watchedHook) bool { return h.isTaken() && time.Since(h.wantedAt) < handOverTime }) {
		return Cue{}
	}
	// A pass that has ended meanwhile may have sent everything.
	ready := where(wanted, func(h *watchedHook) bool { return !h.isTaken() && w.isAnythingDue(ctx, h) })
	for _, h := range ready {
		h.failures, h.cuedAt = nil, time.Now()
	}
	return w.cueFor(ready...)
}

// isAnythingDue asks the ledger what the last success means for a hook. If nothing, it drops the failures that came before.
func (w *Watch) isAnythingDue(ctx context.Context, h *watchedHook) bool {
	upAt := h.upAt()
	isDue := w.debtsOf(ctx, h, upAt).areDue
	if !isDue {
		h.failures = slices.DeleteFunc(h.failures, func(f failure) bool { return f.at <= upAt })
	}
	return isDue
}

// knock takes the hooks of one URL, oldest debt first.
func (w *Watch) knock(ctx context.Context, hooks []*watchedHook) Cue {
	url := hooks[0].url
	if slices.ContainsFunc(hooks, func(h *watchedHook) bool { return h.isCued || h.isLeased && !h.wantedAt.IsZero() }) {
		return Cue{}
	}
	now := hooks[0].logNow()
	for _, h := range hooks {
		owed := w.debtsOf(ctx, h, math.MaxInt64)
		switch sinceRequest := max(ledger.Now().Sub(owed.requestedAt), 0); {
		case !owed.areDue:
			continue
		case sinceRequest < leastBetweenKnocks: // by a scheduled pass, or by another process
			url.triedAt = now.Add(-sinceRequest)
			return Cue{}
		case h.isLeased:
			h.wantedAt = time.Now()
			return Cue{}
		}
		url.isKnocking, url.triedAt = true, now
		cue := w.cueFor(h)
		cue.knocksAt = url
		return cue
	}
	url.triedAt = now
	return Cue{}
}

func (w *Watch) cueFor(hooks ...*watchedHook) Cue {
	cue := Cue{watched: hooks, replayURL: w.replayURL}
	for _, h := range hooks {
		h.isCued, h.wantedAt = true, time.Time{}
		cue.hooks = append(cue.hooks, h.Found)
	}
	return cue
}

// end comes after the cue's run. The caller has the watch's lock.
func (c Cue) end() {
	for _, h := range c.watched {
		h.isCued = false
	}
	if c.IsKnock() {
		c.knocksAt.isKnocking = false
	}
}

// debts is what the ledger says to a cue.
type debts struct {
	// areDue is set if a receiver that has come back would be sent something that it is not known to refuse.
	areDue      bool
	requestedAt ledger.Time // the last time that a pass tried one of those
}

// refusal is an answer that a receiver gives to one kind of event while it takes others.
type refusal struct {
	event  string
	answer answer.Answer
}

// debtsOf is about what failed up to a time. It takes nothing to be due if the ledger cannot be read, since no pass could work either.
func (w *Watch) debtsOf(ctx context.Context, h *watchedHook, upTo ledger.Time) (owed debts) {
	rules := h.rules
	rules.Horizon, rules.NeedsAnswers, rules.Coverage = 0, true, ledger.Range{}
	rules, err := w.ledger.LoadRules(ctx, rules, h.Hook)
	noted := map[string]failure{}
	for _, f := range where(h.failures, func(f failure) bool { return f.at <= upTo }) {
		noted[f.GUID] = f
	}
	known, knownErr := w.ledger.HookDeliveries(ctx, h.Hook.ID, slices.Collect(maps.Keys(noted)))
	isRefused, lastRequests := map[refusal]bool{}, map[refusal]ledger.Time{}
	visitErr := w.ledger.VisitUnsettled(ctx, rules, ledger.Now(), func(e Entry) {
		kind := refusal{event: e.Name(), answer: e.LastAnswer}
		if e.OwnFailures > 1 || e.OwnFailures == 1 && !answer.FindsNobody(e.LastAnswer) {
			isRefused[kind] = isRefused[kind] || h.logNow().Sub(e.FirstAt) < refusalSpeaksFor
			return
		}
		_, isNoted := noted[e.GUID]
		isDue := isNoted && e.State == ledger.VerdictDue && e.Doubt == "" || rules.WaitsForReceiver(e)
		if isDue && e.LastAt <= upTo && !e.Forward.Exists() {
			lastRequests[kind] = max(lastRequests[kind], e.RequestedAt)
		}
	}, func(Entry) {})
	if err = cmp.Or(err, knownErr, visitErr); err != nil {
		w.log.Debug("ledger not read", "hook", h.Hook.String(), "error", err)
		return debts{}
	}
	h.refusals = isRefused
	for _, d := range known {
		delete(noted, d.GUID)
	}
	for _, unread := range noted {
		kind := refusal{event: unread.Name(), answer: unread.answer}
		lastRequests[kind] = max(lastRequests[kind], 0)
	}
	for kind, at := range lastRequests {
		if !isRefused[kind] {
			owed = debts{areDue: true, requestedAt: max(owed.requestedAt, at)}
		}
	}
	return owed
}

// giveWay finishes the passes that only hold their hooks, if a cue is waiting for those.
func (r *run) giveWay(ctx context.Context, passes []*pass) {
	for _, p := range passes {
		if p.watched != nil && p.hasLease() && !p.isSending() && r.options.Watch.wants(p) {
			p.finish(ctx)
		}
	}
}

func (p *pass) isSending() bool {
	return p.toHook.canSend() || p.toHook.isFollowingUp() || p.toDestination.isFollowingUp()
}

// whileGivingWay does work that uses the passes only as a reader of their details.
func (r *run) whileGivingWay(ctx context.Context, passes []*pass, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(r.longestNap()):
			r.giveWay(ctx, passes)
		}
	}
}

// longestNap is how long a run may wait without giving way.
func (r *run) longestNap() time.Duration {
	if r.options.Watch == nil {
		return math.MaxInt64
	}
	return giveWayEvery
}
