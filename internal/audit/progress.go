package audit

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hookmend/hookmend/internal/audit/source"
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

// load reads the hook's memories, which are empty if it has never been audited.
func (h *hookAudit) load(from *ledger.Ledger) error {
	rows, err := from.AuditProgress(h.ledgerCtx, h.hook.ID)
	if err != nil {
		return err
	}
	h.memory = hookMemory{}
	h.repositories = map[int64]*repositoryMemory{}
	for _, row := range rows {
		if row.RepositoryID == 0 {
			err = json.Unmarshal([]byte(row.Memory), &h.memory)
		} else {
			h.repositories[row.RepositoryID] = &repositoryMemory{}
			err = json.Unmarshal([]byte(row.Memory), h.repositories[row.RepositoryID])
		}
		if err != nil {
			return fmt.Errorf("read the audit's progress from the ledger: %w", err)
		}
	}
	return nil
}

// saveMemory stores the hook's own memory with those of some repositories, and forgets the repositories that have left.
func (h *hookAudit) saveMemory(changed []*repositoryMemory, left []int64) error {
	own, err := json.Marshal(h.memory)
	rows := []ledger.AuditProgress{{Memory: string(own)}}
	for _, repository := range changed {
		row, rowErr := repository.progress()
		rows, err = append(rows, row), errors.Join(err, rowErr)
	}
	if err != nil {
		return err
	}
	return h.ledger.SaveAuditProgress(h.ledgerCtx, h.hook.ID, rows, left)
}

func (r *repositoryMemory) progress() (ledger.AuditProgress, error) {
	encoded, err := json.Marshal(r)
	return ledger.AuditProgress{RepositoryID: r.ID, Memory: string(encoded)}, err
}
