package testworld

import (
	"fmt"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// UnloggedIssue returns an unlogged gap that has just been named: an issue of acme/api that was opened some time ago.
// Its GUID is "fact-" and the issue's number.
func UnloggedIssue(hookID int64, number int, ago time.Duration) ledger.Fact {
	return ledger.Fact{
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
		Status:    ledger.FactMissing,
		OpenedAt:  ledger.Now(),
	}
}

// AddFacts stores facts as the audit would.
func (w *World) AddFacts(found ...ledger.Fact) {
	w.T.Helper()
	w.Must(w.Ledger.AddFacts(w.T.Context(), found...))
}
