package ledger

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Payload is an unsettled delivery's content, saved before GitHub drops it.
type Payload struct {
	DeliveryID int64   `db:"delivery_id"`
	Repository string  `db:"repository_name"`
	Headers    Headers `db:"headers"`
	Body       []byte  `db:"body"` // JSON
}

// AsSent returns the request in which a hook sent the payload. The body has the same values, but not the bytes that were signed.
// It starts from what the ledger knows, since GitHub may give a payload without its headers.
func (p Payload) AsSent(hook Hook, d Delivery) (header http.Header, body []byte) {
	header, id := http.Header{"User-Agent": {"GitHub-Hookshot/hookmend"}}, strconv.FormatInt(hook.GitHubID, 10)
	header.Set("X-GitHub-Delivery", d.GUID)
	header.Set("X-GitHub-Event", d.Event)
	if hook.Kind == AppHook {
		header.Set("X-GitHub-Hook-Installation-Target-Type", "integration")
		header.Set("X-GitHub-Hook-Installation-Target-ID", id)
	} else {
		header.Set("X-GitHub-Hook-ID", id)
	}
	maps.Copy(header, p.Headers)
	body, contentType := WrapPayload(cmp.Or(hook.ContentType, HookContentType(p.Headers)), p.Body)
	header.Set("Content-Type", contentType)
	return header, body
}

// SavePayload keeps a payload.
func (l *Ledger) SavePayload(ctx context.Context, p Payload) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_payloads (delivery_id, repository_name, headers, body) VALUES (:delivery_id, :repository_name, :headers, :body)
			ON CONFLICT DO NOTHING`, []Payload{p})
		if err != nil {
			return err
		}
		return q.Exec(`UPDATE hookmend_deliveries SET saved = TRUE WHERE id = ?`, p.DeliveryID)
	})
}

// Payload returns a delivery's saved payload, or the zero Payload.
func (l *Ledger) Payload(ctx context.Context, deliveryID int64) (Payload, error) {
	return sqldb.First[Payload](l.db.Read(ctx), `SELECT delivery_id, repository_name, headers, body FROM hookmend_payloads WHERE delivery_id = ?`, deliveryID)
}

// PayloadRepository returns the repository that a delivery's saved payload names, if any.
func (l *Ledger) PayloadRepository(ctx context.Context, deliveryID int64) (string, error) {
	return sqldb.First[string](l.db.Read(ctx), `SELECT repository_name FROM hookmend_payloads WHERE delivery_id = ?`, deliveryID)
}

// SettleByReplay settles a delivery whose payload the receiver has just taken.
func (l *Ledger) SettleByReplay(ctx context.Context, d Delivery, now Time) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := lockHook(q, d.HookID); err != nil {
			return err
		}
		if err := changeDeliveries(q, []int64{d.ID}, `settled_at = ?, proof = ?, missing = FALSE WHERE settled_at = 0 AND id IN (?)`, now, ByReplay); err != nil {
			return err
		}
		return markSettled(q, d.HookID, []Delivery{d})
	})
}

// Replays is how passes have fared with replaying one expired delivery.
type Replays struct {
	GUID     string `db:"guid" json:"-"` // only ReplaysOfHook sets it
	LastAt   Time   `db:"replayed_at" json:"last_at"`
	LastCode int    `db:"replay_code" json:"last_status_code"` // of the last failure; zero if there was no answer
	// Refusals counts failures while the receiver was up, and Timeouts the timeouts while it was not.
	Refusals int `db:"replay_refusals" json:"refusals"`
	Timeouts int `db:"replay_timeouts" json:"timeouts"`
}

const replayColumns = `replayed_at, replay_code, replay_refusals, replay_timeouts`

// Replays returns how passes have fared with replaying a delivery.
func (l *Ledger) Replays(ctx context.Context, deliveryID int64) (Replays, error) {
	return sqldb.First[Replays](l.db.Read(ctx), `SELECT `+replayColumns+` FROM hookmend_deliveries WHERE id = ?`, deliveryID)
}

// ReplaysOfHook returns, by GUID, the Replays of a hook's unsettled deliveries that have had any.
func (l *Ledger) ReplaysOfHook(ctx context.Context, hookID int64) (map[string]Replays, error) {
	rows, err := sqldb.All[Replays](l.db.Read(ctx), `
		SELECT guid, `+replayColumns+` FROM hookmend_deliveries
		WHERE hook_id = ? AND settled_at = 0 AND replayed_at > 0`, hookID)
	byGUID := make(map[string]Replays, len(rows))
	for _, row := range rows {
		byGUID[row.GUID] = row
	}
	return byGUID, err
}

// SaveReplays stores a delivery's Replays. It stores nothing, and returns false, if the delivery has settled or been dismissed.
func (l *Ledger) SaveReplays(ctx context.Context, deliveryID int64, r Replays) (isOwed bool, err error) {
	err = l.db.Write(ctx, func(q sqldb.Querier) error {
		changed, err := q.Count(`
			UPDATE hookmend_deliveries SET replay_refusals = ?, replay_timeouts = ?, replayed_at = ?, replay_code = ?
			WHERE id = ? AND settled_at = 0 AND state <> 'dismissed'`, r.Refusals, r.Timeouts, r.LastAt, r.LastCode, deliveryID)
		isOwed = changed > 0
		return err
	})
	return isOwed && err == nil, err
}

// PayloadHeaders returns the headers of a delivery's saved payload, without reading its body.
func (l *Ledger) PayloadHeaders(ctx context.Context, deliveryID int64) (Headers, error) {
	return sqldb.First[Headers](l.db.Read(ctx), `SELECT headers FROM hookmend_payloads WHERE delivery_id = ?`, deliveryID)
}

// Copy is an event whose body is still in the inbox.
//
// Hooks share an event's GUID, so a copy that came by another repository's or organization's hook will do.
// An App's payloads also name its installation, so they serve that App alone, and it takes no others.
type Copy struct {
	EventID    int64  `db:"id"`
	Source     Source `db:"source"`
	GUID       string `db:"guid"`
	Event      string `db:"event"`
	Action     string `db:"action"`
	ReceivedAt Time   `db:"received_at"`
}

// Copies returns every copy of these events, oldest first for each GUID.
func (l *Ledger) Copies(ctx context.Context, guids []string) (map[string][]Copy, error) {
	copies, err := sqldb.AllIn[Copy](l.db.Read(ctx), `
		SELECT id, source, guid, event, action, received_at FROM hookmend_events WHERE guid IN (?) AND NOT pruned ORDER BY id + 0`, guids)
	if err != nil {
		return nil, err
	}
	byGUID := map[string][]Copy{}
	for _, found := range copies {
		byGUID[found.GUID] = append(byGUID[found.GUID], found)
	}
	return byGUID, nil
}

// BestCopy chooses among one event's copies the best for a hook.
func BestCopy(hook Hook, copies []Copy) (best Copy, found bool) {
	i := slices.IndexFunc(copies, func(c Copy) bool { return c.CameBy(hook) })
	if i < 0 && hook.Kind != AppHook {
		i = slices.IndexFunc(copies, func(c Copy) bool { return c.Hook().Kind != AppHook })
	}
	if i < 0 {
		return Copy{}, false
	}
	return copies[i], true
}

// CameBy reports whether this hook delivered the copy.
func (c Copy) CameBy(hook Hook) bool {
	return c.Source == SourceOf(hook.Kind, hook.GitHubID)
}

// Hook is what the copy alone says of the hook that delivered it. It cannot tell an organization's from a repository's.
func (c Copy) Hook() Hook {
	kind, number, _ := strings.Cut(string(c.Source), ":")
	id, _ := strconv.ParseInt(number, 10, 64) // SourceOf wrote it
	if kind == "app" {
		return Hook{Kind: AppHook, GitHubID: id}
	}
	return Hook{Kind: RepositoryHook, GitHubID: id, Name: "the inbox's"}
}

// Read returns the copy as a payload for a hook. Its body is nil if it has just been pruned.
func (c Copy) Read(ctx context.Context, l *Ledger, hook Hook) (Payload, error) {
	events, err := l.WholeEvents(ctx, []int64{c.EventID})
	if len(events) == 0 {
		return Payload{}, err
	}
	event := events[0]
	if !c.CameBy(hook) {
		maps.DeleteFunc(event.Headers, func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Github-Hook-") })
	}
	return Payload{Repository: event.Repository, Headers: event.Headers, Body: UnwrapPayload(event.Headers, event.Body)}, nil
}
