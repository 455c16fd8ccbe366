package sqldb

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/pressly/goose/v3"

	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/migrations"
)

// A ledger's format is the highest number in hookmend_migrations. Every release refuses a format that it does not know.
const (
	// firstFormat is what a new ledger has, and the only format that the first release opens.
	firstFormat = 1
	// newFormat has the same tables. It says that a feature is in use which the first release would mishandle.
	newFormat = 2
)

// RequireNewFormat makes the first release refuse this ledger from now on. Call it before
// the first write of a feature which that release would mishandle. Only the call that raises the format logs,
// and not on a ledger that this process has just made, since no earlier release has been using that.
func (db *DB) RequireNewFormat(ctx context.Context, log *slog.Logger, feature string) error {
	format, err := db.format(ctx)
	if err != nil || format >= newFormat {
		return db.wrap(err)
	}
	raised, err := db.Single(ctx).Count(`
		INSERT INTO hookmend_migrations (version_id, is_applied) VALUES (?, TRUE) ON CONFLICT DO NOTHING`, newFormat)
	if raised > 0 && !db.created {
		log.WarnContext(ctx, "raised the ledger's format, so earlier releases of hookmend no longer open it; upgrade any that still run",
			"feature", feature, "format", newFormat)
	}
	return err
}

func (db *DB) format(ctx context.Context) (int64, error) {
	var format int64
	err := db.writer.GetContext(ctx, &format, `SELECT COALESCE(max(version_id), 0) FROM hookmend_migrations`)
	return format, err
}

// ensureFormat creates the first release's tables in a new ledger, and refuses a ledger that is too new.
func (db *DB) ensureFormat(ctx context.Context) error {
	format, err := db.format(ctx)
	switch {
	case err != nil || format < firstFormat:
		// A new ledger has no table to read. Any other cause fails again here, and is reported.
		return db.createFirstFormat(ctx)
	case format > newFormat:
		return newerError{format: format}
	}
	return nil
}

func (db *DB) createFirstFormat(ctx context.Context) error {
	dialect := goose.DialectSQLite3
	if db.location.Engine == dburl.Postgres {
		dialect = goose.DialectPostgres
	}
	files, err := fs.Sub(migrations.FS, string(db.location.Engine))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db.writer.DB, files,
		goose.WithTableName("hookmend_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	format, _, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("read its format: %w", err)
	case format > newFormat:
		return newerError{format: format}
	case format < firstFormat:
		var applied []*goose.MigrationResult
		applied, err = provider.Up(ctx)
		db.created = len(applied) > 0
	}
	return err
}

type newerError struct{ format int64 }

func (e newerError) Error() string {
	return fmt.Sprintf("a newer hookmend wrote it (format %d; this one knows %d): upgrade hookmend", e.format, newFormat)
}
