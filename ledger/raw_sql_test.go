package ledger

import "context"

// ReadSQL runs a query on the ledger's own connections, for tests of what happens to those.
func (l *Ledger) ReadSQL(ctx context.Context, query string) error { return l.db.Read(ctx).Exec(query) }

// ExecSQL runs a statement in the transaction.
func (tx *Tx) ExecSQL(statement string, args ...any) error { return tx.q.Exec(statement, args...) }
