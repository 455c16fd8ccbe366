// Package hookapi turns a hook in the ledger into the names that GitHub's API knows it by.
// It is a package of its own because ledger and ghapi do not import each other.
package hookapi

import (
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// Hook returns a hook's owner and id, which is all that a call about it needs. An App's hook has neither.
func Hook(hook ledger.Hook) ghapi.Hook {
	if hook.Kind == ledger.AppHook {
		return ghapi.Hook{}
	}
	account, repository, _ := strings.Cut(hook.Name, "/")
	return ghapi.Hook{Owner: ghapi.Owner{Account: account, Repository: repository}, ID: hook.GitHubID}
}

// Owner returns the repository or organization that has a hook, or the zero Owner for an App.
func Owner(hook ledger.Hook) ghapi.Owner { return Hook(hook).Owner }
