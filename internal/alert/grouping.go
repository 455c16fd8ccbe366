package alert

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/internal/base/group"
	"github.com/hookmend/hookmend/ledger"
)

// causeIndex holds the alerts of open incidents by their cause, in the order in which their trouble began.
type causeIndex map[string][]*ledger.Alert

func indexByCause(alerts []*ledger.Alert) causeIndex {
	index := causeIndex{}
	for _, a := range alerts {
		if a.Cause != "" && a.Incident != "" {
			index[a.Cause] = append(index[a.Cause], a)
		}
	}
	for _, sameCause := range index {
		slices.SortStableFunc(sameCause, func(a, b *ledger.Alert) int { return compareNews(a, b.NewsAt) })
	}
	return index
}

func compareNews(a *ledger.Alert, at ledger.Time) int { return cmp.Compare(a.NewsAt, at) }

func (index causeIndex) add(a *ledger.Alert) {
	i, _ := slices.BinarySearchFunc(index[a.Cause], a.NewsAt+1, compareNews)
	index[a.Cause] = slices.Insert(index[a.Cause], i, a)
}

// beganWith returns an alert that has a condition's cause and began within --down-after of it, or nil.
// The condition then joins that alert's incident.
func (index causeIndex) beganWith(c *condition) *ledger.Alert {
	sameCause := index[c.cause]
	margin := c.hook.Policy.DownAfter
	i, _ := slices.BinarySearchFunc(sameCause, c.since.Add(-margin), compareNews)
	if i < len(sameCause) && sameCause[i].NewsAt <= c.since.Add(margin) {
		return sameCause[i]
	}
	return nil
}

// urlKey names one kind of alert about the hooks that deliver to one URL.
type urlKey struct {
	url  string
	kind Kind
}

func urlKeyOf(c *condition) urlKey { return urlKey{url: c.hook.Hook.URL, kind: c.kind} }

// urlAlerts sums up the alerts under one urlKey.
type urlAlerts struct {
	count       int
	latestStart ledger.Time
}

// isGathering reports whether a further hook should wait for others. The hooks of one dead receiver go down one by one.
func (a urlAlerts) isGathering(now ledger.Time) bool {
	return a.count >= mostSeparateIncidents && now.Sub(a.latestStart) < gatherFor
}

// alertsByURL sums up the alerts that still hold. It leaves out unreadable hooks, which are not their receiver's doing.
func (r *round) alertsByURL() map[urlKey]urlAlerts {
	byURL := map[urlKey]urlAlerts{}
	for _, a := range r.alerts {
		c := r.conditionOf[keyOf(a)]
		if c == nil || c.kind == Unreadable || c.hook.Hook.URL == "" {
			continue
		}
		sum := byURL[urlKeyOf(c)]
		byURL[urlKeyOf(c)] = urlAlerts{count: sum.count + 1, latestStart: max(sum.latestStart, a.StartedAt)}
	}
	return byURL
}

// incidents puts together the conditions of one kind that share a cause, or that are too many to tell apart.
func incidents(fresh []*condition) (groups [][]*condition) {
	for _, ofKind := range group.By(fresh, func(c *condition) string { return string(c.kind) }) {
		apart := group.By(ofKind, func(c *condition) string { return cmp.Or(c.cause, c.subject) })
		if len(apart) > mostSeparateIncidents {
			apart = [][]*condition{ofKind}
		}
		groups = append(groups, apart...)
	}
	return groups
}
