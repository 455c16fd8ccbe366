// Package twins stores the inbox's events so that a rebuilt event and GitHub's own delivery of it are forwarded only once.
//
// A rebuilt event leaves a marker in hookmend_rebuilt_events, and at most one original is paired with each marker.
// Both events are stored. The one that arrives second is withheld from the destinations that get the first.
// In any doubt an event is forwarded, because a repeat costs less than a loss.
package twins

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Arrival is a verified event, with what its payload says.
type Arrival struct {
	ledger.Arrival
	Facts subject.Facts

	repositoryID int64
	// matchKey is the same for a rebuilt event and its original. It is empty for a kind of event that is never rebuilt.
	matchKey string
}

// NewArrival reads an event's JSON payload.
func NewArrival(arrival ledger.Arrival, payload []byte) Arrival {
	a := Arrival{Arrival: arrival, Facts: subject.Of(arrival.Event.Event, payload)}
	if key := source.Key(a.Facts); key != "" {
		// The id outlasts a rename, and differs for a new repository that takes an old name.
		a.repositoryID = gjson.GetBytes(payload, "repository.id").Int()
		a.matchKey = fmt.Sprintf("%s %d %s", a.Source, a.repositoryID, key)
	}
	return a
}

// IsRebuilt reports whether an event's headers say that it is rebuilt. The signature does not cover them.
func IsRebuilt(headers ledger.Headers) bool {
	return http.Header(headers).Get(ledger.RebuiltHeader) == "true"
}

// Stored names an event in the inbox.
type Stored = ledger.Twin
