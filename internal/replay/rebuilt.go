package replay

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Gap is an unlogged gap. It has no payload until its turn comes, so that what is sent is what GitHub shows at that moment.
type Gap interface {
	Subject() subject.Subject
	Rebuild(context.Context) (Rebuilt, error)
	// Close records that the receiver has taken the rebuilt event.
	Close() error
}

// Rebuilt has a payload if its outcome is Unsent. Otherwise it says why nothing is to be sent.
type Rebuilt struct {
	Outcome   Outcome
	Payload   ledger.Payload
	LaterGUID string
	Reason    string
}

// Take gives the item the outcome of rebuilding it.
func (item *Item) Take(rebuilt Rebuilt) {
	item.Outcome = rebuilt.Outcome
	item.LaterGUID = rebuilt.LaterGUID
	item.Reason = rebuilt.Reason
}

// sendRebuilt lets one event that GitHub will not show hold up no other.
func (r Replayer) sendRebuilt(ctx context.Context, item *Item) error {
	rebuilt, err := item.Gap.Rebuild(ctx)
	_, isRefusal := errors.AsType[*ghapi.Error](err)
	switch {
	case isRefusal && !errors.Is(err, ghapi.ErrNotSent):
		item.Outcome = Failed
		item.Result = httpsend.Result{Err: err}
		item.IsUnbuilt = true
		return nil
	case err != nil:
		return err
	}
	item.Take(rebuilt)
	if item.Outcome != Unsent {
		return nil
	}
	if !r.post(context.WithoutCancel(ctx), item, rebuilt.Payload) {
		return nil
	}
	return item.Gap.Close()
}
