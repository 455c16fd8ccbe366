package view

import (
	"context"
	"sync"

	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
)

// Directory is a ledger's hooks and named receivers. In a large fleet, reading them costs more than most questions do,
// so a caller with many questions reads them once. It never changes, and is safe to share.
type Directory struct {
	hooks     []ledger.Hook
	receivers []ledger.ReceiverRun
	// These give the index in hooks of each id in the ledger, and of each id on GitHub.
	byID, byGitHubID map[int64]int
	gapBounds        func() gapBounds
}

// ReadDirectory reads every hook and named receiver.
func ReadDirectory(ctx context.Context, l *ledger.Ledger) (*Directory, error) {
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return nil, err
	}
	receivers, err := health.ReceiverRuns(ctx, l)
	if err != nil {
		return nil, err
	}
	return newDirectory(hooks, receivers), nil
}

func newDirectory(hooks []ledger.Hook, receivers []ledger.ReceiverRun) *Directory {
	d := &Directory{hooks: hooks, receivers: receivers, byID: map[int64]int{}, byGitHubID: map[int64]int{}}
	for i, hook := range hooks {
		d.byID[hook.ID] = i
		d.byGitHubID[hook.GitHubID] = i
	}
	d.gapBounds = sync.OnceValue(func() gapBounds { return findGapBounds(hooks) })
	return d
}

// Scope returns the scope of these hooks, by GitHub's ids, or with none of all hooks. Using it reads no hook again.
func (d *Directory) Scope(hookIDs ...int64) Scope { return Scope{HookIDs: hookIDs, directory: d} }

// Hook finds a hook by its id in the ledger.
func (d *Directory) Hook(id int64) (hook ledger.Hook, found bool) { return d.lookUp(d.byID, id) }

// HookOnGitHub finds a hook by GitHub's id.
func (d *Directory) HookOnGitHub(id int64) (hook ledger.Hook, found bool) {
	return d.lookUp(d.byGitHubID, id)
}

func (d *Directory) lookUp(places map[int64]int, id int64) (ledger.Hook, bool) {
	i, found := places[id]
	if !found {
		return ledger.Hook{}, false
	}
	return d.hooks[i], true
}

// Ref names a hook, with all that Suggest needs.
func (d *Directory) Ref(hook ledger.Hook) HookRef {
	ref := RefOf(hook)
	ref.besideReceivers = len(d.receivers) > 0
	return ref
}

// selectionOf returns the Selection of just these hooks.
func (d *Directory) selectionOf(l *ledger.Ledger, hooks ...ledger.Hook) Selection {
	return Selection{ledger: l, directory: d, hooks: hooks, receivers: d.receivers}
}

// filterHooks returns a new list of the hooks that are wanted.
func filterHooks(hooks []ledger.Hook, isWanted func(*ledger.Hook) bool) []ledger.Hook {
	var places []int // a hook is large, so the list is made once, at its full size
	for i := range hooks {
		if isWanted(&hooks[i]) {
			places = append(places, i)
		}
	}
	wanted := make([]ledger.Hook, len(places))
	for i, place := range places {
		wanted[i] = hooks[place]
	}
	return wanted
}
