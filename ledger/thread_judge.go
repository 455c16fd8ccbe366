package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// This file reads a thread's later arrivals, as far as an Inquiry needs them, and compares its events with their marks.

// mayPrecede is the earliest time in the log of an event that may be later than one at this time. GitHub keeps no order within a second.
func mayPrecede(at Time) Time { return at.Add(-time.Second) + 1 }

const (
	// usualDisorder is how long after a later event GitHub may first try one whose payload has no time, such as a run's.
	usualDisorder = 5 * time.Second
	// longDisorder is the same for an event whose payload is not yet known, and so is read.
	longDisorder = 10 * time.Minute
)

// laterFrom is the earliest time in the log of an event that may be later than this one. GitHub may have been slow to send this one.
func (e Mark) laterFrom() Time {
	if e.ChangedAt == 0 {
		return e.At.Add(-usualDisorder)
	}
	return mayPrecede(min(e.At, At(time.Unix(e.ChangedAt, 0))))
}

// threadJudge judges the events of one thread.
type threadJudge struct {
	Inquiry
	ledger  *Ledger
	ctx     context.Context
	q       sqldb.Querier
	thread  Thread
	answers map[string]Staleness

	events []Mark // those that have a subject
	marks  *markSet
}

func (j *threadJudge) judge(batch []Delivery) (err error) {
	if err := j.learnOwnFacts(batch); err != nil || len(j.events) == 0 {
		return err
	}
	recipients := make([]Recipient, len(j.Logs))
	for i, log := range j.Logs {
		recipients[i] = HookRecipient(log.HookID)
	}
	if j.marks, err = marksJudging(j.q, j.events, recipients...); err != nil {
		return err
	}
	for _, arrival := range j.Arrived {
		j.marks.move(arrival)
	}
	j.compare()
	for _, log := range j.Logs {
		if err := j.takeLaterArrivals(log); err != nil {
			return err
		}
	}
	if err := j.learnLinks(); err != nil {
		return err
	}
	if err := j.spareTheReopened(); err != nil {
		return err
	}
	j.doubtForBlindGaps()
	return cmp.Or(j.doubtForPossible(j.UnderWay, DoubtUnderWay), j.doubtForPossible(j.TimedOut, DoubtTimedOut), j.marks.err)
}

// compare asks the marks about each event.
func (j *threadJudge) compare() {
	for _, e := range j.events {
		answer := j.answers[e.GUID]
		answer.Facts = e.Facts
		answer.Later, _ = j.marks.superseding(e)
		if isFinal(answer.Later) {
			answer.Doubt = ""
		}
		answer.Rival = Mark{}
		if name, _ := e.MovesMark(); e.Event == "push" && answer.Later.GUID == "" && e.ChangedAt > 0 && j.marks.byName[name].ChangedAt >= e.ChangedAt {
			answer.Rival = j.marks.byName[name]
		}
		j.answers[e.GUID] = answer
	}
}

// isFinal reports whether a mark has made an event stale, and no other arrival could change that.
func isFinal(later Mark) bool { return later.GUID != "" && !later.MayBeReopened() }

// doubt holds back an event that can undo work. Any other goes in doubt.
func (j *threadJudge) doubt(guid string, why Doubt) {
	if answer := j.answers[guid]; subject.CanUndoWork(j.thread.Event) && !isFinal(answer.Later) {
		answer.Doubt = cmp.Or(answer.Doubt, why)
		j.answers[guid] = answer
	}
}

func (j *threadJudge) learnOwnFacts(batch []Delivery) error {
	var logged []Delivery
	for _, d := range batch {
		if facts, isUnlogged := j.Unlogged[d.GUID]; isUnlogged {
			e := d.asMark()
			e.Facts = facts
			j.events = append(j.events, e)
		} else {
			logged = append(logged, d)
		}
	}
	known, err := deliveriesWithFacts(j.q, logged)
	if err != nil {
		return err
	}
	if unknown := without(logged, known); len(unknown) > 0 {
		learnt, err := j.readOwn(unknown)
		if err != nil {
			return err
		}
		known = append(known, learnt...)
	}
	for _, e := range known {
		j.answers[e.GUID] = Staleness{Facts: e.Facts}
	}
	j.events = append(j.events, slices.DeleteFunc(known, func(e Mark) bool { return e.Subject == "" })...)
	return nil
}

// readOwn needs an event's own detail only if something has arrived since.
func (j *threadJudge) readOwn(unknown []Delivery) ([]Mark, error) {
	newest, err := j.newestArrival()
	if err != nil {
		return nil, err
	}
	var needed, unneeded []Delivery
	for _, d := range unknown {
		if newest >= d.FirstAt.Add(-longDisorder) {
			needed = append(needed, d)
		} else if j.AlwaysReadsPushes && d.Event == "push" {
			unneeded = append(unneeded, d)
		}
	}
	learnt, unread, err := j.read(j.Read, j.Logs[0], needed)
	for _, d := range unread {
		j.doubt(d.GUID, d.Doubt)
	}
	if err != nil || len(unneeded) == 0 {
		return learnt, err
	}
	if _, err := j.Read(unneeded); err != nil {
		return nil, err
	}
	others, err := deliveriesWithFacts(j.q, unneeded)
	return append(learnt, others...), err
}

func without(deliveries []Delivery, events []Mark) []Delivery {
	has := make(map[string]bool, len(events))
	for _, e := range events {
		has[e.GUID] = true
	}
	return slices.DeleteFunc(slices.Clone(deliveries), func(d Delivery) bool { return has[d.GUID] })
}

// arrivedInThread takes a hook's id, a Thread, and whether they have been compared with their marks.
const arrivedInThread = ` FROM hookmend_deliveries WHERE proof <> '' AND hook_id = ? AND repository_id = ? AND event = ? AND marked = ?`

// newestArrival is the time of the thread's newest delivery that has arrived, or may be arriving.
func (j *threadJudge) newestArrival() (newest Time, err error) {
	for _, log := range j.Logs {
		for _, marked := range []bool{false, true} {
			at, err := sqldb.First[Time](j.q, `SELECT first_at`+arrivedInThread+` ORDER BY first_at DESC LIMIT 1`,
				log.HookID, j.thread.RepositoryID, j.thread.Event, marked)
			if err != nil {
				return 0, err
			}
			newest = max(newest, at, log.BlindUntil)
		}
	}
	for _, d := range slices.Concat(j.UnderWay, j.TimedOut) {
		if d.Thread() == j.thread {
			newest = max(newest, d.FirstAt)
		}
	}
	return newest, nil
}

// read learns what some deliveries are about. It returns those that are still worth waiting for as unread, each with the Doubt that it causes.
func (j *threadJudge) read(reader DetailReader, log HookLog, deliveries []Delivery) (learnt []Mark, unread []Delivery, err error) {
	var failed []Delivery
	readable := slices.DeleteFunc(slices.Clone(deliveries), func(d Delivery) bool { return d.LastAt < log.ReadableFrom })
	if reader != nil && len(readable) > 0 {
		if failed, err = reader(readable); err != nil {
			return nil, nil, err
		}
		if learnt, err = deliveriesWithFacts(j.q, readable); err != nil {
			return nil, nil, err
		}
	}
	for _, d := range without(deliveries, learnt) {
		d.Doubt = DoubtUnread
		hasFailed := slices.ContainsFunc(failed, func(other Delivery) bool { return other.GUID == d.GUID })
		if hasFailed {
			d.Doubt = DoubtUnreadable
			if err := j.ledger.NoteUnreadable(j.ctx, d, j.Now); err != nil {
				return nil, nil, err
			}
		}
		// After a break in the passes it gets one more try, since its last failure may be long ago.
		isGivenUp := d.HasBeenUnreadableTooLong(j.Now) && (hasFailed || reader == nil)
		if d.LastAt >= log.ReadableFrom && !isGivenUp {
			unread = append(unread, d)
		} else if j.PassedOver != nil {
			j.PassedOver(d)
		}
	}
	return learnt, unread, nil
}

// HasBeenUnreadableTooLong reports whether what waits for GitHub's word on this delivery should go without it.
func (d Delivery) HasBeenUnreadableTooLong(now Time) bool {
	return d.UnreadableSince > 0 && now.Sub(d.UnreadableSince) >= PassOverAfter
}

// NoteUnreadable records when GitHub first failed to say something that a judgement needed about a delivery.
func (l *Ledger) NoteUnreadable(ctx context.Context, d Delivery, now Time) error {
	if d.UnreadableSince > 0 {
		return nil
	}
	return l.db.Exec(ctx, `UPDATE hookmend_deliveries SET unreadable_since = ? WHERE id = ? AND unreadable_since = 0`, now, d.ID)
}

// bearsOn reports whether a delivery, whose payload is unknown, could change the answer about an event.
func (j *threadJudge) bearsOn(d Delivery, e Mark) bool {
	later := j.answers[e.GUID].Later
	if d.GUID == e.GUID || d.FirstAt < e.laterFrom() || isFinal(later) {
		return false
	}
	return slices.Contains(subject.SupersedingActions(e.Event, e.Action), d.Action) && (later.GUID == "" || d.Action == "reopened")
}

func (j *threadJudge) isNeeded(d Delivery) bool {
	return slices.ContainsFunc(j.events, func(e Mark) bool { return j.bearsOn(d, e) })
}

func (j *threadJudge) doubtFor(unread []Delivery) {
	for _, d := range unread {
		for _, e := range j.events {
			if j.bearsOn(d, e) {
				j.doubt(e.GUID, d.Doubt)
			}
		}
	}
}

const (
	arrivalsPerPage = 100
	// mostDetailsAtOnce is reached only in a long search, so a short one reads no row that it does not need.
	mostDetailsAtOnce = 4
	// readsPerSpeedUp is how many rows a search reads before it asks for one more at once.
	readsPerSpeedUp = 20
)

// takeLaterArrivals compares a log's later arrivals with their marks, nearest in time first, until every answer is known.
func (j *threadJudge) takeLaterArrivals(log HookLog) error {
	var (
		last  Delivery
		reads int
	)
	for {
		page, err := j.nextArrivals(log, last)
		if err != nil || len(page) == 0 {
			return err
		}
		last = page[len(page)-1]
		known, err := deliveriesWithFacts(j.q, page)
		if err != nil {
			return err
		}
		if err := j.take(log, known, nil); err != nil {
			return err
		}
		hasStopped, err := j.readWhileNeeded(log, without(page, known), &reads)
		if err != nil || len(page) < arrivalsPerPage {
			return err
		}
		if hasStopped {
			for _, e := range j.events { // what lies beyond this page is unread too
				j.doubt(e.GUID, DoubtUnread)
			}
			return nil
		}
	}
}

// nextArrivals returns a page of the arrivals that have not been compared with their marks, and that could change an answer.
func (j *threadJudge) nextArrivals(log HookLog, last Delivery) ([]Delivery, error) {
	var (
		from    Time
		actions []string
	)
	for _, e := range j.events {
		if !isFinal(j.answers[e.GUID].Later) {
			from = Earliest(from, e.laterFrom())
			actions = append(actions, subject.SupersedingActions(e.Event, e.Action)...)
		}
	}
	if len(actions) == 0 {
		return nil, nil
	}
	if from > last.FirstAt {
		last = Delivery{FirstAt: from}
	}
	slices.Sort(actions)
	return sqldb.All[Delivery](j.q, `
		SELECT `+deliveryColumns+arrivedInThread+` AND (first_at, first_id) > (?, ?) AND action IN (?) AND proof <> ?
		ORDER BY first_at, first_id LIMIT ?`,
		log.HookID, j.thread.RepositoryID, j.thread.Event, false, last.FirstAt, last.FirstID, slices.Compact(actions), log.tooWeak(), arrivalsPerPage)
}

// readWhileNeeded reports whether the reader has run out of its allowance. reads counts the search's rows.
func (j *threadJudge) readWhileNeeded(log HookLog, unknown []Delivery, reads *int) (hasStopped bool, err error) {
	reader := j.ReadLater
	for {
		unknown = slices.DeleteFunc(unknown, func(d Delivery) bool { return !j.isNeeded(d) })
		if len(unknown) == 0 {
			return hasStopped, nil
		}
		size := min(len(unknown), 1+*reads/readsPerSpeedUp, mostDetailsAtOnce)
		if reader == nil {
			size = len(unknown)
		}
		next := unknown[:size]
		unknown = unknown[size:]
		*reads += size
		learnt, unread, err := j.read(reader, log, next)
		if err != nil {
			return false, err
		}
		isUnread := func(d Delivery) bool {
			return slices.ContainsFunc(unread, func(other Delivery) bool { return other.ID == d.ID })
		}
		if err := j.take(log, learnt, slices.DeleteFunc(without(next, learnt), isUnread)); err != nil {
			return false, err
		}
		j.doubtFor(unread)
		if slices.ContainsFunc(unread, func(d Delivery) bool { return d.Doubt == DoubtUnread }) {
			hasStopped, reader = true, nil
		}
	}
}

// take moves the marks by some arrivals, and asks them again. No later inquiry looks at those, or at the ones that were passed over.
func (j *threadJudge) take(log HookLog, arrivals []Mark, passedOver []Delivery) error {
	if len(arrivals)+len(passedOver) == 0 {
		return nil
	}
	clear(j.marks.links) // more are known now
	for _, arrival := range arrivals {
		j.marks.move(arrival)
	}
	j.compare()
	if j.ChangesNothing {
		return nil
	}
	return j.ledger.db.Write(j.ctx, func(q sqldb.Querier) error { return markArrivals(q, log.HookID, arrivals, GUIDsOf(passedOver)...) })
}

// learnLinks is for a push that its mark lets pass, although the log has the mark after it. The links between the two decide that,
// and the pushes that have them may not have arrived.
func (j *threadJudge) learnLinks() error {
	if j.thread.Event != "push" || j.Read == nil {
		return nil
	}
	for _, e := range j.events {
		name, _ := e.MovesMark()
		mark := j.marks.byName[name]
		followsItsMark := mark.ChangedAt < e.ChangedAt || mark.ChangedAt == e.ChangedAt && mark.After == e.Before
		if j.answers[e.GUID].Later.GUID != "" || mark.At < e.laterFrom() || followsItsMark {
			continue
		}
		between, err := sqldb.All[Delivery](j.q, `
			SELECT `+deliveryColumns+` FROM hookmend_deliveries d WHERE hook_id = ? AND settled_at = 0 AND first_at BETWEEN ? AND ?
				AND repository_id + 0 = ? AND event = 'push' AND (SELECT 1 FROM hookmend_subjects s WHERE s.guid = d.guid) IS NULL
			ORDER BY first_at LIMIT ?`, j.Logs[0].HookID, e.laterFrom(), mark.At.Add(time.Second), j.thread.RepositoryID, subject.MostLinks)
		if err != nil {
			return err
		}
		_, unread, err := j.read(j.Read, j.Logs[0], between)
		if err != nil {
			return err
		}
		clear(j.marks.links)
		j.compare()
		j.doubtFor(unread)
	}
	return nil
}
