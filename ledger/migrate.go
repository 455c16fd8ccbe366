package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// A ledger's format is the number of its last migration.
const (
	// currentFormat is the only one that this release works on.
	currentFormat = 27
	// previousFormat is the highest that an earlier release writes. One between the two is a migration that has not ended.
	previousFormat = 2
)

// migrationsInGo use this release's code, which needs this release's tables, so they come after every file of package migrations.
// Once a format is released, a new file takes the number after it and these take the next ones. They run again, which does no harm.
func (l *Ledger) migrationsInGo(log *slog.Logger) []sqldb.Migration {
	return []sqldb.Migration{
		{Format: 24, Name: "index old payloads", Run: func(ctx context.Context) error { return l.completeIndex(ctx, log) }},
		{Format: 25, Name: "seed the marks of destinations", Run: l.seedDestinationMarks},
		{Format: 26, Name: "mask stored secrets", Run: func(ctx context.Context) error { return l.maskStoredSecrets(ctx, log) }},
		{Format: currentFormat, Name: "judge unsettled deliveries", Run: l.rejudgeEveryHook},
	}
}

// Purpose is why a ledger is opened. It decides what becomes of a ledger of an earlier format.
// A database without a ledger gets one whatever the purpose, since no process can be relying on it.
type Purpose int

const (
	// ForReading uses a migrated copy of a SQLite ledger, so that looking at a backup does not change it. It refuses a PostgreSQL ledger.
	ForReading Purpose = iota
	// ForWriting migrates a SQLite ledger. It refuses a PostgreSQL ledger, so that a command from a laptop cannot stop a cluster.
	ForWriting
	// ForMigrating migrates either kind.
	ForMigrating
)

// Upgrade is what opening a ledger did to its format. From is zero if the ledger was created.
type Upgrade struct {
	Ledger string `json:"ledger"`
	From   int64  `json:"from_format"`
	To     int64  `json:"format"`
}

// Migrate creates or upgrades the ledger at a SQLite path or a postgres:// URL, and logs each step.
func Migrate(ctx context.Context, location string, log *slog.Logger) (Upgrade, error) {
	l, format, err := open(ctx, ForMigrating, location, log)
	if err != nil {
		return Upgrade{}, err
	}
	return Upgrade{Ledger: l.String(), From: format, To: currentFormat}, l.Close()
}

// OpenFor opens the ledger at a SQLite path or a postgres:// URL. It logs only about a ledger of an earlier format.
func OpenFor(ctx context.Context, purpose Purpose, location string, log *slog.Logger) (*Ledger, error) {
	l, _, err := open(ctx, purpose, location, log)
	return l, err
}

// open also returns the format that it found.
func open(ctx context.Context, purpose Purpose, location string, log *slog.Logger) (_ *Ledger, format int64, err error) {
	where, err := dburl.Parse(location)
	if err != nil {
		return nil, 0, fmt.Errorf("ledger: %w", err)
	}
	l, err := connect(where)
	if err != nil {
		return nil, 0, fmt.Errorf("ledger %s: %w", where, err)
	}
	format, err = l.db.Format(ctx)
	isEarlier := format > 0 && format < currentFormat
	switch {
	case err != nil:
	case format > currentFormat:
		err = fmt.Errorf("a newer hookmend wrote it (format %d; this one knows %d): upgrade hookmend", format, currentFormat)
	case format == currentFormat && purpose == ForReading:
	case format == currentFormat:
		err = l.db.PrepareToWrite(ctx)
	case isEarlier && where.Engine == dburl.Postgres && purpose != ForMigrating:
		err = mustMigrate(format)
	case isEarlier && purpose == ForReading:
		log.WarnContext(ctx, "the ledger has an earlier format, so this reads a temporary copy, which gets no later events; hookmend migrate upgrades the ledger itself")
		err = l.switchToMigratedCopy(ctx)
	default:
		err = l.migrate(ctx, log)
	}
	if err == nil && purpose != ForReading {
		err = l.db.ExpectSmallWrites(ctx)
	}
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("ledger %s: %w", where, err), l.Close())
	}
	return l, format, nil
}

func mustMigrate(format int64) error {
	if format > previousFormat {
		return fmt.Errorf("it is half migrated (format %d; this hookmend needs %d): "+
			"wait for the process that is migrating it, or run hookmend migrate to finish", format, currentFormat)
	}
	return fmt.Errorf("an earlier hookmend wrote it (format %d; this one needs %d), and this command does not migrate a PostgreSQL ledger: "+
		"stop the processes of that release, back up, and run hookmend migrate", format, currentFormat)
}

func (l *Ledger) migrate(ctx context.Context, log *slog.Logger) error {
	if err := l.db.PrepareToWrite(ctx); err != nil {
		return err
	}
	return l.db.Migrate(ctx, log, l.migrationsInGo(log)...)
}

// IsTemporaryCopy reports whether a migrated copy stands in for a ledger of an earlier format.
func (l *Ledger) IsTemporaryCopy() bool { return l.copyFolder != "" }

// switchToMigratedCopy leaves the ledger's own file as it is. Close deletes the copy, even after an error.
func (l *Ledger) switchToMigratedCopy(ctx context.Context) (err error) {
	l.copyFolder, err = os.MkdirTemp("", "hookmend-copy-")
	if err != nil {
		return err
	}
	path, err := filepath.Abs(filepath.Join(l.copyFolder, "ledger.db"))
	if err != nil {
		return err
	}
	if err := l.db.CopyTo(ctx, path); err != nil {
		return fmt.Errorf("copy it to %s: %w", path, err)
	}
	copied, err := sqldb.Open(dburl.Location{Engine: dburl.SQLite, Path: path})
	if err != nil {
		return err
	}
	_ = l.db.Close() // it was only read
	l.db = copied
	if err := l.migrate(ctx, slog.New(slog.DiscardHandler)); err != nil {
		return fmt.Errorf("migrate its copy at %s: %w", path, err)
	}
	return nil
}
