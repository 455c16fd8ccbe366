package ops

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// RecordDestinationFilters leaves encoded filters in the ledger, by destination, for a resend that lacks the configuration file.
func RecordDestinationFilters(ctx context.Context, l *ledger.Ledger, filters map[string]string) error {
	for destination, filter := range filters {
		err := sqldb.Of(l).Single(ctx).Exec(`
			INSERT INTO hookmend_destination_filters (destination, filter) VALUES (?, ?)
			ON CONFLICT (destination) DO UPDATE SET filter = excluded.filter`, destination, filter)
		if err != nil {
			return err
		}
	}
	return nil
}

// RecordedDestinationFilters returns what RecordDestinationFilters has left.
func RecordedDestinationFilters(ctx context.Context, l *ledger.Ledger) (map[string]string, error) {
	type row struct {
		Destination string `db:"destination"`
		Filter      string `db:"filter"`
	}
	rows, err := sqldb.All[row](sqldb.Of(l).Read(ctx), `SELECT destination, f.filter FROM hookmend_destination_filters f`)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return nil, err
	}
	filters := map[string]string{}
	for _, r := range rows {
		filters[r.Destination] = r.Filter
	}
	return filters, nil
}
