package view

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// mostChecked bounds the rows of each source that Unsearchable reads, so that it costs the same on a ledger of any size.
const mostChecked = 2000

// Unsearchable is what a query could not look at, because the ledger does not know enough.
type Unsearchable struct {
	// NoSubject counts the deliveries in range that could be about the query's subject, and have no known subject.
	NoSubject int
	// Partial is set if only the newest deliveries were counted.
	Partial bool
	// UnnamedRepositories counts those that could be one of the query's repositories.
	UnnamedRepositories int
}

// Unsearchable says what may be missing from the list.
func (list *DeliveryList) Unsearchable(ctx context.Context) (found Unsearchable, err error) {
	q := sqldb.Of(list.ledger).Read(ctx)
	if len(list.query.Repositories) > 0 {
		var unnamed []int64
		unnamed, err = list.unnamedRepositories(ctx)
		found.UnnamedRepositories = len(unnamed)
	}
	if err != nil || list.query.Subject == "" {
		return found, err
	}
	candidates, err := list.candidates(ctx)
	if err != nil {
		return found, err
	}
	type counts struct {
		Checked int `db:"checked"`
		Indexed int `db:"indexed_rows"`
	}
	const indexEntry = `(SELECT 1 FROM hookmend_subjects WHERE guid = r.guid) AS entry`
	for _, source := range candidates.sources {
		newest, args := source.newest(sqldb.Of(list.ledger), indexEntry, list.start(), list.query.Since, mostChecked)
		counted, err := sqldb.First[counts](q, `SELECT count(*) AS checked, count(entry) AS indexed_rows FROM (`+newest+`) AS newest`, args...)
		if err != nil {
			return found, err
		}
		found.NoSubject += counted.Checked - counted.Indexed
		found.Partial = found.Partial || counted.Checked == mostChecked
	}
	return found, nil
}

// candidates lists the deliveries that could be about the query's subject, going by their repository and event.
func (list *DeliveryList) candidates(ctx context.Context) (*DeliveryList, error) {
	kind, _ := list.query.Subject.Split()
	unnamed, err := list.unnamedRepositories(ctx)
	if err != nil {
		return nil, err
	}
	repository := chooseRepositories(list.query.Subject.Repository())
	repository.unnamed = unnamed
	candidates := *list
	candidates.listsFacts = false // their subjects are known
	candidates.sources, err = list.sourcesOf(ctx, deliverySource{}.ofEvents(kind.Events()), repository)
	return &candidates, err
}
