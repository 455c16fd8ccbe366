package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// How much the overview lists. The rest is a click away.
const (
	listedProblems     = 30
	listedReceivers    = 100
	listedDestinations = 100
)

// firstOf returns at most n items.
func firstOf[T any](items []T, n int) []T { return items[:min(len(items), n)] }

// link is a button or a link. Its URL is relative to the overview.
type link struct{ Label, URL string }

// problemCard is a problem as one reader may see it.
type problemCard struct {
	report.ProblemWords
	Key     string // the same for as long as it is the same problem
	Cause   string
	Problem view.Problem
	Links   []link // the first leads to the problem's page
}

type problemList struct {
	Cards    []problemCard
	NotShown int
}

type overviewPage struct {
	Problems     problemList
	Receivers    []view.Receiver
	Destinations []view.Destination
	Hooks        []view.HookStatus
	HookCount    int
	Withheld     withheldList
}

// title is fixed, since probes may look for it.
func (overviewPage) title() string { return "hookmend status" }

func (c *Console) overview(v *visit) (overviewPage, error) {
	return overviewPage{
		Problems:     listProblems(v, c.problems(v.snapshot)),
		Receivers:    firstOf(v.snapshot.Receivers, listedReceivers),
		Destinations: firstOf(v.snapshot.Destinations, listedDestinations),
		Hooks:        v.snapshot.worstHooks,
		HookCount:    len(v.snapshot.Hooks),
		Withheld:     v.listWithheld(v.snapshot.withheld),
	}, nil
}

// ownProblems lists those of the ledger's problems that belong on a page.
func ownProblems(v *visit, isOwn func(view.Problem) bool) problemList {
	return listProblems(v, slices.DeleteFunc(slices.Clone(v.snapshot.Problems), func(p view.Problem) bool { return !isOwn(p) }))
}

// listProblems leaves out the links that lead to the page itself.
func listProblems(v *visit, problems []view.Problem) problemList {
	shown := firstOf(problems, listedProblems)
	list := problemList{NotShown: len(problems) - len(shown)}
	for _, p := range shown {
		list.Cards = append(list.Cards, problemCard{
			ProblemWords: report.WordProblem(p, v.snapshot.Time),
			Key:          fmt.Sprint(p.Kind, " ", p.Receiver, " ", p.Hook.ID, " ", p.Destination.Name),
			Cause:        cmp.Or(v.visibleError(p.Cause), v.lastErrorOf(p.Destination.Health)),
			Problem:      p,
			Links:        slices.DeleteFunc(linksOf(p), func(to link) bool { return "./"+to.URL == v.here() }),
		})
	}
	return list
}

func linksOf(p view.Problem) []link {
	if name := url.QueryEscape(p.Destination.Name); name != "" {
		links := []link{{Label: "Open destination", URL: "destination?name=" + name}}
		if p.Kind == view.ProblemDeadLetters {
			links = append(links, link{Label: "Retry…", URL: "actions/new?do=retry&destination=" + name})
		}
		if p.Kind == view.ProblemPaused {
			links = append(links, link{Label: "Resume…", URL: "actions/new?do=resume&destination=" + name})
		}
		return links
	}
	var (
		links []link
		scope string // the query that chooses the problem's hooks
	)
	switch {
	case p.Hook.ID != 0 && p.OtherHooks == 0:
		scope = fmt.Sprint("hook=", p.Hook.ID)
		links = []link{{Label: "Open hook", URL: fmt.Sprint("hooks/", p.Hook.ID)}}
	case p.Receiver != "":
		scope = "receiver=" + url.QueryEscape(p.Receiver)
		links = []link{{Label: "Open receiver", URL: "receivers/" + url.PathEscape(p.Receiver)}}
	case p.Hook.ID != 0:
		links = []link{{Label: "Open hooks", URL: "hooks"}}
	}
	if p.Unwanted.Narrows() {
		query := url.Values{"do": {string(ledger.ActionForget)}, "receiver": p.Unwanted.Receivers}
		for _, id := range p.Unwanted.HookIDs {
			query.Add("hook", fmt.Sprint(id))
		}
		links = append(links, link{Label: "Forget…", URL: "actions/new?" + query.Encode()})
	}
	switch p.Kind {
	case view.ProblemGaps:
		return append([]link{{Label: "Open gaps", URL: "gaps?" + scope}}, links...)
	case view.ProblemHookDown, view.ProblemExpiring, view.ProblemPending:
		return append(links, link{Label: "Pending deliveries", URL: "deliveries?state=pending&" + scope})
	default:
		return links
	}
}
