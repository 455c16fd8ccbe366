package ledger

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Under superseded: catch-up, a ref's withheld pushes are made up for by its newest push, sent again with their commits.
// A pass posts a hook's catch-up itself. A destination's is an outbox row that names the newest push, so that its mark and its order apply.

// NoCatchUp stands in place of a catch-up's GUID, for a withheld push that can have none.
const NoCatchUp = "none"

// ErrNoPayload means that there is no catch-up, since a payload that it needs is gone.
var ErrNoPayload = errors.New("a payload that it needs is no longer kept")

// IsNoCatchUp reports whether an error means that there will never be one for these pushes.
func IsNoCatchUp(err error) bool {
	return errors.Is(err, subject.ErrRewritten) || errors.Is(err, ErrNoPayload)
}

// CatchUp is a push that is ready to be sent.
type CatchUp struct {
	GUID string
	Body []byte
	// For has the withheld pushes that it makes up for.
	For []StaleEvent
}

// AwaitingCatchUp returns those of some stale events that are withheld pushes with a payload of their own, by ref and oldest first.
func AwaitingCatchUp(events []StaleEvent) []StaleSubject {
	return GroupStale(slices.DeleteFunc(slices.Clone(events), func(e StaleEvent) bool {
		return e.Event != "push" || e.RowID == 0 || e.Subject == "" || e.CatchUp != ""
	}))
}

// BuildCatchUp makes one for as many of a ref's withheld pushes as fit. payloadOf returns the JSON of a push, or nil if that is gone.
func (l *Ledger) BuildCatchUp(ctx context.Context, withheld []StaleEvent, newest Mark, payloadOf func(guid string) ([]byte, error)) (CatchUp, error) {
	between, err := sqldb.All[subject.Facts](l.db.Read(ctx), `
		SELECT after_sha, state FROM hookmend_subjects WHERE subject_key IN (?, ?) AND subject_key <> '' AND changed_at BETWEEN ? AND ? AND event = 'push'`,
		withheld[0].Subject.Key(), newest.Subject.Key(), withheld[0].ChangedAt, newest.ChangedAt)
	if err != nil {
		return CatchUp{}, err
	}
	if slices.ContainsFunc(between, func(push subject.Facts) bool { return push.State == subject.Forced || subject.IsNoCommit(push.After) }) {
		return CatchUp{}, subject.ErrRewritten
	}
	read := func(guid string) ([]byte, error) {
		payload, err := payloadOf(guid)
		if payload == nil && err == nil {
			err = ErrNoPayload
		}
		return payload, err
	}
	var push subject.CatchUpPush
	for i, fits := 0, true; i < len(withheld) && fits; i++ {
		payload, err := read(withheld[i].GUID)
		if err != nil {
			return CatchUp{}, err
		}
		if fits, err = push.Add(withheld[i].GUID, payload); err != nil {
			return CatchUp{}, err
		}
	}
	payload, err := read(newest.GUID)
	if err == nil {
		payload, err = push.Payload(payload)
	}
	return CatchUp{GUID: push.GUID(), Body: payload, For: withheld[:push.Pushes()]}, err
}

// ForCatchUp returns the headers of the newest push as its catch-up has them. They still have to be signed.
func (h Headers) ForCatchUp(guid string) Headers {
	header := http.Header{}
	maps.Copy(header, h)
	header.Set("X-GitHub-Delivery", guid)
	header.Set(RebuiltHeader, "true")
	return Headers(header)
}

func rowIDsOf(events []StaleEvent) []int64 {
	ids := make([]int64, len(events))
	for i, e := range events {
		ids[i] = e.RowID
	}
	return ids
}

// NoteCatchUp records the catch-up, or NoCatchUp, of some of a hook's withheld pushes.
func (l *Ledger) NoteCatchUp(ctx context.Context, withheld []StaleEvent, guid string) error {
	return l.changeDeliveries(ctx, rowIDsOf(withheld), `catch_up = ? WHERE id IN (?)`, guid)
}

const (
	// catchUpPrefix starts the event_id of a catch-up's outbox row, and is followed by its GUID.
	catchUpPrefix = "catch-up-"
	// A destination's catch-up waits until nothing has been withheld for catchUpAfter, so that a backlog gets one.
	catchUpAfter = 10 * time.Second
	// For the same reason it waits for the pushes that passes are still recovering, but no longer than this.
	longestWaitForRecovery = time.Hour
)

// EventToSend returns a received event as its row sends it.
func (r OutboxRow) EventToSend(received Event) Event {
	if guid, isCatchUp := r.catchUpGUID(); isCatchUp {
		received.Body, _ = WrapPayload(HookContentType(received.Headers), []byte(r.Body))
		received.Headers = received.Headers.ForCatchUp(guid)
	}
	return received
}

func (r OutboxRow) catchUpGUID() (guid string, isCatchUp bool) {
	guid, isCatchUp = strings.CutPrefix(r.EventID, catchUpPrefix)
	return guid, isCatchUp && r.ReceiptID > 0
}

// QueueCatchUps queues one for each ref whose withheld pushes have waited long enough.
func (l *Ledger) QueueCatchUps(ctx context.Context, destination string, now Time) error {
	events, err := allStale(l.db.Read(ctx), []string{withheldOfDestinations + ` AND announced IN (FALSE, TRUE) AND event = 'push' AND catch_up = ''`}, []string{destination})
	if err != nil {
		return err
	}
	if err := l.AddStaleFacts(ctx, events); err != nil {
		return err
	}
	for _, ref := range AwaitingCatchUp(events) {
		mustWait, err := l.mayWithholdMore(ctx, ref, now)
		if err == nil && !mustWait {
			err = l.queueCatchUp(ctx, ref, now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) mayWithholdMore(ctx context.Context, ref StaleSubject, now Time) (bool, error) {
	last := ref.Last()
	lastWithheldAt, err := sqldb.First[Time](l.db.Read(ctx), `SELECT COALESCE(max(skipped_at), 0) FROM hookmend_outbox WHERE id IN `+numberList(rowIDsOf(ref.Events)...))
	if waited := now.Sub(lastWithheldAt); err != nil || waited < catchUpAfter || waited > longestWaitForRecovery {
		return waited < catchUpAfter, err
	}
	return sqldb.First[bool](l.db.Read(ctx), `
		SELECT EXISTS (SELECT 1 FROM hookmend_outbox WHERE `+isUnsent+` AND series <> '' AND destination = ? AND series = ? AND event = 'push')
			OR EXISTS (SELECT 1 FROM hookmend_deliveries d WHERE `+isUnsettled+` AND state = 'pending' AND event = 'push' AND repository_id = ?
				AND (SELECT 1 FROM hookmend_events e WHERE e.guid = d.guid LIMIT 1) IS NULL)`,
		last.Destination, last.Subject.Key(), last.RepositoryID)
}

// mayHaveTakenNewer reports whether a destination was sent a newer push than its newest, and gave no 2xx. It may have acted on that.
func (l *Ledger) mayHaveTakenNewer(ctx context.Context, destination string, newest Mark) (bool, error) {
	return sqldb.First[bool](l.db.Read(ctx), `
		SELECT TRUE FROM hookmend_subjects s WHERE subject_key = ? AND subject_key <> '' AND changed_at >= ? AND event || '' = 'push' AND guid <> ? AND (
			SELECT 1 FROM hookmend_outbox WHERE receipt_id > 0 AND receipt_id IN (SELECT id FROM hookmend_events e WHERE e.guid = s.guid)
				AND destination || '' = ? AND (skip_reason || '' = ? OR state || '' <> 'sent' AND tried_at > 0) LIMIT 1
		) IS NOT NULL LIMIT 1`, newest.Subject.Key(), newest.ChangedAt, newest.GUID, destination, SkipFinal)
}

// errQueuedElsewhere undoes the queueing of a catch-up that another replica has queued first.
var errQueuedElsewhere = errors.New("another replica has queued the catch-up")

func (l *Ledger) queueCatchUp(ctx context.Context, ref StaleSubject, now Time) error {
	last := ref.Last()
	newest, err := l.NewestPush(ctx, last.Recipient(), last.Mark, nil)
	if err != nil {
		return err
	}
	if mayBeOld, err := l.mayHaveTakenNewer(ctx, last.Destination, newest); err != nil || mayBeOld {
		return err
	}
	var lastReadID int64 // the newest push is read last
	catchUp, err := l.BuildCatchUp(ctx, ref.Events, newest, func(guid string) (_ []byte, err error) {
		if lastReadID, err = unprunedEventID(l.db.Read(ctx), guid); err != nil {
			return nil, err
		}
		events, err := l.WholeEvents(ctx, []int64{lastReadID})
		if len(events) == 0 {
			return nil, err
		}
		return events[0].Payload(), nil
	})
	note := catchUpPrefix + catchUp.GUID
	if IsNoCatchUp(err) {
		catchUp.For, note, err = ref.Events, NoCatchUp, nil
	}
	if err != nil {
		return err
	}
	err = l.NewClaimer(DestinationRules{Name: last.Destination}).write(ctx, func(q sqldb.Querier) error {
		noted, err := q.Count(`UPDATE hookmend_outbox SET catch_up = ? WHERE id IN `+numberList(rowIDsOf(catchUp.For)...)+` AND catch_up = ''`, note)
		switch {
		case err != nil || note == NoCatchUp:
			return err
		case noted < len(catchUp.For):
			return errQueuedElsewhere
		}
		return enqueue(q, []OutboxRow{{
			Destination: last.Destination, Event: "push", Body: strings.ToValidUTF8(string(catchUp.Body), "\uFFFD"),
			EventID: note, ReceiptID: lastReadID, Series: newest.Subject.Key(), CreatedAt: now,
		}})
	})
	if errors.Is(err, errQueuedElsewhere) {
		return nil
	}
	return err
}

// withdrawCatchUp deletes one that a newer push has overtaken. Its pushes then get another, from that push.
func (c *Claimer) withdrawCatchUp(q sqldb.Querier, rowID int64, guid string, now Time) error {
	if err := skipRows(q, Skip{OutboxID: rowID, Reason: SkipSuperseded, At: now}); err != nil {
		return err
	}
	if err := c.passTurns(q, []int64{rowID}, now); err != nil {
		return err
	}
	if err := deleteOutboxRows(q, []int64{rowID}); err != nil {
		return err
	}
	return c.endQueuedCatchUp(q, guid, "")
}

// endQueuedCatchUp changes what the withheld pushes say of a catch-up. While it is queued, they have its row's event id.
func (c *Claimer) endQueuedCatchUp(q sqldb.Querier, guid, note string) error {
	return q.Exec(`UPDATE hookmend_outbox SET catch_up = ? WHERE skip_reason = 'superseded' AND catch_up = ? AND destination || '' = ?`,
		note, catchUpPrefix+guid, c.rules.Name)
}

// noteIfCatchUp takes a row that has got a 2xx.
func (c *Claimer) noteIfCatchUp(q sqldb.Querier, sent OutboxRow) error {
	if guid, isCatchUp := sent.catchUpGUID(); isCatchUp {
		return c.endQueuedCatchUp(q, guid, guid)
	}
	return nil
}

// LacksCatchUp is true until a catch-up for a withheld push has got a 2xx.
func (e StaleEvent) LacksCatchUp() bool {
	return e.CatchUp == "" || e.CatchUp == NoCatchUp || strings.HasPrefix(e.CatchUp, catchUpPrefix)
}
