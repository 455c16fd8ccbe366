package ledger

import (
	"context"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Listing is the kept result of one page of a list of installations, repositories or hooks.
type Listing struct {
	Name      string `db:"name"`
	ETag      string `db:"etag"`
	Result    string `db:"result"`
	CheckedAt Time   `db:"checked_at"`
}

const listingColumns = `name, etag, result, checked_at`

// Listing returns the listing with this name, or the zero Listing.
func (l *Ledger) Listing(ctx context.Context, name string) (Listing, error) {
	return sqldb.First[Listing](l.db.Read(ctx), `SELECT `+listingColumns+` FROM hookmend_listings WHERE name = ?`, name)
}

// SaveListing keeps a listing.
func (l *Ledger) SaveListing(ctx context.Context, listing Listing) error {
	return insertListings(l.db.Single(ctx), []Listing{listing})
}

func insertListings(q sqldb.Querier, listings []Listing) error {
	return sqldb.Insert(q, `
		INSERT INTO hookmend_listings (name, etag, result, checked_at) VALUES (:name, :etag, :result, :checked_at)
		ON CONFLICT (name) DO UPDATE SET etag = excluded.etag, result = excluded.result, checked_at = excluded.checked_at`, listings)
}
