package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// IsStorageFault reports whether an error is a disk's fault, or says that the ledger may only be read.
func IsStorageFault(err error) bool { return sqldb.IsStorageFault(err) }

// IsDiskFault reports whether an error says that the ledger's disk is full or failing, or that the ledger is damaged.
func IsDiskFault(err error) bool { return IsStorageFault(err) && !sqldb.MayOnlyRead(err) }

// The markers that say when each kind of process last found that it could not write the ledger.
const (
	UnwritableForProcess = "unwritable for a process that stays up"
	UnwritableForRun     = "unwritable for a single run"
)

// unwritableLifetime ends the word of a process that has not been heard from again.
const unwritableLifetime = time.Hour

// Markers returns the ledger's markers.
func (l *Ledger) Markers() *Markers { return l.markers }

// KnownWriteFault says what keeps the ledger from being written, as far as that shows without a write.
func (l *Ledger) KnownWriteFault(now Time) error {
	if err := l.db.CheckSpace(); err != nil {
		return err
	}
	failedAt := max(l.markers.Time(UnwritableForProcess), l.markers.Time(UnwritableForRun))
	if now.Sub(failedAt) < unwritableLifetime {
		return errors.New("a hookmend process could not write the ledger at " + failedAt.String() + "; its log says why")
	}
	return nil
}

// Disk is the room that a SQLite ledger has left, in bytes. It is zero for any other.
type Disk struct {
	sqldb.Space
	WeeksGrowth int64 // at the ledger's pace of the last day or two
}

// IsFilling reports whether under a tenth of the disk is free, and the ledger would fill that within a week.
func (d Disk) IsFilling() bool { return d.Free < d.Total/10 && d.WeeksGrowth > d.Free+d.Reusable }

// HasRoom reports whether the disk is well clear of filling. In between, an alert stays as it is, so that it does not flap.
func (d Disk) HasRoom() bool { return d.Free >= d.Total/9 || 2*d.WeeksGrowth <= d.Free+d.Reusable }

func (d Disk) String() string {
	size := func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }
	return fmt.Sprintf("%s of %s is free, and the ledger grows by %s a day", size(d.Free), size(d.Total), size(d.WeeksGrowth/7))
}

// measurement is the size of the ledger's rows at a time.
type measurement struct {
	At   Time  `db:"measured_at"`
	Size int64 `db:"measured_size"`
}

// Disk compares the ledger's size with the one that MeasureDisk has kept.
func (l *Ledger) Disk(ctx context.Context, now Time) (Disk, error) {
	disk, _, err := l.disk(ctx, now)
	return disk, err
}

func (l *Ledger) disk(ctx context.Context, now Time) (disk Disk, earlier measurement, err error) {
	disk.Space, err = l.db.Space(ctx)
	if err != nil || disk.Total == 0 || l.IsTemporaryCopy() {
		return Disk{}, earlier, err
	}
	earlier, err = sqldb.First[measurement](l.db.Read(ctx), `SELECT measured_at, measured_size FROM hookmend_receivers WHERE name = ''`)
	if earlier.At > 0 {
		const hoursInAWeek = 7 * 24
		hours := max(now.Sub(earlier.At).Hours(), 1) // a new ledger's first minutes are no pace
		disk.WeeksGrowth = int64(float64(disk.Used-earlier.Size) * hoursInAWeek / hours)
	}
	return disk, earlier, err
}

// MeasureDisk is Disk, and also keeps a size from one or two days ago to compare with.
func (l *Ledger) MeasureDisk(ctx context.Context, now Time) (Disk, error) {
	disk, earlier, err := l.disk(ctx, now)
	kept := measurement{At: now, Size: disk.Used}
	switch age := now.Sub(earlier.At); {
	case err != nil || disk.Total == 0:
		return disk, err
	case earlier.At == 0 || age < 0 || disk.Used < earlier.Size:
	case age > 48*time.Hour:
		kept = measurement{At: (earlier.At + now) / 2, Size: (earlier.Size + disk.Used) / 2}
	default:
		return disk, nil
	}
	return disk, l.db.Single(ctx).Exec(`UPDATE hookmend_receivers SET measured_at = ?, measured_size = ? WHERE name = ''`, kept.At, kept.Size)
}
