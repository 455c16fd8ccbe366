package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// checkClaims adds a failure for each hook that a named receiver would leave alone, because the ledger gives it to another.
func (e *examination) checkClaims(ctx context.Context, found []reconciler.Found) error {
	if e.receiver == "" {
		return nil
	}
	known, err := e.ledger.Hooks(ctx)
	if err != nil {
		return err
	}
	for _, hook := range known {
		if hook.Receiver == "" || hook.Receiver == e.receiver || !isAmong(found, hook) {
			continue
		}
		freeAt := hook.FreeAt()
		if ledger.Now() < freeAt {
			detail := fmt.Sprintf("%s: it belongs to receiver %s, so receiver %s would leave it alone", hook, hook.Receiver, e.receiver)
			e.add("hook", Failure, detail, hook.ClaimAdvice())
		}
	}
	return nil
}

func isAmong(found []reconciler.Found, hook ledger.Hook) bool {
	return slices.ContainsFunc(found, func(f reconciler.Found) bool {
		return f.Hook.GitHubID == hook.GitHubID && f.Hook.Kind == hook.Kind && f.Hook.API == hook.API
	})
}
