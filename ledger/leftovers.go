package ledger

import (
	"context"
	"time"
)

// CatchUp does nothing, since every payload is indexed as it is stored. It goes with its last caller.
func (*Ledger) CatchUp(context.Context, time.Duration) (bool, error) { return true, nil }
