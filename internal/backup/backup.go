// Package backup copies a SQLite ledger while it is in use.
package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/internal/base/usage"
)

// readOnly opens the ledger so that nothing can migrate it. In WAL mode a reader never holds up the writer.
const readOnly = "mode=ro&_busy_timeout=30000"

// Result describes a finished backup.
type Result struct {
	Ledger string `json:"ledger"`
	File   string `json:"file"`
	Bytes  int64  `json:"bytes"`
}

// Take writes the ledger, as it stands at one moment, to a new file that only its owner can read.
// The file gets its name once it is whole and on disk.
func Take(ctx context.Context, ledger dburl.Location, path string) (Result, error) {
	if ledger.Engine != dburl.SQLite {
		return Result{}, usage.Errorf("backup copies only a SQLite ledger; for PostgreSQL use: pg_dump --format=custom --file=FILE LEDGER_URL")
	}
	if err := refuseExisting(path); err != nil {
		return Result{}, err
	}
	// The driver would take a relative name that starts with "file:" for a URL.
	path, err := filepath.Abs(path)
	if err != nil {
		return Result{}, err
	}
	source, err := ledger.Open(readOnly)
	if err != nil {
		return Result{}, err
	}
	defer source.Close()
	var format int
	if err := source.GetContext(ctx, &format, `SELECT max(version_id) FROM hookmend_migrations`); err != nil {
		return Result{}, fmt.Errorf("%s cannot be read as a ledger: %w", ledger, err)
	}
	size, err := copyTo(ctx, source, path)
	if err != nil {
		return Result{}, fmt.Errorf("no backup was made at %s: %w", path, err)
	}
	return Result{Ledger: ledger.String(), File: path, Bytes: size}, nil
}

// refuseExisting keeps a backup from replacing anything. An earlier backup may be the only good copy of a damaged ledger,
// or may have been restored and be in use. SQLite would apply a journal that is left beside the name to the new file.
func refuseExisting(path string) error {
	for _, suffix := range []string{"", "-wal", "-journal"} {
		if _, err := os.Lstat(path + suffix); err == nil {
			return usage.Errorf("%s exists, and backup replaces nothing: name a new file, such as one with the date in it", path+suffix)
		}
	}
	return nil
}

func copyTo(ctx context.Context, source *sqlx.DB, path string) (size int64, err error) {
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if failed, isPathError := errors.AsType[*os.PathError](err); isPathError {
		return 0, fmt.Errorf("its folder cannot be written: %w", failed.Err)
	}
	if err != nil {
		return 0, err
	}
	defer os.Remove(partial.Name()) // it has gone already if all went well
	defer partial.Close()
	if _, err := source.ExecContext(ctx, `VACUUM INTO ?`, partial.Name()); err != nil {
		return 0, err
	}
	if err := partial.Sync(); err != nil {
		return 0, err
	}
	written, err := partial.Stat()
	if err != nil {
		return 0, err
	}
	// The copy may have taken minutes, so the name is checked again.
	if err := errors.Join(partial.Close(), refuseExisting(path)); err != nil {
		return 0, err
	}
	return written.Size(), os.Rename(partial.Name(), path)
}
