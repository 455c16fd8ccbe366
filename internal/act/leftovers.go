package act

import (
	"context"
	"log/slog"

	"github.com/hookmend/hookmend/ledger"
)

// CreateToken is TokenRequest.Create, and goes with its last caller.
func CreateToken(ctx context.Context, l *ledger.Ledger, _ *slog.Logger, request TokenRequest, now ledger.Time) (CreatedToken, error) {
	return request.Create(ctx, l, now)
}
