// Package ledger is hookmend's database: what GitHub's log showed, what was
// requested, what was received, and what is still to be sent. Its SQL
// is the same for SQLite and PostgreSQL wherever they agree. It
// keeps no session state, so it works through PgBouncer in transaction mode.
//
// Later releases keep the names that the examples of package reconciler use:
// [Open], [Ledger] with its Close and Hooks, the Name of a [Hook], and [Now].
// Every other exported name is for hookmend's own packages, and may change.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Ledger is an open ledger. It is safe for concurrent use.
type Ledger struct {
	db      *sqldb.DB
	name    string
	markers *Markers
	// copyFolder is set if db is a temporary copy of the ledger that name is for.
	copyFolder string
}

// Open opens the ledger at a SQLite path or a postgres:// URL, and creates or migrates it as needed.
func Open(ctx context.Context, location string) (*Ledger, error) {
	return OpenFor(ctx, ForMigrating, location, slog.New(slog.DiscardHandler))
}

// connect reads and writes nothing yet.
func connect(where dburl.Location) (*Ledger, error) {
	db, err := sqldb.Open(where)
	if err != nil {
		return nil, err
	}
	return &Ledger{db: db, name: where.String(), markers: MarkersOf(where)}, nil
}

// String names the ledger without its credentials.
func (l *Ledger) String() string { return cmp.Or(l.name, l.db.String()) }

// Ping checks that the ledger can be written.
func (l *Ledger) Ping(ctx context.Context) error { return l.db.Ping(ctx) }

// Close closes the ledger's connections.
func (l *Ledger) Close() error { return errors.Join(l.db.Close(), os.RemoveAll(l.copyFolder)) }
