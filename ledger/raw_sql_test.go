package ledger

import (
	"context"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// ReadSQL runs a query on the ledger's own connections, for tests of what happens to those.
func (l *Ledger) ReadSQL(ctx context.Context, query string) error { return l.db.Read(ctx).Exec(query) }

// HoldSQL runs a statement, and keeps its transaction open until meanwhile returns.
func (l *Ledger) HoldSQL(ctx context.Context, statement string, meanwhile func()) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		err := q.Exec(statement)
		meanwhile()
		return err
	})
}
