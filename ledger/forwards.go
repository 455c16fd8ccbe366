package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// The inbox drops a redelivery of an event that it holds. If the receiver lacks such an event, only another forward can help.
// This file has the rule for that, which takes the place of the rule for redelivery, and the rows that it rests on.

// ForwardEnding is how a forward ended without a 2xx.
type ForwardEnding string

// The outbox stores the same words for a row that it has withheld, or that got a final answer.
const (
	EndedFiltered   ForwardEnding = "filtered"
	endedSuperseded ForwardEnding = "superseded"
	endedTwin       ForwardEnding = "twin"
	endedFinal      ForwardEnding = "final"
	endedDead       ForwardEnding = "dead"
)

// Forward is what the ledger says of one delivery's way from the inbox to the receiver's destination.
// It is the zero value if the inbox lacks the delivery, or the receiver has no destination.
type Forward struct {
	Event HeldEvent
	Row   ForwardRow // the newest; zero if it never had one, or that was pruned or dropped
	Note  ForwardNote
}

// HeldEvent is a received event, without its body.
type HeldEvent struct {
	ID         int64  `db:"id"`
	GUID       string `db:"guid"`
	ReceivedAt Time   `db:"received_at"`
	Pruned     bool   `db:"pruned"`
}

// ForwardRow is an outbox row.
type ForwardRow struct {
	ID        int64         `db:"id"`
	ReceiptID int64         `db:"receipt_id"`
	State     OutboxState   `db:"state"`
	CreatedAt Time          `db:"created_at"`
	TriedAt   Time          `db:"tried_at"`
	Skip      ForwardEnding `db:"skip_reason"`
}

// Ending is empty while the forward is under way, and after a 2xx.
func (f Forward) Ending() ForwardEnding {
	switch {
	case f.Row.State == Dead:
		return endedDead
	case f.Row.Skip != "":
		return f.Row.Skip
	case f.Row.State == Unsent, f.Row.CreatedAt > f.Note.EndedRow:
		return ""
	case f.Note.Ending == endedDead && f.Row.CreatedAt == f.Note.EndedRow:
		return "" // the dead letter was retried, and taken
	}
	return f.Note.Ending
}

// ForwardNote is how passes have fared with having a delivery forwarded again. It outlives the outbox rows.
type ForwardNote struct {
	GUID        string `db:"guid"`
	Destination string `db:"forward_destination"`
	Repeats     int    `db:"forward_repeats"`
	// OwnRepeats counts the repeats that went while other deliveries were getting through.
	OwnRepeats int           `db:"forward_own_repeats"`
	Ending     ForwardEnding `db:"forward_ending"`
	// EndedRow is when the outbox row that ended so was created. A later row outranks the ending.
	EndedRow Time `db:"forward_ended_row"`
}

// Exists reports whether the inbox holds the delivery for its receiver's destination.
func (f Forward) Exists() bool { return f.Event.ID != 0 }

// EndedWith returns the note that records how a forward ended without a 2xx.
func (f Forward) EndedWith(ending ForwardEnding) ForwardNote {
	note := f.Note
	note.Ending = ending
	note.EndedRow = max(note.EndedRow, f.Row.CreatedAt)
	return note
}

// decideForward is the decision on a wanted delivery that the inbox holds.
func (r Rules) decideForward(e Entry, now Time) Decision {
	f := e.Forward
	decision := Decision{Destination: r.Destination}
	switch ending := f.Ending(); {
	case ending == EndedFiltered:
		decision.State, decision.Reason = VerdictSkipped, "left out by the filters of destination "+r.Destination
	case ending == endedSuperseded:
		decision.State, decision.Reason = VerdictSkipped, "withheld from destination "+r.Destination+", which had taken a later event"
	case ending == endedTwin:
		decision.State, decision.Reason = VerdictSkipped, "withheld from destination "+r.Destination+", since a rebuilt copy of it had arrived first"
	case ending == endedFinal:
		decision.State, decision.Reason = VerdictSkipped, "destination "+r.Destination+" gave an answer that its final-status names"
	case f.Row.State == Unsent:
		decision.State, decision.Reason = VerdictWaiting, "the outbox has yet to get it to destination "+r.Destination
	case f.Row.State == Dead:
		decision.State, decision.Reason = VerdictWaiting, fmt.Sprintf("it is dead letter %d of destination %s, which outbox retry sends again", f.Row.ID, r.Destination)
	case !r.ForwardIsLost(e, now):
		decision.State, decision.Reason = VerdictUnjudged, "the inbox has it for destination "+r.Destination+"; its receipt has not been seen yet"
	case f.Event.Pruned:
		return Decision{State: VerdictExpired, Reason: "the inbox has pruned its body, and would drop a redelivery as a repeat; " + WhyOwed(e.Delivery)}
	case r.goneAt > 0:
		return Decision{State: VerdictExpired, Reason: "its hook is gone, so no pass forwards it again; " + WhyOwed(e.Delivery)}
	default:
		decision.State, decision.Reason, decision.NotBefore = r.stateOfLostForward(e, now)
	}
	return decision
}

// ForwardIsLost reports whether the outbox has finished with an event for which the receiver should by now have a receipt, and has none.
func (r Rules) ForwardIsLost(e Entry, now Time) bool {
	return e.Missing && !r.ReceiptsLost && e.Forward.Row.State != Unsent && now.Sub(e.lastForwardAt()) > r.Grace
}

// IsWithheld reports whether the destination was not sent the event because it had taken a later one.
func (f Forward) IsWithheld() bool { return f.Ending() == endedSuperseded }

// stateOfLostForward is for an event that the outbox has finished with, and that left no receipt.
// Once another delivery has got through, the repeats that went while nothing did no longer count against it.
func (r Rules) stateOfLostForward(e Entry, now Time) (state Verdict, reason string, notBefore Time) {
	note := e.Forward.Note
	counted := note.Repeats
	if r.OthersGotThrough(e) {
		counted = note.OwnRepeats
	}
	missing := "missing: the receiver has no receipt, and the inbox holds it"
	backoffEnds := e.lastForwardAt().Add(NthBackoff(r.Backoff, counted))
	switch {
	case r.RetryNow:
	case e.Forward.Ending() == endedDead:
		return VerdictExhausted, "its dead letter at destination " + r.Destination + " was dropped; " + missing, 0
	case counted >= r.MaxRedeliveries:
		return VerdictExhausted, fmt.Sprintf("forwarded to destination %s again %s; %s", r.Destination, text.Count(note.Repeats, "time"), missing), 0
	case counted > 0 && now < backoffEnds:
		return VerdictWaiting, "backing off after a forward to destination " + r.Destination + " that left no receipt; " + missing, backoffEnds
	}
	return VerdictDue, missing + ", so it is forwarded to destination " + r.Destination + " again", 0
}

// lastForwardAt is when the outbox last sent the event, or as near to that as the ledger still shows.
func (e Entry) lastForwardAt() Time {
	return max(e.Forward.Row.TriedAt, e.lastQueuedAt())
}

// lastQueuedAt is when the event was received, or when a pass last had it forwarded again.
func (e Entry) lastQueuedAt() Time {
	if e.Forward.Note.Repeats > 0 {
		return e.RequestedAt
	}
	return e.Forward.Event.ReceivedAt
}

// OthersGotThrough reports whether a delivery that was sent no earlier than this one has left a receipt.
func (r Rules) OthersGotThrough(e Entry) bool { return r.progress.LastSettled >= e.lastQueuedAt() }

// HeldEvents returns those of a batch of a hook's deliveries that the inbox holds, by GUID.
func (l *Ledger) HeldEvents(ctx context.Context, hook Hook, guids []string) (map[string]HeldEvent, error) {
	return heldEvents(l.db.Read(ctx), hook, guids)
}

func heldEvents(q sqldb.Querier, hook Hook, guids []string) (map[string]HeldEvent, error) {
	if len(guids) == 0 {
		return nil, nil
	}
	// The || '' keeps both planners on the index of GUIDs.
	events, err := sqldb.All[HeldEvent](q, `SELECT id, guid, received_at, pruned FROM hookmend_events WHERE guid IN (?) AND source || '' = ?`,
		guids, SourceOf(hook.Kind, hook.GitHubID))
	byGUID := make(map[string]HeldEvent, len(events))
	for _, event := range events {
		byGUID[event.GUID] = event
	}
	return byGUID, err
}

// loadForwards returns, by GUID, the forwards of those of a batch of deliveries that the inbox holds.
func (r Rules) loadForwards(from sources, batch []Delivery) (map[string]Forward, error) {
	if r.Destination == "" {
		return nil, nil
	}
	events, err := heldEvents(from.origin, r.hook, GUIDsOf(batch))
	if err != nil || len(events) == 0 {
		return nil, err
	}
	rows, err := newestForwardRows(from.origin, r.Destination, events)
	if err != nil {
		return nil, err
	}
	notes := map[string]ForwardNote{}
	for _, q := range from.oldestFirst() {
		stored, err := sqldb.All[ForwardNote](q, `
			SELECT guid, forward_repeats, forward_own_repeats, forward_ending, forward_ended_row FROM hookmend_deliveries
			WHERE `+namedInHook+` AND forward_destination = ?`, GUIDsOf(batch), r.hook.ID, r.Destination)
		if err != nil {
			return nil, err
		}
		for _, note := range stored {
			notes[note.GUID] = note
		}
	}
	forwards := make(map[string]Forward, len(events))
	for _, d := range batch {
		note := notes[d.GUID]
		note.GUID, note.Destination = d.GUID, r.Destination
		if d.Requests == 0 {
			note.Repeats, note.OwnRepeats = 0, 0 // a delivery that is reopened starts afresh
		}
		if event, held := events[d.GUID]; held {
			forwards[d.GUID] = Forward{Event: event, Row: rows[event.ID], Note: note}
		}
	}
	return forwards, nil
}

// newestForwardRows returns each event's newest outbox row for a destination, by the event's id.
func newestForwardRows(q sqldb.Querier, destination string, events map[string]HeldEvent) (map[int64]ForwardRow, error) {
	var ids []int64
	for _, event := range events {
		ids = append(ids, event.ID)
	}
	// The || '' keeps both planners off the indexes of a destination's whole backlog.
	rows, err := sqldb.All[ForwardRow](q, `
		SELECT id, receipt_id, state, created_at, tried_at, skip_reason FROM hookmend_outbox
		WHERE receipt_id > 0 AND receipt_id IN (?) AND destination || '' = ? AND event_id NOT LIKE '`+catchUpPrefix+`%'`, ids, destination)
	newest := make(map[int64]ForwardRow, len(rows))
	for _, row := range rows {
		if row.ID > newest[row.ReceiptID].ID {
			newest[row.ReceiptID] = row
		}
	}
	return newest, err
}

// SaveForwardNotes stores notes on a hook's deliveries.
func (l *Ledger) SaveForwardNotes(ctx context.Context, hookID int64, notes ...ForwardNote) error {
	for batch := range slices.Chunk(notes, sqldb.BatchSize) {
		if err := l.db.Write(ctx, func(q sqldb.Querier) error { return saveForwardNotes(q, hookID, batch...) }); err != nil {
			return err
		}
	}
	return nil
}

func saveForwardNotes(q sqldb.Querier, hookID int64, notes ...ForwardNote) error {
	var guids []string
	for _, note := range notes {
		guids = append(guids, note.GUID)
	}
	if err := lockDeliveries(q, namedInHook, guids, hookID); err != nil {
		return err
	}
	for _, note := range notes {
		err := q.Exec(`
			UPDATE hookmend_deliveries
			SET forward_destination = ?, forward_repeats = ?, forward_own_repeats = ?, forward_ending = ?, forward_ended_row = ?
			WHERE guid = ? AND hook_id = ?`, note.Destination, note.Repeats, note.OwnRepeats, note.Ending, note.EndedRow, note.GUID, hookID)
		if err != nil {
			return err
		}
	}
	return rejudge(q, namedInHook, guids, hookID)
}

// ForwardAgain adds an outbox row for a delivery, counts that as a request, and stores f.Note, in one transaction.
// It does nothing if the delivery has settled or been dismissed, or its event has been pruned or queued, since f was read.
func (l *Ledger) ForwardAgain(ctx context.Context, d Delivery, f Forward, now Time) (queued bool, err error) {
	err = l.db.Write(ctx, func(q sqldb.Querier) error {
		// The lock makes this take turns with outbox resend.
		row, err := sqldb.First[OutboxRow](q, `
			SELECT event, id AS receipt_id, `+seriesOfEvent(`e.id`)+` AS series FROM hookmend_events e WHERE id = ? AND NOT pruned`+q.OnPostgres(` FOR UPDATE`), f.Event.ID)
		if err != nil || row.ReceiptID == 0 {
			return err
		}
		row.Destination, row.CreatedAt = f.Note.Destination, now
		newest, err := newestForwardRows(q, f.Note.Destination, map[string]HeldEvent{d.GUID: f.Event})
		if err != nil || newest[f.Event.ID].ID > f.Row.ID {
			return err
		}
		if queued, err = countRequest(q, d, now); !queued {
			return err
		}
		if err := enqueue(q, []OutboxRow{row}); err != nil {
			return err
		}
		return saveForwardNotes(q, d.HookID, f.Note)
	})
	return queued && err == nil, err
}
