package sqldb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/dburl"
)

const (
	// faultMemory is how long a failed query keeps Ping failing. Ping's own small write can fit where a delivery did not.
	faultMemory = 10 * time.Second
	// probeEvery spaces out Ping's writes, since anyone may be able to call /readyz.
	probeEvery = time.Second
)

// health is what a process has seen of its ledger's storage.
type health struct {
	mu       sync.Mutex
	fault    faultError
	faultAt  time.Time
	probedAt time.Time
	file     fs.FileInfo // a SQLite ledger, when it was last found whole
}

func (h *health) remember(err faultError) {
	if err.fault == readOnly || err.fault == forbidden {
		return // Ping's own write finds these, and finds at once when they end
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault, h.faultAt = err, time.Now()
}

// recentFault keeps reporting a damaged SQLite file, which does not heal while it is open.
func (db *DB) recentFault() error {
	h := &db.health
	h.mu.Lock()
	defer h.mu.Unlock()
	lasting := h.fault.fault == damaged && db.location.Engine == dburl.SQLite
	if h.fault.fault != noFault && (lasting || time.Since(h.faultAt) < faultMemory) {
		return db.wrap(h.fault)
	}
	return nil
}

// Ping checks that the ledger can be written, and says what is wrong if it cannot.
func (db *DB) Ping(ctx context.Context) error {
	if err := db.recentFault(); err != nil {
		return err
	}
	if err := cmp.Or(db.CheckSpace(), db.checkFile(ctx)); err != nil {
		return db.wrap(err)
	}
	return db.probe(ctx)
}

// probe makes a write that reaches the disk and changes nothing.
func (db *DB) probe(ctx context.Context) error {
	db.health.mu.Lock()
	recent := time.Since(db.health.probedAt) < probeEvery
	db.health.mu.Unlock()
	// A server that is read-only by default lets a transaction write, but not a single statement.
	err := db.Single(ctx).Exec(`UPDATE hookmend_receivers SET quota_left = quota_left WHERE FALSE`)
	if err != nil || recent {
		return err
	}
	// SQLite skips an update that leaves a row as it was, so the value goes there and back.
	const flip = `UPDATE hookmend_receivers SET quota_left = -quota_left - 1 WHERE name = ''`
	err = db.Write(ctx, func(q Querier) error {
		if err := q.Exec(flip); err != nil {
			return err
		}
		return q.Exec(flip)
	})
	if err != nil {
		return err
	}
	db.health.mu.Lock()
	db.health.probedAt = time.Now()
	db.health.mu.Unlock()
	return nil
}

// checkFile notices what SQLite's cache hides: a file that was deleted, replaced or cut short.
func (db *DB) checkFile(ctx context.Context) error {
	if db.location.Engine != dburl.SQLite {
		return nil
	}
	db.health.mu.Lock()
	before := db.health.file
	db.health.mu.Unlock()
	now, err := os.Stat(db.location.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(before, now):
		return errors.New("its file was deleted or replaced while in use, so new writes would be lost: restart hookmend")
	case err != nil:
		return err
	case now.Size() == 0:
		return faultError{fault: damaged, cause: errors.New("its file is empty")}
	case now.Size() < before.Size():
		if err := db.checkShrinking(ctx, before.Size()); err != nil {
			return err
		}
	}
	db.health.mu.Lock()
	db.health.file = now
	db.health.mu.Unlock()
	return nil
}

// checkShrinking tells a file that was cut short from one that VACUUM made smaller.
func (db *DB) checkShrinking(ctx context.Context, formerSize int64) error {
	var size int64
	err := db.reader.GetContext(ctx, &size, `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`)
	if err != nil || size < formerSize {
		return err
	}
	return db.verify(ctx)
}

// Verify reads every page of a SQLite ledger, and returns an error if one is damaged. PostgreSQL looks after its own.
func (db *DB) Verify(ctx context.Context) error {
	if db.location.Engine != dburl.SQLite {
		return nil
	}
	return db.wrap(db.verify(ctx))
}

func (db *DB) verify(ctx context.Context) error {
	uncached, err := db.location.Open(sqliteReader)
	if err != nil {
		return err
	}
	defer uncached.Close()
	var finding string
	err = uncached.GetContext(ctx, &finding, `PRAGMA quick_check(1)`)
	if err != nil || finding == "ok" {
		return err
	}
	lastLine := finding[strings.LastIndex(finding, "\n")+1:]
	damage := faultError{fault: damaged, cause: fmt.Errorf("SQLite's check says %q", lastLine)}
	db.health.remember(damage)
	return damage
}
