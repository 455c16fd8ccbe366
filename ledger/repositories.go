package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Repository is what the ledger knows of one repository. The log of an organization's or App's hook has only its id.
type Repository struct {
	API            string `db:"api"`
	ID             int64  `db:"id"`
	Name           string `db:"name"`            // OWNER/NAME; empty while it is unknown
	InstallationID int64  `db:"installation_id"` // whose token can ask for the name
	FailedAt       Time   `db:"failed_at"`       // when GitHub last did not give the name
}

// RepositoryNames holds records by repository id.
type RepositoryNames map[int64]Repository

// RepositoryNames returns what is known of these repositories of one API. The ids may repeat.
func (l *Ledger) RepositoryNames(ctx context.Context, api string, ids []int64) (RepositoryNames, error) {
	names := RepositoryNames{}
	distinct := slices.Compact(slices.Sorted(slices.Values(ids)))
	for batch := range slices.Chunk(distinct, sqldb.BatchSize) {
		records, err := sqldb.All[Repository](l.db.Read(ctx), `
			SELECT api, id, name, installation_id, failed_at FROM hookmend_repositories WHERE api = ? AND id IN (?)`, api, batch)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			names[record.ID] = record
		}
	}
	return names, nil
}

// Of names the repository of one of a hook's deliveries: OWNER/NAME, or else "id N". It is empty if the event has no repository.
func (n RepositoryNames) Of(hook Hook, repositoryID int64) string {
	switch {
	case hook.Kind == RepositoryHook:
		return hook.Name
	case repositoryID == 0:
		return ""
	case n[repositoryID].Name != "":
		return n[repositoryID].Name
	}
	return fmt.Sprintf("id %d", repositoryID)
}

// SaveRepository stores a record. A field that is empty in it keeps the value that is stored.
func (l *Ledger) SaveRepository(ctx context.Context, record Repository) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		return sqldb.Insert(q, `
			INSERT INTO hookmend_repositories AS kept (api, id, name, installation_id, failed_at)
			VALUES (:api, :id, :name, :installation_id, :failed_at)
			ON CONFLICT (api, id) DO UPDATE SET
				name = COALESCE(NULLIF(excluded.name, ''), kept.name),
				installation_id = COALESCE(NULLIF(excluded.installation_id, 0), kept.installation_id),
				failed_at = COALESCE(NULLIF(excluded.failed_at, 0), kept.failed_at)`, []Repository{record})
	})
}

// RepositoriesInPayloads returns the repositories that are named by the payloads that hookmend has received, saved or indexed, by GUID.
func (l *Ledger) RepositoriesInPayloads(ctx context.Context, guids []string) (map[string]string, error) {
	type row struct {
		GUID       string `db:"guid"`
		Repository string `db:"repository"`
	}
	byGUID := map[string]string{}
	for batch := range slices.Chunk(guids, sqldb.BatchSize) {
		rows, err := sqldb.All[row](l.db.Read(ctx), `
			SELECT guid, repository FROM hookmend_events WHERE guid IN (?)
			UNION ALL SELECT guid, repository FROM hookmend_subjects WHERE guid IN (?)
			UNION ALL SELECT d.guid, p.repository_name FROM hookmend_deliveries d JOIN hookmend_payloads p ON p.delivery_id = d.id WHERE d.guid IN (?)`,
			batch, batch, batch)
		if err != nil {
			return nil, err
		}
		for _, found := range rows {
			if found.Repository != "" {
				byGUID[found.GUID] = found.Repository
			}
		}
	}
	return byGUID, nil
}
