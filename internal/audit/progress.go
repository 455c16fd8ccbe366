package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// hookMemory is what the audit remembers of a hook itself.
type hookMemory struct {
	CheckedAt ledger.Time `json:"checked_at"` // when its settings and repositories were last read
	// Subscriptions has one entry for each of an App's installations, or else only entry zero.
	Subscriptions map[int64]*subscription `json:"subscriptions"`
	HasSecret     bool                    `json:"has_secret"`
	// Answers has GitHub's last answers about the hook, by their paths.
	Answers map[string]keptAnswer `json:"answers"`
	// Refusals says which of an App's installations could not be read.
	Refusals     []string    `json:"refusals,omitempty"`
	PrunedBefore ledger.Time `json:"pruned_before"`
}

// repositoryMemory is what the audit remembers of one of a hook's repositories.
type repositoryMemory struct {
	ID             int64    `json:"id"`
	Name           string   `json:"name"`
	FormerNames    []string `json:"former_names,omitempty"`
	Page           string   `json:"page"`
	InstallationID int64    `json:"installation_id"`
	// JoinedAt is the time before which the hook may not have covered the repository.
	JoinedAt ledger.Time `json:"joined_at"`

	ListedAt   ledger.Time `json:"listed_at"`
	ListedFrom ledger.Time `json:"listed_from"`
	// Sources and Refusals go by the name of the event.
	Sources  map[string]*source.Memory `json:"sources"`
	Refusals map[string]string         `json:"refusals,omitempty"`
}

// ownRow is the repository_id of a hook's own row in hookmend_audit_progress.
const ownRow = 0

type progressRow struct {
	RepositoryID int64  `db:"repository_id"`
	Memory       string `db:"memory"`
}

// loadProgress returns empty memories for a hook that has never been audited.
func loadProgress(ctx context.Context, l *ledger.Ledger, hookID int64) (hook hookMemory, repositories map[int64]*repositoryMemory, err error) {
	rows, err := sqldb.All[progressRow](sqldb.Of(l).Read(ctx), `SELECT repository_id, memory FROM hookmend_audit_progress WHERE hook_id = ?`, hookID)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return hook, nil, err
	}
	repositories = map[int64]*repositoryMemory{}
	for _, row := range rows {
		if row.RepositoryID == ownRow {
			err = json.Unmarshal([]byte(row.Memory), &hook)
		} else {
			repositories[row.RepositoryID] = &repositoryMemory{}
			err = json.Unmarshal([]byte(row.Memory), repositories[row.RepositoryID])
		}
		if err != nil {
			return hook, nil, fmt.Errorf("read the audit's progress from the ledger: %w", err)
		}
	}
	return hook, repositories, nil
}

func saveProgress[Memory hookMemory | repositoryMemory](q sqldb.Querier, hookID, repositoryID int64, memory *Memory) error {
	encoded, err := json.Marshal(memory)
	if err != nil {
		return err
	}
	return q.Exec(`
		INSERT INTO hookmend_audit_progress (hook_id, repository_id, memory) VALUES (?, ?, ?)
		ON CONFLICT (hook_id, repository_id) DO UPDATE SET memory = excluded.memory`, hookID, repositoryID, string(encoded))
}

// longestClaim keeps a killed process, or a wrong clock, from stopping a hook's audit for long.
const longestClaim = 5 * time.Minute

// claim keeps other processes from spending quota on the same audit. Nothing else depends on it, so it is never renewed.
func claim(ctx context.Context, l *ledger.Ledger, hookID int64) (claimed bool, err error) {
	now := ledger.Now()
	until := now.Add(longestClaim)
	changed, err := sqldb.Of(l).Single(ctx).Count(`
		INSERT INTO hookmend_audit_progress AS p (hook_id, repository_id, memory, claimed_until) VALUES (?, ?, '{}', ?)
		ON CONFLICT (hook_id, repository_id) DO UPDATE SET claimed_until = excluded.claimed_until
		WHERE p.claimed_until <= ? OR p.claimed_until > ?`, hookID, ownRow, until, now, until.Add(longestClaim))
	return changed > 0, err
}

func release(ctx context.Context, l *ledger.Ledger, hookID int64) error {
	return sqldb.Of(l).Single(ctx).Exec(`UPDATE hookmend_audit_progress SET claimed_until = ? WHERE hook_id = ? AND repository_id = ?`,
		ledger.Now(), hookID, ownRow)
}

// lastAuditTimes returns when each hook's last audit ended, by the hook's id.
func lastAuditTimes(ctx context.Context, l *ledger.Ledger) (map[int64]ledger.Time, error) {
	type row struct {
		HookID int64       `db:"hook_id"`
		Ended  ledger.Time `db:"claimed_until"`
	}
	rows, err := sqldb.All[row](sqldb.Of(l).Read(ctx), `SELECT hook_id, claimed_until FROM hookmend_audit_progress WHERE repository_id = ?`, ownRow)
	times := map[int64]ledger.Time{}
	for _, r := range rows {
		times[r.HookID] = r.Ended
	}
	return times, err
}
