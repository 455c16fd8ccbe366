// Package payloads finds the payloads that the inbox holds for a hook's deliveries.
//
// Hooks share an event's GUID, so a copy that came by another repository's or organization's hook will do.
// An App's payloads also name its installation, so they serve that App alone, and it takes no others.
package payloads

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/inbox/webhook"
	"github.com/hookmend/hookmend/ledger"
)

// Copy is an event whose body is still in the inbox.
type Copy struct {
	EventID    int64         `db:"id"`
	Source     ledger.Source `db:"source"`
	GUID       string        `db:"guid"`
	Event      string        `db:"event"`
	Action     string        `db:"action"`
	ReceivedAt ledger.Time   `db:"received_at"`
}

// Find returns every copy of these events, oldest first for each GUID.
func Find(ctx context.Context, l *ledger.Ledger, guids []string) (map[string][]Copy, error) {
	copies, err := sqldb.AllIn[Copy](sqldb.Of(l).Read(ctx), `
		SELECT id, source, guid, event, action, received_at FROM hookmend_events WHERE guid IN (?) AND NOT pruned ORDER BY id + 0`, guids)
	if err != nil {
		return nil, err
	}
	byGUID := map[string][]Copy{}
	for _, found := range copies {
		byGUID[found.GUID] = append(byGUID[found.GUID], found)
	}
	return byGUID, nil
}

// For chooses among one event's copies the best for a hook.
func For(hook ledger.Hook, copies []Copy) (best Copy, found bool) {
	i := slices.IndexFunc(copies, func(c Copy) bool { return c.CameBy(hook) })
	if i < 0 && hook.Kind != ledger.AppHook {
		i = slices.IndexFunc(copies, func(c Copy) bool { return c.Hook().Kind != ledger.AppHook })
	}
	if i < 0 {
		return Copy{}, false
	}
	return copies[i], true
}

// CameBy reports whether this hook delivered the copy.
func (c Copy) CameBy(hook ledger.Hook) bool {
	return c.Source == ledger.SourceOf(hook.Kind, hook.GitHubID)
}

// Hook is what the copy alone says of the hook that delivered it. It cannot tell an organization's from a repository's.
func (c Copy) Hook() ledger.Hook {
	kind, number, _ := strings.Cut(string(c.Source), ":")
	id, _ := strconv.ParseInt(number, 10, 64) // ledger.SourceOf wrote it
	if kind == "app" {
		return ledger.Hook{Kind: ledger.AppHook, GitHubID: id}
	}
	return ledger.Hook{Kind: ledger.RepositoryHook, GitHubID: id, Name: "the inbox's"}
}

// Read returns the copy as a payload for a hook. Its body is nil if it has just been pruned.
func (c Copy) Read(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (ledger.Payload, error) {
	events, err := l.WholeEvents(ctx, []int64{c.EventID})
	if len(events) == 0 {
		return ledger.Payload{}, err
	}
	event := events[0]
	if !c.CameBy(hook) {
		maps.DeleteFunc(event.Headers, func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Github-Hook-") })
	}
	return ledger.Payload{Repository: event.Repository, Headers: event.Headers, Body: webhook.Payload(event.Headers, event.Body)}, nil
}
