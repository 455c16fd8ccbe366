package ledger

import (
	"context"
	"database/sql/driver"
	"net/http"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
)

// Headers are the headers of a webhook that are kept to send it on.
type Headers http.Header

// WebhookHeaders picks out what GitHub says about a delivery, and the mark of a rebuilt event.
// Credentials and what proxies add are left behind.
func WebhookHeaders(all http.Header) Headers {
	kept := Headers{}
	for name, values := range all {
		isNamed := name == "Content-Type" || name == "User-Agent" || name == "X-Hookmend-Rebuilt"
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

// Payload is an unsettled delivery's content, saved before GitHub drops it.
type Payload struct {
	DeliveryID int64   `db:"delivery_id"`
	Repository string  `db:"repository"`
	Headers    Headers `db:"headers"`
	Body       []byte  `db:"body"` // JSON
}

// SavePayload keeps a payload.
func (l *Ledger) SavePayload(ctx context.Context, p Payload) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_payloads (delivery_id, repository, headers, body) VALUES (:delivery_id, :repository, :headers, :body)
			ON CONFLICT DO NOTHING`, []Payload{p})
		if err != nil {
			return err
		}
		return q.Exec(`UPDATE hookmend_deliveries SET saved = TRUE WHERE id = ?`, p.DeliveryID)
	})
}

// NoteFailedRescue records that GitHub did not give up a delivery's payload.
func (l *Ledger) NoteFailedRescue(ctx context.Context, deliveryID int64, now Time) error {
	return l.db.Exec(ctx, `UPDATE hookmend_deliveries SET rescue_tries = rescue_tries + 1, rescue_at = ? WHERE id = ?`, now, deliveryID)
}

// Payload returns a delivery's saved payload, or the zero Payload.
func (l *Ledger) Payload(ctx context.Context, deliveryID int64) (Payload, error) {
	return sqldb.First[Payload](l.db.Read(ctx), `SELECT delivery_id, repository, headers, body FROM hookmend_payloads WHERE delivery_id = ?`, deliveryID)
}

// PayloadRepository returns the repository that a delivery's saved payload names, if any.
func (l *Ledger) PayloadRepository(ctx context.Context, deliveryID int64) (string, error) {
	return sqldb.First[string](l.db.Read(ctx), `SELECT repository FROM hookmend_payloads WHERE delivery_id = ?`, deliveryID)
}

// SettleByReplay settles a delivery whose payload the receiver has just taken.
func (l *Ledger) SettleByReplay(ctx context.Context, deliveryID int64, now Time) error {
	return l.db.Exec(ctx, `UPDATE hookmend_deliveries SET settled_at = ?, settled_by = ?, missing = FALSE WHERE id = ? AND settled_at + 0 = 0`,
		now, ByReplay, deliveryID)
}
