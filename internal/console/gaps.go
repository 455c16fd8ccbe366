package console

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const (
	hooksWithGapsOnAPage = 10
	listedGaps           = 5
)

type gapsPage struct {
	Filter filter
	Total  int
	Hooks  []hookGaps
	Pager  pager
}

func (gapsPage) title() string { return "Gaps" }

type hookGaps struct {
	Hook   view.HookRef
	Groups []gapGroup
}

type gapGroup struct {
	view.GapGroup
	ListURL string // empty for blind gaps, which are not deliveries
	Actions []link
}

var actionOfStep = map[view.NextStep]ledger.ActionKind{
	view.NextReplay:    ledger.ActionReplay,
	view.NextRebuild:   ledger.ActionRebuild,
	view.NextRedeliver: ledger.ActionRedeliver,
}

func (c *Console) gaps(v *visit) (gapsPage, error) {
	query := v.URL.Query()
	p := gapsPage{Filter: filterOf(url.Values{"hook": query["hook"], "receiver": query["receiver"]})}
	scope, err := p.Filter.parse(v)
	if err != nil {
		return p, err
	}
	for _, id := range scope.HookIDs {
		if !v.snapshot.Chosen.HasOnGitHub(id) {
			return p, errUnknownHook
		}
	}
	withGaps := v.snapshot.hooksWhere(func(h *view.Hook) bool { return h.Gaps > 0 && scope.WantsHook(h.Record) })
	for _, hook := range withGaps {
		p.Total += hook.Gaps
	}
	// The order leaves out health and counts, so that it holds while somebody works through the list.
	slices.SortFunc(withGaps, func(a, b *view.Hook) int {
		return cmp.Or(view.CompareDeadlines(a.GapExpiry, b.GapExpiry), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	withGaps, p.Pager = pageOf(v, withGaps, hooksWithGapsOnAPage)
	grouped, err := v.snapshot.Chosen.GroupGaps(v.Context(), withGaps, listedGaps, ledger.Now())
	for _, ofHook := range grouped {
		shown := hookGaps{Hook: ofHook.Hook}
		for _, group := range ofHook.Groups {
			shown.Groups = append(shown.Groups, gapGroupOf(v, ofHook.Hook, group))
		}
		p.Hooks = append(p.Hooks, shown)
	}
	return p, err
}

func gapGroupOf(v *visit, hook view.HookRef, group view.GapGroup) gapGroup {
	shown := gapGroup{GapGroup: group}
	if !v.isAdmin() {
		for i := range shown.Oldest {
			shown.Oldest[i].Subject = ""
			shown.Oldest[i].URL = ""
		}
	}
	f := filter{Values: url.Values{"hook": {strconv.FormatInt(hook.ID, 10)}}}
	if group.Next == view.NextUnknown {
		shown.Actions = []link{{Label: "Dismiss…", URL: f.Link("actions/new", "do", string(ledger.ActionDismiss), "blind", act.AllBlindGaps)}}
		return shown
	}
	f.Set("next", string(group.Next))
	shown.ListURL = f.Link("deliveries")
	if kind, recovers := actionOfStep[group.Next]; recovers {
		shown.Actions = append(shown.Actions, actionLink(kind, f))
	}
	shown.Actions = append(shown.Actions, actionLink(ledger.ActionDismiss, f))
	return shown
}
