package alert

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
)

// namedUnlogged is the most unlogged gaps that a message lists.
const namedUnlogged = 5

// firstUnlogged describes the first few of a hook's unlogged gaps.
func firstUnlogged(ctx context.Context, l *ledger.Ledger, h health.Hook) ([]view.AuditedEvent, error) {
	found, err := l.Facts(ctx, h.Unlogged.GUIDs)
	slices.SortFunc(found, func(a, b ledger.Fact) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.GUID, b.GUID)) })
	var events []view.AuditedEvent
	for _, f := range found {
		if f.HookID == h.Hook.ID {
			events = append(events, view.AuditedEventOf(f, ledger.Dismissal{}))
		}
	}
	return events, err
}

// describeUnlogged is one line of a message.
func describeUnlogged(e view.AuditedEvent) string {
	line := fmt.Sprintf("%s of %s at %s", e.Name(), cmp.Or(string(e.Subject), e.Repository), e.Time)
	if e.Obstacle != "" {
		line += " (cannot be rebuilt, because " + e.Obstacle.Reason() + ")"
	}
	if e.URL != "" {
		line += " " + e.URL
	}
	return line
}

// isCuredByRebuilding reports whether a message is about the unlogged gaps of one hook alone, and names none that cannot be rebuilt.
func (m Message) isCuredByRebuilding() bool {
	hasObstacle := slices.ContainsFunc(m.Unlogged, func(e view.AuditedEvent) bool { return e.Obstacle != "" })
	return m.UnloggedGaps > 0 && m.Count+m.BlindGaps == 0 && m.HookCount == 1 && !hasObstacle
}
