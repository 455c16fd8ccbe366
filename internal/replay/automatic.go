package replay

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/hookmend/hookmend/internal/base/signature"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Func returns the replay that a pass makes by itself. The pass decides what to send and records the outcome.
func (r Replayer) Func() reconciler.ReplayFunc {
	return func(ctx context.Context, hook ledger.Hook, d ledger.Delivery, payload ledger.Payload) (int, error) {
		if r.Secret == "" && signature.IsSigned(http.Header(payload.Headers)) {
			return 0, errors.New("GitHub signed this payload, and no webhook secret is set")
		}
		result := r.Sender.Send(ctx, http.MethodPost, r.To, r.compose(Item{Hook: hook, Delivery: d}, payload))
		if result.TimedOut {
			return 0, fmt.Errorf("%w: %w", result.Err, context.DeadlineExceeded)
		}
		return result.Code, result.Err
	}
}
