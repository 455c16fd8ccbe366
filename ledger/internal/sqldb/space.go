package sqldb

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/hookmend/hookmend/internal/dburl"
)

// leastFreeSpace is less than any ledger can work in.
const leastFreeSpace = 128 << 10

// Space is a SQLite ledger's file and its disk, in bytes.
type Space struct {
	Used     int64 `db:"used"`
	Reusable int64 `db:"reusable"` // pruned, and still part of the file
	Free     int64 `db:"-"`
	Total    int64 `db:"-"`
}

// Space is zero for PostgreSQL, and where the system does not say.
func (db *DB) Space(ctx context.Context) (Space, error) {
	free, total := db.diskSpace()
	if total == 0 {
		return Space{}, nil
	}
	space, err := First[Space](db.Read(ctx), `
		SELECT (page_count - freelist_count) * page_size AS used, freelist_count * page_size AS reusable
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`)
	space.Free, space.Total = free, total
	return space, err
}

func (db *DB) diskSpace() (free, total int64) {
	if db.location.Engine != dburl.SQLite {
		return 0, 0
	}
	return spaceOf(filepath.Dir(db.location.Path))
}

// CheckSpace returns an error if a SQLite ledger's disk is full.
func (db *DB) CheckSpace() error {
	if free, total := db.diskSpace(); total > 0 && free < leastFreeSpace {
		return faultError{fault: diskFull, cause: errors.New("no space is left")}
	}
	return nil
}
