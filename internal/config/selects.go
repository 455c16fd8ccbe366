package config

import (
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Selects reports whether the settings alone show that a hook in the ledger is this receiver's. It makes no call.
// A scope that names only an owner takes one of that owner's hooks, and only a run can tell which.
func (r *Receiver) Selects(hook ledger.Hook) bool {
	if hook.Receiver != r.Name() {
		return false
	}
	if r.Name() != "" {
		return true
	}
	scope := r.Options.Scope
	isChosen := scope.AllHooks || len(scope.HookIDs)+len(scope.HookURLs) > 0
	if hook.Kind == ledger.AppHook {
		isChosen = r.GitHub.app.number == hook.GitHubID
	}
	return isChosen && r.GitHub.mayReach(hook) && keeps(scope, hook)
}

// mayReach keeps a credential from being used for another host's hook, or for the hook of an App that it is not.
func (g *GitHub) mayReach(hook ledger.Hook) bool {
	mayBeItsApp := g.app.number == hook.GitHubID || g.app.clientID != ""
	if hook.Kind == ledger.AppHook && !mayBeItsApp {
		return false
	}
	return strings.EqualFold(strings.TrimRight(g.APIURL, "/"), strings.TrimRight(hook.API, "/"))
}

// ReceiverOfHook returns the receiver that a suggested reconcile would describe: one hook, with the policy of its last pass.
// It returns nil for a named receiver's hook, which needs its file, and for a hook that the credential cannot reach.
func (g *GitHub) ReceiverOfHook(hook ledger.Hook) *Receiver {
	policy, err := reconciler.PolicyOf(hook)
	if err != nil || hook.Receiver != "" || !g.mayReach(hook) {
		return nil
	}
	r := &Receiver{Options: reconciler.Defaults(), GitHub: *g}
	r.Options.Policy = policy
	r.Options.Scope.Owners = []ghapi.Owner{hook.OnGitHub().Owner}
	if hook.Kind != ledger.AppHook {
		r.Options.Scope.HookIDs = []int64{hook.GitHubID}
	}
	return r
}
