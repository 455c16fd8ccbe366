package doctor

import (
	"context"
	"strings"

	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// checkLedgerFile must run before the ledger is opened, which would turn an empty file into a new ledger.
func (f *Findings) checkLedgerFile(location string) {
	where, err := dburl.Parse(location)
	if err == nil && where.IsEmptyFile() {
		f.add("ledger", Warning, where.String()+" was an empty file, and is now a new ledger", "if it held a ledger, it was truncated: restore a backup")
	}
}

// checkLedger checks that a ledger is whole, can be written and has its indexes. It reports whether the ledger can be used.
func (f *Findings) checkLedger(ctx context.Context, l *ledger.Ledger) bool {
	db := sqldb.Of(l)
	err := db.Verify(ctx)
	if err == nil {
		err = db.Ping(ctx)
	}
	var missing []string
	if err == nil {
		missing, err = db.MissingIndexes(ctx)
	}
	usable := f.outcome("ledger", l.String()+" can be written", err)
	if len(missing) > 0 {
		f.add("ledger", Warning, "it is slower until these indexes are built: "+strings.Join(missing, ", "),
			"leave hookmend running; if this lasts, end any long transaction, and check that its user owns the tables and has no short statement_timeout")
	}
	return usable
}
