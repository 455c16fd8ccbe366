package reconciler

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// detailCallsEach is how many payloads may be fetched, in all passes together, for each pending delivery.
	detailCallsEach = 3
	// mostInThread bounds memory. Deliveries beyond it are sent.
	mostInThread = 50_000
)

// thread is the deliveries of one kind of event from one repository. GitHub's log does not show their subjects,
// so any of them may supersede another until their payloads are known.
type thread struct {
	owed    []owedDelivery    // unsettled, oldest first
	arrived []ledger.Delivery // settled, and able to supersede; oldest first
	// hasNews is set when something has arrived since the thread was last examined.
	hasNews bool
	// payers are the deliveries that may have detail calls left. They pool theirs,
	// since one arrival can settle the question for many, and another may take several calls to find.
	payers []owedDelivery
}

type threadKey struct {
	repositoryID int64
	event        string
}

func threadKeyOf(d ledger.Delivery) threadKey {
	return threadKey{repositoryID: d.RepositoryID, event: d.Event}
}

// owedDelivery is an unsettled delivery. Any push can link others, but only one that may still be sent can be withheld.
type owedDelivery struct {
	ledger.Delivery
	mayBeWithheld bool
	expired       bool
}

// staleFinder finds out which of a hook's pending deliveries are superseded, with as few detail calls as it can.
// A pass that withholds nothing has a nil one, which does nothing.
type staleFinder struct {
	pass *pass
	// edge is the time before which GitHub has dropped the payloads.
	edge ledger.Time

	// judged has the unsettled deliveries by GUID, with what has been found out and spent so far. unsaved has those of them that have changed.
	judged, unsaved map[string]ledger.Delivery
	threads         map[threadKey]*thread
	facts           map[string]subject.Facts // by GUID
	// unfetchable has the GUIDs whose detail call failed in this pass.
	unfetchable map[string]bool
}

// reset forgets the deliveries, and keeps what is known of their payloads.
func (f *staleFinder) reset() {
	if f == nil {
		return
	}
	f.threads = map[threadKey]*thread{}
	f.judged, f.unsaved = map[string]ledger.Delivery{}, map[string]ledger.Delivery{}
}

// consider takes each unsettled delivery, oldest first.
func (f *staleFinder) consider(c Entry, expired bool) {
	if f == nil || !subject.CanBeSuperseded(c.Event, c.Action) {
		return
	}
	c.SupersededBy = c.LaterGUID
	f.judged[c.GUID] = c.Delivery
	key := threadKeyOf(c.Delivery)
	if f.threads[key] == nil {
		f.threads[key] = &thread{hasNews: true}
	}
	t := f.threads[key]
	if len(t.owed) < mostInThread {
		mayBeSent := c.State == ledger.VerdictDue || c.State == ledger.VerdictWaiting || c.State == ledger.VerdictExpired || c.State == ledger.VerdictExhausted
		t.owed = append(t.owed, owedDelivery{Delivery: c.Delivery, mayBeWithheld: mayBeSent || c.LaterGUID != "", expired: expired})
	}
}

// loadArrivals reads what has arrived since the oldest delivery that may be withheld.
func (f *staleFinder) loadArrivals() error {
	if f == nil {
		return nil
	}
	var (
		from   ledger.Time
		events []string
	)
	for key, t := range f.threads {
		i := slices.IndexFunc(t.owed, func(d owedDelivery) bool { return d.mayBeWithheld })
		if i >= 0 {
			from = ledger.Earliest(from, t.owed[i].FirstAt)
			events = append(events, key.event)
		}
	}
	if len(events) == 0 {
		return nil
	}
	slices.Sort(events)
	// A dry run's copy lacks what has settled in earlier passes.
	for _, l := range slices.Compact([]*ledger.Ledger{f.pass.run.origin, f.pass.ledger}) {
		arrived, err := l.ArrivedSince(f.pass.ctx, f.pass.hook.ID, from, slices.Compact(slices.Clone(events)), mostInThread)
		if err != nil {
			return err
		}
		for _, d := range arrived {
			f.noteArrival(d)
		}
	}
	return nil
}

// noteArrival takes a delivery that has settled.
func (f *staleFinder) noteArrival(d ledger.Delivery) {
	if f == nil || f.threads[threadKeyOf(d)] == nil {
		return
	}
	t := f.threads[threadKeyOf(d)]
	byAge := func(owed owedDelivery, d ledger.Delivery) int { return ledger.CompareAge(owed.Delivery, d) }
	if i, wasOwed := slices.BinarySearchFunc(t.owed, d, byAge); wasOwed {
		t.owed = slices.Delete(t.owed, i, i+1)
	}
	isProof := f.pass.receipts.source == nil || d.SettledBy != ledger.ByLog
	isLater := len(t.owed) > 0 && ledger.CompareAge(t.owed[0].Delivery, d) < 0
	i, known := slices.BinarySearchFunc(t.arrived, d, ledger.CompareAge)
	if isProof && isLater && !known && subject.CanSupersede(d.Event, d.Action) {
		t.arrived = slices.Insert(t.arrived, i, d)
		t.hasNews = true
	}
}

// examine returns the deliveries that it has newly found to be superseded. They are on record by then.
func (f *staleFinder) examine(ctx context.Context) (stale []ledger.Delivery, err error) {
	for _, t := range f.threads {
		if !t.hasNews {
			continue
		}
		t.hasNews = false
		inDoubt := f.inDoubt(t)
		if len(inDoubt) == 0 {
			continue
		}
		searchErr := f.search(ctx, t)
		for _, d := range inDoubt {
			if f.isSuperseded(d.GUID) {
				stale = append(stale, d.Delivery)
			}
		}
		if err := errors.Join(searchErr, f.save()); err != nil {
			return stale, err
		}
	}
	return stale, nil
}

// inDoubt returns the deliveries that are not known to be superseded, although something later has arrived.
func (f *staleFinder) inDoubt(t *thread) (doubted []owedDelivery) {
	if len(t.arrived) == 0 {
		return nil
	}
	newest := t.arrived[len(t.arrived)-1]
	for _, d := range t.owed {
		facts, known := f.facts[d.GUID]
		hasNoSubject := known && facts.Subject == ""
		if d.mayBeWithheld && !hasNoSubject && !f.isSuperseded(d.GUID) && ledger.CompareAge(d.Delivery, newest) < 0 {
			doubted = append(doubted, d)
		}
	}
	return doubted
}

// search reads what the ledger knows, and then fetches: first each delivery in doubt, and then,
// in turns, the nearest later arrival of each that is still in doubt.
func (f *staleFinder) search(ctx context.Context, t *thread) error {
	if err := f.loadFacts(t); err != nil {
		return err
	}
	t.payers = slices.DeleteFunc(slices.Clone(t.owed), func(d owedDelivery) bool { return !d.mayBeWithheld })
	for _, d := range f.inDoubt(t) {
		if !d.expired {
			if _, err := f.learn(ctx, d.Delivery, t); err != nil {
				return err
			}
		}
	}
	f.judge(t)
	for fetched := true; fetched; {
		fetched = false
		for _, d := range f.inDoubt(t) {
			later, found := f.nearestUnknownAfter(t, d.Delivery)
			if _, known := f.facts[d.GUID]; !known || !found || f.isSuperseded(d.GUID) {
				continue
			}
			called, err := f.learn(ctx, later, t)
			if !called || err != nil {
				return err
			}
			fetched = true
			f.judge(t)
		}
	}
	return nil
}

func (f *staleFinder) loadFacts(t *thread) error {
	var unknown []ledger.Delivery
	for _, d := range t.owed {
		unknown = append(unknown, d.Delivery)
	}
	unknown = slices.DeleteFunc(append(unknown, t.arrived...), func(d ledger.Delivery) bool {
		_, known := f.facts[d.GUID]
		return known
	})
	indexed, err := f.pass.run.origin.IndexEntries(f.pass.ctx, ledger.GUIDsOf(unknown))
	for guid, entry := range indexed {
		f.facts[guid] = entry.Facts
	}
	return err
}

func (f *staleFinder) isFetchable(d ledger.Delivery) bool {
	_, known := f.facts[d.GUID]
	return !known && !f.unfetchable[d.GUID] && d.LastAt >= f.edge
}

func (f *staleFinder) nearestUnknownAfter(t *thread, d ledger.Delivery) (ledger.Delivery, bool) {
	start, _ := slices.BinarySearchFunc(t.arrived, d, ledger.CompareAge)
	i := slices.IndexFunc(t.arrived[start:], f.isFetchable)
	if i < 0 {
		return ledger.Delivery{}, false
	}
	return t.arrived[start+i], true
}

// learn fetches a delivery's facts if they are unknown and the thread has a call left, and reports whether it made a call.
func (f *staleFinder) learn(ctx context.Context, d ledger.Delivery, t *thread) (called bool, err error) {
	if !f.isFetchable(d) || !f.spendCall(t) {
		return false, nil
	}
	facts, found, err := f.pass.fetchFacts(ctx, d)
	if found {
		f.facts[d.GUID] = facts
	} else {
		f.unfetchable[d.GUID] = true
	}
	return true, err
}

// judge applies the rules to all that is known of a thread.
func (f *staleFinder) judge(t *thread) {
	var events []subject.Event
	unknownReopen := false
	for _, d := range t.arrived {
		facts, known := f.facts[d.GUID]
		events = append(events, subject.Event{Facts: facts, GUID: d.GUID, Arrived: true})
		unknownReopen = unknownReopen || !known && d.Action == "reopened"
	}
	for _, d := range t.owed {
		facts := f.facts[d.GUID]
		events = append(events, subject.Event{Facts: facts, GUID: d.GUID})
		if unknownReopen {
			// It may have reopened this very pull request, so an earlier close proves nothing.
			events = append(events, subject.Event{Facts: subject.Facts{Subject: facts.Subject, Event: facts.Event, Action: "reopened"}, Arrived: true})
		}
	}
	laterOf := subject.Superseded(events)
	for _, d := range t.owed {
		if later := laterOf[d.GUID]; later != "" && d.mayBeWithheld && !f.isSuperseded(d.GUID) {
			stale := f.judged[d.GUID]
			stale.SupersededBy = later
			f.put(stale)
		}
	}
}

// spendCall charges one detail call to a thread, and reports false if it has none left. The oldest pay first,
// since they are sent first and take with them what they have not spent.
func (f *staleFinder) spendCall(t *thread) bool {
	for ; len(t.payers) > 0; t.payers = t.payers[1:] {
		payer := f.judged[t.payers[0].GUID]
		if payer.Saved {
			payer.DetailCalls = max(payer.DetailCalls, 1) // saving its payload took one
		}
		if payer.DetailCalls < detailCallsEach {
			payer.DetailCalls++
			f.put(payer)
			return true
		}
	}
	return false
}

func (f *staleFinder) isSuperseded(guid string) bool { return f.judged[guid].SupersededBy != "" }

func (f *staleFinder) put(d ledger.Delivery) { f.judged[d.GUID], f.unsaved[d.GUID] = d, d }

func (f *staleFinder) save() error {
	defer clear(f.unsaved)
	return f.pass.ledger.SaveSuperseded(f.pass.ctx, slices.Collect(maps.Values(f.unsaved)))
}
