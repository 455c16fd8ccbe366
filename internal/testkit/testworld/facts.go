package testworld

import (
	"fmt"
	"time"

	"github.com/hookmend/hookmend/internal/audit/facts"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// UnloggedIssue returns an unlogged gap that has just been named: an issue of acme/api that was opened some time ago.
// Its GUID is "fact-" and the issue's number.
func UnloggedIssue(hookID int64, number int, ago time.Duration) facts.Fact {
	return facts.Fact{
		GUID:         fmt.Sprintf("fact-%d", number),
		HookID:       hookID,
		RepositoryID: 1,
		Facts: subject.Facts{
			Subject:    subject.Subject(fmt.Sprintf("acme/api#%d", number)),
			Repository: "acme/api",
			Event:      "issues",
			Action:     "opened",
		},
		At:        ledger.Now().Add(-ago),
		NotBefore: ledger.Now().Add(-ago),
		URL:       fmt.Sprintf("https://github.example/acme/api/issues/%d", number),
		Status:    facts.Missing,
		OpenedAt:  ledger.Now(),
	}
}

// AddFacts stores facts as the audit would.
func (w *World) AddFacts(found ...facts.Fact) {
	w.T.Helper()
	w.Must(sqldb.Of(w.Ledger).Write(w.T.Context(), func(q sqldb.Querier) error { return facts.Add(q, found...) }))
}
