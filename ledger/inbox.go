package ledger

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Arrival is an event to store, with the destinations that it is forwarded to.
type Arrival struct {
	Event
	Destinations []string

	// These are nil until the payload has been read.
	about  *payloadIdentity
	packed []byte
}

// payloadIdentity is what a payload announces.
type payloadIdentity struct {
	subject.Facts
	// twinKey is the same for a rebuilt event and its original. It is empty for a kind of event that is never rebuilt.
	twinKey string
}

func identify(e Event, payload subject.Payload) *payloadIdentity {
	about := &payloadIdentity{Facts: payload.Facts(e.Event)}
	if key := subject.MatchKey(about.Facts); key != "" {
		// The id outlasts a rename, and differs for a new repository that takes an old name.
		about.twinKey = fmt.Sprintf("%s %d %s", e.Source, about.PayloadRepositoryID, key)
	}
	return about
}

// NewArrival completes an event that has what its headers say, and its body. A body that is not JSON leaves the other fields empty.
// It does all the reading and packing of the payload, so that many callers can do that at once while one of them stores.
func NewArrival(e Event, now Time) Arrival {
	const longestField = 255
	field := func(value string) string { return strings.Clone(text.Clip(text.Clean(value), longestField)) }
	payload := subject.Read(e.Payload())
	action, repository, sender := payload.Names()
	about := identify(e, payload)
	e.Action = field(action)
	e.Repository = field(repository)
	e.Sender = field(sender)
	e.PullRequest = e.Event == "issue_comment" && about.PullRequest
	e.Size = int64(len(e.Body))
	e.ReceivedAt = now
	return Arrival{Event: e, about: about, packed: pack(e)}
}

// GUIDTakenError names the rebuilt events of a batch that were not stored, because other events have their GUIDs.
// The rest of the batch was stored.
type GUIDTakenError struct {
	Places []int // in the batch
}

func (GUIDTakenError) Error() string {
	return "the inbox has another event under this rebuilt event's GUID"
}

// Receive stores a batch of events with their subjects and their outbox rows, all or none, and pairs twins.
// An event that is already there adds nothing. Any error but a GUIDTakenError means that nothing was stored.
func (l *Ledger) Receive(ctx context.Context, arrivals []Arrival) error {
	if len(arrivals) == 0 {
		return nil
	}
	arrivals = slices.Clone(arrivals)
	entries := make([]IndexEntry, 0, len(arrivals))
	for i := range arrivals {
		a := &arrivals[i]
		if a.about == nil {
			a.about, a.packed = identify(a.Event, subject.Read(a.Payload())), pack(a.Event)
		}
		if subject.HasFacts(a.Event.Event) {
			entries = append(entries, IndexEntry{GUID: a.GUID, Facts: a.about.Facts, IndexedAt: int64(a.ReceivedAt)})
		}
	}
	var taken GUIDTakenError
	err := l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := putIndexEntries(q, entries...); err != nil {
			return err
		}
		// From this statement until the commit, no other replica can store an event. So no two of them pair twins at once.
		stored, err := insertEvents(q, arrivals)
		if err != nil {
			return err
		}
		if err := enqueue(q, forwardsOf(stored)); err != nil {
			return err
		}
		if err := pairTwins(q, stored); err != nil {
			return err
		}
		var owed []int64
		for _, a := range stored {
			if a.wasOwed {
				owed = append(owed, a.ID)
			}
		}
		if err := rejudgeForwards(q, owed); err != nil {
			return err
		}
		taken.Places, err = findTakenGUIDs(q, arrivals, stored)
		return err
	})
	if err == nil && len(taken.Places) > 0 {
		return taken
	}
	return err
}

// NewPulledArrival is NewArrival for a payload from a hook's log. It has no signature, since GitHub's was for other bytes.
func NewPulledArrival(hook Hook, d Delivery, payload Payload, now Time) Arrival {
	header, body := payload.AsSent(hook, d)
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Hub-") })
	hookID, _ := strconv.ParseInt(header.Get("X-GitHub-Hook-ID"), 10, 64) // an App's may be missing
	return NewArrival(Event{Source: SourceOf(hook.Kind, hook.GitHubID), GUID: d.GUID, HookID: hookID, Event: d.Event, Headers: Headers(header), Body: body}, now)
}

// ReceivePulled is Receive for a pulled event. That must not pass for a sign that the hook delivers to the inbox,
// or a later pass that does not pull would miss a receipt for every 2xx, and have them all redelivered.
func (l *Ledger) ReceivePulled(ctx context.Context, hookID int64, a Arrival) error {
	if err := l.NoteURLChange(ctx, hookID, a.ReceivedAt+1); err != nil {
		return err
	}
	return l.Receive(ctx, []Arrival{a})
}

// storedArrival is an arrival that the inbox did not have before. It has its ID.
type storedArrival struct {
	Arrival
	place int // in the batch
	// markerWaits is set if an unpaired marker has the twinKey of any event in the batch.
	markerWaits bool
	// wasOwed is set if a pass has stored an unsettled delivery of it.
	wasOwed bool
}

// insertEvents returns the new events, oldest first. It asks about markers and deliveries in the same statement, to save round trips.
func insertEvents(q sqldb.Querier, arrivals []Arrival) ([]storedArrival, error) {
	var twinKeys []string
	events := make([]Event, len(arrivals))
	for i, a := range arrivals {
		events[i] = a.Event
		events[i].Body = a.packed
		if a.about.twinKey != "" {
			twinKeys = append(twinKeys, a.about.twinKey)
		}
	}
	query, args, err := sqlx.Named(`
		INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, headers, body)
		VALUES (:source, :guid, :hook_id, :event, :action, :repository, :sender, :on_pull_request, :size, :received_at, '', :body)
		ON CONFLICT DO NOTHING RETURNING id, source, guid,
			(SELECT 1 FROM hookmend_deliveries d WHERE d.guid = hookmend_events.guid AND d.settled_at + 0 = 0 LIMIT 1) IS NOT NULL AS was_owed`, events)
	if err != nil {
		return nil, err
	}
	if len(twinKeys) > 0 {
		query += q.OnPostgres(`, (SELECT hookmend_awaits_original(CAST(ARRAY[?] AS TEXT[]))) AS marker_waits`) +
			q.OnSQLite(`, EXISTS (SELECT 1 FROM hookmend_rebuilt_events WHERE match_key IN (?) AND original_id = 0) AS marker_waits`)
		args = append(args, twinKeys)
	}
	type row struct {
		ID          int64  `db:"id"`
		Source      Source `db:"source"`
		GUID        string `db:"guid"`
		MarkerWaits bool   `db:"marker_waits"`
		WasOwed     bool   `db:"was_owed"`
	}
	rows, err := sqldb.All[row](q, query, args...)
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.ID, b.ID) })
	stored := make([]storedArrival, len(rows))
	for i, r := range rows {
		place := slices.IndexFunc(arrivals, func(a Arrival) bool { return a.GUID == r.GUID && a.Source == r.Source })
		stored[i] = storedArrival{Arrival: arrivals[place], place: place, markerWaits: r.MarkerWaits, wasOwed: r.WasOwed}
		stored[i].ID = r.ID
	}
	return stored, err
}

func forwardsOf(stored []storedArrival) (rows []OutboxRow) {
	for _, a := range stored {
		for _, destination := range a.Destinations {
			rows = append(rows, OutboxRow{Destination: destination, Event: a.Event.Event, ReceiptID: a.ID, Series: a.about.Subject.Key(), CreatedAt: a.ReceivedAt})
		}
	}
	return rows
}

// Headers are the headers of a webhook that are kept to send it on.
type Headers http.Header

// WebhookHeaders picks out what GitHub says about a delivery, and the mark of a rebuilt event.
// Credentials and what proxies add are left behind.
func WebhookHeaders(all http.Header) Headers {
	kept := Headers{}
	for name, values := range all {
		isNamed := name == "Content-Type" || name == "User-Agent" || name == RebuiltHeader
		if isNamed || strings.HasPrefix(name, "X-Github-") || strings.HasPrefix(name, "X-Hub-") {
			kept[name] = []string{text.Clean(values[0])}
		}
	}
	return kept
}

// Value implements driver.Valuer.
func (h Headers) Value() (driver.Value, error) { return jsonValue(h) }

// Scan implements sql.Scanner.
func (h *Headers) Scan(column any) error { return scanJSON(column, h) }

const formType = "application/x-www-form-urlencoded"

// javaEscapes turns Go's form encoding into that of Java's URLEncoder, which differs in two characters.
// Jenkins decodes a form and encodes it again with Java's before it checks the signature.
var javaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

// HookContentType returns the content type, json or form, of the hook that sent these headers.
func HookContentType(headers Headers) string {
	if strings.HasPrefix(strings.ToLower(http.Header(headers).Get("Content-Type")), formType) {
		return "form"
	}
	return "json"
}

// UnwrapPayload returns the JSON in a body. A body that has no payload field is taken as it is, whatever its header says.
func UnwrapPayload(headers Headers, body []byte) []byte {
	if HookContentType(headers) == "form" {
		form, _ := url.ParseQuery(string(body)) // A malformed field does not hide the others.
		if form.Has("payload") {
			return []byte(form.Get("payload"))
		}
	}
	return body
}

// WrapPayload returns the body and Content-Type with which a hook of this content type, json or form, sends a payload.
func WrapPayload(hookContentType string, payload []byte) (body []byte, contentType string) {
	if hookContentType == "form" {
		return encodeForm(payload), formType
	}
	return payload, "application/json"
}

// encodeForm encodes a piece at a time, since each step makes a copy and a payload may be 25 MB.
func encodeForm(payload []byte) []byte {
	const (
		field       = "payload="
		pieceSize   = 32 << 10
		escapedSize = len("%7B")
	)
	form := make([]byte, 0, len(field)+escapedSize*len(payload))
	form = append(form, field...)
	for piece := range slices.Chunk(payload, pieceSize) {
		form = append(form, javaEscapes.Replace(url.QueryEscape(string(piece)))...)
	}
	return form
}
