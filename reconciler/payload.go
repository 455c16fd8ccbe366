package reconciler

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// fetchFailure is GitHub's failure to give a payload. Any other error from fetchPayload is the ledger's.
type fetchFailure struct{ error }

func (f fetchFailure) Unwrap() error { return f.error }

func isFetchFailure(err error) bool {
	_, found := errors.AsType[fetchFailure](err)
	return found
}

// fetchPayload makes a detail call, and indexes the payload. With keep, it also saves it.
//
// A payload may be 25 MB, and is copied several times on its way to the ledger. So a run holds one large payload at a time,
// however many credentials it has. Fetching that again in its turn costs a call, but leaves no answer half read while it waits.
func (p *pass) fetchPayload(ctx context.Context, d ledger.Delivery, keep bool) (subject.Facts, error) {
	client, hook := p.found.Client, p.found.GitHub
	payload, err := client.SmallPayload(ctx, hook, d.AttemptID)
	if errors.Is(err, ghapi.ErrLargePayload) {
		p.run.largePayloadTurn <- struct{}{}
		defer func() { <-p.run.largePayloadTurn }()
		// Left to itself, the collector would let the copies pile up to twice what is in use.
		defer debug.FreeOSMemory()
		payload, err = client.Payload(ctx, hook, d.AttemptID)
		debug.FreeOSMemory()
	}
	if err != nil {
		return subject.Facts{}, fetchFailure{err}
	}
	facts, err := indexPayload(p.record, d, payload.JSON)
	if err == nil {
		err = errors.Join(saveRepositoryName(p.record, d, facts.Repository), saveResponse(p.record, d, payload.Response))
	}
	if err != nil || !keep {
		return facts, err
	}
	return facts, p.record.ledger.SavePayload(p.record.ctx, ledger.Payload{
		DeliveryID: d.ID, Headers: ledger.WebhookHeaders(payload.Headers), Body: payload.JSON, Repository: facts.Repository,
	})
}

func saveRepositoryName(record *hookRecord, d ledger.Delivery, name string) error {
	if record.hook.Kind == ledger.RepositoryHook || d.RepositoryID == 0 || name == "" {
		return nil
	}
	return record.ledger.SaveRepository(record.ctx, ledger.Repository{API: record.hook.API, ID: d.RepositoryID, Name: name})
}

// saveResponse keeps what the receiver answered to the delivery's newest attempt, for explain.
func saveResponse(record *hookRecord, d ledger.Delivery, excerpt string) error {
	if excerpt == "" {
		return nil
	}
	return sqldb.Of(record.ledger).Exec(record.ctx, `
		UPDATE hookmend_attempts SET response = ? WHERE id = ? AND delivery_id = (SELECT id FROM hookmend_deliveries WHERE guid = ? AND hook_id + 0 = ?)`, excerpt, d.AttemptID, d.GUID, record.hook.ID)
}
