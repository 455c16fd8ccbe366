// Package view says what is so, from the ledger alone. Its results are typed, and their JSON fields are a promise to scripts.
// Packages report, console, alert and metrics render them, and decide nothing themselves.
//
// What is wrong is decided once, in problems.go, from the counts in a Snapshot. Whatever is about single events is made of Items.
package view

import (
	"fmt"
	"strings"

	"github.com/hookmend/hookmend/ledger"
)

// ErrorLines returns an error's lines, or an empty list for nil.
func ErrorLines(err error) []string {
	if err == nil {
		return []string{}
	}
	return strings.Split(err.Error(), "\n")
}

// ListOrEmpty makes JSON show a list without items as [], not null.
func ListOrEmpty[T any](list []T) []T { return append([]T{}, list...) }

// UnknownIDError means that a request names a hook, a delivery or a gap that the ledger lacks.
type UnknownIDError struct {
	ID     string // what was named
	ledger *ledger.Ledger
}

func (e UnknownIDError) Error() string {
	if strings.HasPrefix(e.ID, "blind-") {
		return fmt.Sprintf("%s is not a GUID or an open gap in the ledger %s: see hookmend gaps", e.ID, e.ledger)
	}
	return fmt.Sprintf("%s is not in the ledger %s: check it and --ledger, or run reconcile to read the log", e.ID, e.ledger)
}
