package reconciler

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// descriptions is what people want to know about some deliveries of a hook, and no decision rests on.
// The zero value adds nothing.
type descriptions struct {
	hook   ledger.Hook
	names  ledger.RepositoryNames // nil for a repository's hook
	copies map[string][]ledger.Copy
}

// loadDescriptions loads nothing for a pass, which has no use for them.
func (r rules) loadDescriptions(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, deliveries []ledger.Delivery) (descriptions, error) {
	if !r.onlyReads {
		return descriptions{}, nil
	}
	var (
		unsaved       []string
		repositoryIDs []int64
		err           error
	)
	for _, d := range deliveries {
		repositoryIDs = append(repositoryIDs, d.RepositoryID)
		if !d.Saved {
			unsaved = append(unsaved, d.GUID)
		}
	}
	found := descriptions{hook: hook}
	if hook.Kind != ledger.RepositoryHook {
		found.names, err = l.RepositoryNames(ctx, hook.API, repositoryIDs)
		if err != nil {
			return descriptions{}, err
		}
	}
	newestEvent, err := l.LastEventID(ctx)
	if err != nil || newestEvent == 0 {
		return found, err
	}
	found.copies, err = l.Copies(ctx, unsaved)
	return found, err
}

func (d descriptions) addTo(entry *Entry) {
	_, entry.InInbox = ledger.BestCopy(d.hook, d.copies[entry.GUID])
	if d.names != nil {
		entry.Repository = d.names.Of(d.hook, entry.RepositoryID)
	}
}
