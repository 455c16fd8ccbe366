package ledger

import "context"

// Listing is the kept result of one page of a list of installations, repositories or hooks.
type Listing struct {
	Name      string `db:"name"`
	ETag      string `db:"etag"`
	Result    string `db:"result"`
	CheckedAt Time   `db:"checked_at"`
}

// Listing returns the listing with this name, or the zero Listing.
func (l *Ledger) Listing(ctx context.Context, name string) (Listing, error) {
	return first[Listing](l.read(ctx), `SELECT * FROM hookmend_listings WHERE name = ?`, name)
}

// SaveListing keeps a listing.
func (l *Ledger) SaveListing(ctx context.Context, listing Listing) error {
	return insertListings(l.single(ctx), []Listing{listing})
}

func insertListings(q querier, listings []Listing) error {
	return insert(q, `
		INSERT INTO hookmend_listings (name, etag, result, checked_at) VALUES (:name, :etag, :result, :checked_at)
		ON CONFLICT (name) DO UPDATE SET etag = excluded.etag, result = excluded.result, checked_at = excluded.checked_at`, listings)
}
