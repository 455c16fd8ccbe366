package ledger

import "context"

// SeedDestinationMarks runs that migration on a ledger that is already open.
func (l *Ledger) SeedDestinationMarks(ctx context.Context) error { return l.seedDestinationMarks(ctx) }
