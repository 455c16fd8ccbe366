package events

import (
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ledger"
)

// AccountOf returns acme for acme/*, the grant of all that account's repositories.
func AccountOf(granted string) (account string, isWholeAccount bool) {
	return strings.CutSuffix(granted, "/*")
}

// Covers reports whether a token sees the events of a repository. Only the owner sees events that have none.
func Covers(grant ledger.Token, repository string) bool {
	if grant.Owner || containsName(grant.Repositories, repository) {
		return true
	}
	account, _, hasAccount := strings.Cut(repository, "/")
	return hasAccount && slices.ContainsFunc(grant.Repositories, func(granted string) bool {
		grantedAccount, isWholeAccount := AccountOf(granted)
		return isWholeAccount && strings.EqualFold(grantedAccount, account)
	})
}
