package act

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/inbox/twins"
	"github.com/hookmend/hookmend/ledger"
)

// A step of a resend reads at most so many events, or about so many bytes of bodies, and queues them in one transaction.
const (
	resendStepEvents = 100
	resendStepBytes  = 4 << 20
)

// ResendRequest says which received events a destination is to be sent again.
type ResendRequest struct {
	Destination string
	// Wants is the destination's own filter. Nothing that it refuses is queued, even if it is named.
	Wants  func(ledger.Event) bool
	GUIDs  []string // lower case; none for every event that the filter matches
	Filter events.Filter
	Until  ledger.Time // zero for now
	DryRun bool
	// WouldQueue, if set, is told of each event that a dry run counts as queued.
	WouldQueue func(guid string)
}

// Resent is the result of Resend. Each event that was asked for is in one of its counts.
type Resent struct {
	Destination string `json:"destination"`
	DryRun      bool   `json:"dry_run"`
	Queued      int    `json:"queued"`
	// AlreadyQueued have an unsent row for the destination, or are the twins of events that this resend has chosen.
	AlreadyQueued int `json:"already_queued"`
	Filtered      int `json:"filtered"` // by the destination's own filters
	Pruned        int `json:"pruned"`
	// Oldest and Newest are when the queued events were received.
	Oldest ledger.Time `json:"oldest"`
	Newest ledger.Time `json:"newest"`
}

// storedEvent is a received event without its headers and body.
type storedEvent struct {
	ledger.Event
	Pruned bool `db:"pruned"`
}

const selectStoredEvents = `
	SELECT id, guid, event, action, repository, sender, on_pull_request, size, received_at, pruned FROM hookmend_events`

// Resend gives received events a new outbox row each, oldest first. After an error, the result says how far it came.
func Resend(ctx context.Context, l *ledger.Ledger, request ResendRequest) (Resent, error) {
	r := &resending{
		ResendRequest: request,
		ledger:        l,
		result:        Resent{Destination: request.Destination, DryRun: request.DryRun},
	}
	resend := r.resendMatching
	if len(request.GUIDs) > 0 {
		resend = r.resendNamed
	}
	err := resend(ctx)
	return r.result, err
}

type resending struct {
	ResendRequest
	ledger *ledger.Ledger
	result Resent
	// chosenIDs has the events that have passed the filters, in ascending order.
	chosenIDs []int64
}

// resendNamed checks every GUID first, so that one mistake queues nothing.
func (r *resending) resendNamed(ctx context.Context) error {
	var named []storedEvent
	guids := slices.Compact(slices.Sorted(slices.Values(r.GUIDs)))
	for batch := range slices.Chunk(guids, sqldb.BatchSize) {
		found, err := sqldb.All[storedEvent](sqldb.Of(r.ledger).Read(ctx), selectStoredEvents+` WHERE guid IN (?)`, batch)
		if err != nil {
			return err
		}
		for _, guid := range batch {
			if !slices.ContainsFunc(found, func(e storedEvent) bool { return e.GUID == guid }) {
				return fmt.Errorf("the inbox has no event %.63q, so nothing was queued: hookmend events lists what it has", guid)
			}
		}
		named = append(named, found...)
	}
	slices.SortFunc(named, func(a, b storedEvent) int { return cmp.Compare(a.ID, b.ID) })
	return r.resendAmong(ctx, named)
}

// resendMatching leaves out what arrives while it runs, which the inbox forwards itself.
func (r *resending) resendMatching(ctx context.Context) error {
	newest, err := r.ledger.LastEventID(ctx)
	if err != nil {
		return err
	}
	read := sqldb.Of(r.ledger).Read(ctx)
	// The list of both values, and the + 0, keep the planners on the index of ages.
	after, err := sqldb.First[int64](read, `
		SELECT COALESCE(min(id + 0) - 1, ?) FROM hookmend_events WHERE pruned IN (FALSE, TRUE) AND received_at >= ?`, newest, r.Filter.Since)
	if err != nil {
		return err
	}
	for {
		batch, err := sqldb.All[storedEvent](read, selectStoredEvents+` WHERE id > ? AND id <= ? ORDER BY id LIMIT ?`, after, newest, sqldb.BatchSize)
		if err != nil || len(batch) == 0 {
			return err
		}
		if err := r.resendAmong(ctx, batch); err != nil {
			return err
		}
		after = batch[len(batch)-1].ID
	}
}

func (r *resending) resendAmong(ctx context.Context, stored []storedEvent) error {
	var (
		ids  []int64
		size int64
	)
	for _, e := range stored {
		switch {
		case !r.Filter.MayMatch(e.Event), r.Until > 0 && e.ReceivedAt > r.Until:
		case e.Pruned:
			r.result.Pruned++
		default:
			ids = append(ids, e.ID)
			size += e.Size
		}
		if len(ids) < resendStepEvents && size < resendStepBytes {
			continue
		}
		if err := r.step(ctx, ids); err != nil {
			return err
		}
		ids = nil
		size = 0
	}
	return r.step(ctx, ids)
}

// step applies the filters to some events' bodies, and queues those that pass.
func (r *resending) step(ctx context.Context, ids []int64) error {
	whole, err := r.ledger.WholeEvents(ctx, ids)
	if err != nil {
		return err
	}
	r.result.Pruned += len(ids) - len(whole)
	var wanted []ledger.Event
	for _, e := range whole {
		switch {
		case !r.Filter.Matches(e):
		case r.Wants(e):
			wanted = append(wanted, e)
		default:
			r.result.Filtered++
		}
	}
	wanted, err = r.withoutSecondTwins(ctx, wanted)
	if err != nil || len(wanted) == 0 {
		return err
	}
	db := sqldb.Of(r.ledger)
	if r.DryRun {
		r.result, err = r.queue(db.Read(ctx), wanted)
		return err
	}
	began := time.Now()
	var result Resent
	// An interrupt waits for the commit, so that the counts stay true.
	err = db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) (err error) {
		result, err = r.queue(q, wanted)
		return err
	})
	if err != nil {
		return err
	}
	r.result = result
	// SQLite does not queue its writers, so the inbox gets its turn only if this process leaves it time.
	return pause.For(ctx, time.Since(began))
}

// withoutSecondTwins keeps the first of a rebuilt event and its original, if the filters have chosen both. A named event is always kept.
func (r *resending) withoutSecondTwins(ctx context.Context, wanted []ledger.Event) ([]ledger.Event, error) {
	if len(r.GUIDs) > 0 {
		return wanted, nil
	}
	earlier, err := twins.Earlier(ctx, r.ledger, wanted)
	if err != nil {
		return nil, err
	}
	var kept []ledger.Event
	for _, e := range wanted {
		if _, isRepeat := slices.BinarySearch(r.chosenIDs, earlier[e.ID].ID); isRepeat {
			r.result.AlreadyQueued++
			continue
		}
		r.chosenIDs = append(r.chosenIDs, e.ID)
		kept = append(kept, e)
	}
	return kept, nil
}

// queue adds a row for each event that has no unsent one, unless this is a dry run. It returns the result with them counted.
func (r *resending) queue(q sqldb.Querier, wanted []ledger.Event) (Resent, error) {
	result := r.result
	ids := make([]int64, len(wanted))
	for i, e := range wanted {
		ids[i] = e.ID
	}
	// With the lock, a second resend waits, and then sees this one's rows.
	lock := sqldb.Of(r.ledger).OnPostgres(` FOR UPDATE`)
	if r.DryRun {
		lock = ""
	}
	unpruned, err := sqldb.All[int64](q, `SELECT id FROM hookmend_events WHERE id IN (?) AND NOT pruned ORDER BY id`+lock, ids)
	if err != nil {
		return r.result, err
	}
	// The || '' keeps the planners off the indexes that would read a destination's whole backlog.
	unsent, err := sqldb.All[int64](q, `
		SELECT receipt_id FROM hookmend_outbox
		WHERE receipt_id > 0 AND receipt_id IN (?) AND destination || '' = ? AND state || '' = 'unsent'`, ids, r.Destination)
	if err != nil {
		return r.result, err
	}
	var rows []ledger.OutboxRow
	for _, e := range wanted {
		switch {
		case !slices.Contains(unpruned, e.ID):
			result.Pruned++
		case slices.Contains(unsent, e.ID):
			result.AlreadyQueued++
		default:
			result.Queued++
			if r.WouldQueue != nil {
				r.WouldQueue(e.GUID)
			}
			result.Oldest = ledger.Earliest(result.Oldest, e.ReceivedAt)
			result.Newest = max(result.Newest, e.ReceivedAt)
			rows = append(rows, ledger.OutboxRow{
				Destination: r.Destination,
				Event:       e.Event,
				EventID:     ledger.NewResendID(),
				ReceiptID:   e.ID,
				CreatedAt:   ledger.Now(),
			})
		}
	}
	if r.DryRun {
		return result, nil
	}
	return result, sqldb.Insert(q, `
		INSERT INTO hookmend_outbox (destination, event, event_id, receipt_id, created_at)
		VALUES (:destination, :event, :event_id, :receipt_id, :created_at)`, rows)
}
