package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Backup describes a finished backup.
type Backup struct {
	Ledger string `json:"ledger"`
	File   string `json:"file"`
	Bytes  int64  `json:"bytes"`
}

// BackUp writes an existing SQLite ledger of any format, as it stands at one moment, to a new file that only its owner can read.
// The file gets its name once it is whole and on disk.
func BackUp(ctx context.Context, where dburl.Location, path string) (Backup, error) {
	if where.Engine != dburl.SQLite {
		return Backup{}, usage.Errorf("backup copies only a SQLite ledger; for PostgreSQL use: pg_dump --format=custom --file=FILE LEDGER_URL")
	}
	if err := refuseExisting(path); err != nil {
		return Backup{}, err
	}
	// The driver would take a relative name that starts with "file:" for a URL.
	path, err := filepath.Abs(path)
	if err != nil {
		return Backup{}, err
	}
	source, err := sqldb.Open(where)
	if err != nil {
		return Backup{}, err
	}
	defer source.Close()
	if format, err := source.Format(ctx); format == 0 {
		return Backup{}, fmt.Errorf("%s cannot be read as a ledger: %w", where, cmp.Or(err, errors.New("it has none of hookmend's tables")))
	}
	size, err := writeBackup(ctx, source, path)
	if err != nil {
		return Backup{}, fmt.Errorf("no backup was made at %s: %w", path, err)
	}
	return Backup{Ledger: where.String(), File: path, Bytes: size}, nil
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

func writeBackup(ctx context.Context, source *sqldb.DB, path string) (size int64, err error) {
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if failed, isPathError := errors.AsType[*os.PathError](err); isPathError {
		return 0, fmt.Errorf("its folder cannot be written: %w", failed.Err)
	}
	if err != nil {
		return 0, err
	}
	defer os.Remove(partial.Name()) // it has gone already if all went well
	defer partial.Close()
	if err := source.CopyTo(ctx, partial.Name()); err != nil {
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
