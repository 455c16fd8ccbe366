package ledger

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// HourOfCalls is how many calls all processes have made with a credential, in the hour that ends at ResetsAt.
type HourOfCalls struct {
	Calls    int  `db:"calls"`
	ResetsAt Time `db:"resets_at"`
}

// CountCalls adds to a credential's calls, and returns their sum. As with GitHub's quotas, the first call after an hour has ended begins the next.
func (l *Ledger) CountCalls(ctx context.Context, credential string, calls int, now Time) (HourOfCalls, error) {
	// An hour that ends much later than a new one would came from a wrong clock.
	const goesOn = `kept.resets_at BETWEEN ? AND ?`
	from, to := now+1, now.Add(time.Hour+ClockTolerance)
	return sqldb.First[HourOfCalls](l.db.Single(ctx), `
		INSERT INTO hookmend_quotas AS kept (credential, calls, resets_at) VALUES (?, ?, ?)
		ON CONFLICT (credential) DO UPDATE SET
			calls = excluded.calls + CASE WHEN `+goesOn+` THEN kept.calls ELSE 0 END,
			resets_at = CASE WHEN `+goesOn+` THEN kept.resets_at ELSE excluded.resets_at END
		RETURNING calls, resets_at`, credential, calls, now.Add(time.Hour), from, to, from, to)
}
