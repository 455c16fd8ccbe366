package reconciler

import (
	"context"
	"errors"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// forwardEnding is how a forward ended without a 2xx.
type forwardEnding string

// The outbox stores the same words for a row that it has withheld, or that got a final answer.
const (
	endedFiltered   forwardEnding = "filtered"
	endedSuperseded forwardEnding = "superseded"
	endedTwin       forwardEnding = "twin"
	endedFinal      forwardEnding = "final"
	endedDead       forwardEnding = "dead"
)

// forward is what the ledger says of one delivery's way from the inbox to the receiver's destination.
// It is the zero value if the inbox lacks the delivery, or the receiver has no destination.
type forward struct {
	event inboxEvent
	row   forwardRow // the newest; zero if it never had one, or that was pruned or dropped
	note  forwardNote
}

// inboxEvent is a received event, without its body.
type inboxEvent struct {
	ID         int64       `db:"id"`
	GUID       string      `db:"guid"`
	ReceivedAt ledger.Time `db:"received_at"`
	Pruned     bool        `db:"pruned"`
}

// forwardRow is an outbox row.
type forwardRow struct {
	ID        int64              `db:"id"`
	ReceiptID int64              `db:"receipt_id"`
	State     ledger.OutboxState `db:"state"`
	CreatedAt ledger.Time        `db:"created_at"`
	TriedAt   ledger.Time        `db:"tried_at"`
	Skip      forwardEnding      `db:"skip"`
}

// forwardNote is a row of hookmend_forward_notes.
type forwardNote struct {
	HookID      int64         `db:"hook_id"`
	GUID        string        `db:"guid"`
	Destination string        `db:"destination"`
	Repeats     int           `db:"repeats"`
	OwnRepeats  int           `db:"own_repeats"`
	Ending      forwardEnding `db:"ending"`
	EndedRow    ledger.Time   `db:"ended_row"`
}

func (f forward) inInbox() bool { return f.event.ID != 0 }

// ending is empty while the forward is under way, and after a 2xx.
func (f forward) ending() forwardEnding {
	switch {
	case f.row.State == ledger.Dead:
		return endedDead
	case f.row.Skip != "":
		return f.row.Skip
	case f.row.State == ledger.Unsent, f.row.CreatedAt > f.note.EndedRow:
		return ""
	case f.note.Ending == endedDead && f.row.CreatedAt == f.note.EndedRow:
		return "" // the dead letter was retried, and taken
	}
	return f.note.Ending
}

// inboxEventsOf returns those of a batch of a hook's deliveries that the inbox holds, by GUID.
func inboxEventsOf(ctx context.Context, inbox *ledger.Ledger, hook ledger.Hook, guids []string) (map[string]inboxEvent, error) {
	if len(guids) == 0 {
		return nil, nil
	}
	// The || '' keeps both planners on the index of GUIDs.
	events, err := sqldb.All[inboxEvent](sqldb.Of(inbox).Read(ctx), `
		SELECT id, guid, received_at, pruned FROM hookmend_events WHERE guid IN (?) AND source || '' = ?`,
		guids, ledger.SourceOf(hook.Kind, hook.GitHubID))
	byGUID := make(map[string]inboxEvent, len(events))
	for _, event := range events {
		byGUID[event.GUID] = event
	}
	return byGUID, err
}

// heldByInbox is inboxEventsOf for a receiver that has a destination. For any other it returns nothing.
func (r rules) heldByInbox(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, guids []string) (map[string]inboxEvent, error) {
	if r.Destination == "" {
		return nil, nil
	}
	return inboxEventsOf(ctx, r.inboxLedger(l), hook, guids)
}

// inboxLedger is l, unless that is a dry run's copy, which has no events and no outbox.
func (r rules) inboxLedger(l *ledger.Ledger) *ledger.Ledger {
	if r.origin != nil {
		return r.origin
	}
	return l
}

// loadForwards gives the rules what they need to decide on a batch of a hook's deliveries.
func (r *rules) loadForwards(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, batch []ledger.Delivery) error {
	r.forwards = nil
	events, err := r.heldByInbox(ctx, l, hook, guidsOf(batch))
	if err != nil || len(events) == 0 {
		return err
	}
	inbox := r.inboxLedger(l)
	rows, err := newestForwardRows(ctx, inbox, r.Destination, events)
	if err != nil {
		return err
	}
	notes := map[string]forwardNote{}
	for _, source := range slices.Compact([]*ledger.Ledger{inbox, l}) {
		stored, err := sqldb.All[forwardNote](sqldb.Of(source).Read(ctx), `
			SELECT guid, forward_repeats AS repeats, forward_own_repeats AS own_repeats, forward_ending AS ending, forward_ended_row AS ended_row FROM hookmend_deliveries WHERE hook_id + 0 = ? AND guid IN (?) AND forward_destination = ?`, hook.ID, guidsOf(batch), r.Destination)
		if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
			return err
		}
		for _, note := range stored {
			notes[note.GUID] = note
		}
	}
	r.forwards = make(map[string]forward, len(events))
	for _, d := range batch {
		note := notes[d.GUID]
		note.HookID, note.GUID, note.Destination = hook.ID, d.GUID, r.Destination
		if d.Requests == 0 {
			note.Repeats, note.OwnRepeats = 0, 0 // a delivery that is reopened starts afresh
		}
		if event, held := events[d.GUID]; held {
			r.forwards[d.GUID] = forward{event: event, row: rows[event.ID], note: note}
		}
	}
	return nil
}

// newestForwardRows returns each event's newest outbox row for a destination, by the event's id.
func newestForwardRows(ctx context.Context, l *ledger.Ledger, destination string, events map[string]inboxEvent) (map[int64]forwardRow, error) {
	var ids []int64
	for _, event := range events {
		ids = append(ids, event.ID)
	}
	rows, err := sqldb.All[forwardRow](sqldb.Of(l).Read(ctx), `
		SELECT id, receipt_id, state, created_at, tried_at,
			skip_reason AS skip
		FROM hookmend_outbox o WHERE receipt_id > 0 AND receipt_id IN (?) AND destination || '' = ?`, ids, destination)
	newest := make(map[int64]forwardRow, len(rows))
	for _, row := range rows {
		if row.ID > newest[row.ReceiptID].ID {
			newest[row.ReceiptID] = row
		}
	}
	return newest, err
}

func saveForwardNote(q sqldb.Querier, note forwardNote) error {
	return q.Exec(`UPDATE hookmend_deliveries SET forward_destination = ?, forward_repeats = ?, forward_own_repeats = ?, forward_ending = ?, forward_ended_row = ? WHERE guid = ? AND hook_id + 0 = ?`, note.Destination, note.Repeats, note.OwnRepeats, note.Ending, note.EndedRow, note.GUID, note.HookID)
}

func saveForwardNotes(record *hookRecord, notes []forwardNote) error {
	for batch := range slices.Chunk(notes, sqldb.BatchSize) {
		err := sqldb.Of(record.ledger).Write(record.ctx, func(q sqldb.Querier) error {
			for _, note := range batch {
				if err := saveForwardNote(q, note); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// queueForward adds an outbox row and counts it as a request, in one transaction.
// It adds nothing if the delivery has settled or been dismissed, or its event has been pruned or queued, since the plan was made.
func queueForward(record *hookRecord, d ledger.Delivery, f forward) (queued bool, err error) {
	db := sqldb.Of(record.ledger)
	now := record.clock.now()
	err = db.Write(record.ctx, func(q sqldb.Querier) error {
		// The lock makes this take turns with outbox resend.
		event, err := sqldb.First[string](q, `SELECT event FROM hookmend_events WHERE id = ? AND NOT pruned`+db.OnPostgres(` FOR UPDATE`), f.event.ID)
		if err != nil || event == "" {
			return err
		}
		counted, err := q.Count(`
			UPDATE hookmend_deliveries SET requests = requests + 1, requested_at = ?
			WHERE id = ? AND settled_at + 0 = 0 AND dismissed_at = 0
				AND NOT EXISTS (SELECT 1 FROM hookmend_dismissals WHERE before_at > first_at)
				AND NOT EXISTS (SELECT 1 FROM hookmend_outbox WHERE receipt_id > 0 AND receipt_id = ? AND destination || '' = ? AND id + 0 > ?)`,
			now, d.ID, f.event.ID, f.note.Destination, f.row.ID)
		if err != nil || counted == 0 {
			return err
		}
		queued = true
		err = q.Exec(`INSERT INTO hookmend_outbox (destination, event, receipt_id, created_at) VALUES (?, ?, ?, ?)`,
			f.note.Destination, event, f.event.ID, now)
		if err != nil {
			return err
		}
		return saveForwardNote(q, f.note)
	})
	return queued && err == nil, err
}
