package console

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const (
	hooksOnAPage = 50
	// chartedHooks is how many of a receiver's hooks its timeline adds up, worst first.
	chartedHooks  = 25
	listedOutages = 20
)

var errUnknownHook = notFound("No pass has read a hook with that id into this ledger.")

type hookTable struct {
	Hooks []*view.HookOverview
	Pager pager
}

type hooksPage struct {
	Name  string // what was searched for
	Table hookTable
}

func (hooksPage) title() string { return "Hooks" }

// hooksWhere returns the snapshot's hooks that are wanted, worst first.
func (s *snapshot) hooksWhere(isWanted func(*view.HookOverview) bool) (wanted []*view.HookOverview) {
	for i := range s.Hooks {
		if isWanted(&s.Hooks[i]) {
			wanted = append(wanted, &s.Hooks[i])
		}
	}
	return wanted
}

func (c *Console) hooks(v *visit) (hooksPage, error) {
	p := hooksPage{Name: strings.TrimSpace(v.URL.Query().Get("name"))}
	name := strings.ToLower(p.Name)
	matching := v.snapshot.hooksWhere(func(h *view.HookOverview) bool {
		return name == "" || strings.Contains(strings.ToLower(h.Name), name) || strconv.FormatInt(h.ID, 10) == name
	})
	p.Table.Hooks, p.Table.Pager = pageOf(v, matching, hooksOnAPage)
	return p, nil
}

// history is the timeline and the outages of some hooks.
type history struct {
	Chart   chart
	Outages []outage
	// NamesHooks is set if there is more than one hook.
	NamesHooks bool
}

type outage struct {
	ledger.Outage
	Hook view.HookRef
}

// historyOf adds up hooks. scope is the filter that chooses their deliveries.
func historyOf(hooks []view.HookStatus, scope url.Values) history {
	h := history{Chart: chartOf(hooks, scope), NamesHooks: len(hooks) > 1}
	for _, hook := range hooks {
		for _, o := range hook.Outages {
			h.Outages = append(h.Outages, outage{Outage: o, Hook: hook.HookRef})
		}
	}
	slices.SortStableFunc(h.Outages, func(a, b outage) int { return cmp.Compare(b.Start, a.Start) })
	h.Outages = firstOf(h.Outages, listedOutages)
	return h
}

type hookPage struct {
	Hook     view.HookStatus
	Problems problemList
	History  history
}

func (p hookPage) title() string { return p.Hook.String() }

func (c *Console) hook(v *visit) (hookPage, error) {
	id, _ := strconv.ParseInt(v.PathValue("id"), 10, 64) // no hook has the id 0
	found := v.snapshot.hooksWhere(func(h *view.HookOverview) bool { return h.ID == id })
	if len(found) == 0 {
		return hookPage{}, errUnknownHook
	}
	statuses, err := v.snapshot.Directory.ReadHooks(v.Context(), c.Ledger, found[:1], chartTime())
	if err != nil {
		return hookPage{}, err
	}
	problems, err := v.snapshot.ProblemsOfHook(v.Context(), c.Ledger, found[0])
	return hookPage{
		Hook:     statuses[0],
		Problems: listProblems(v, problems).withoutLinksTo(v),
		History:  historyOf(statuses, url.Values{"hook": {strconv.FormatInt(id, 10)}}),
	}, err
}

type receiverPage struct {
	Receiver view.ReceiverOverview
	Problems problemList
	History  history
	Charted  int
	Table    hookTable
}

func (p receiverPage) title() string { return "Receiver " + p.Receiver.Name }

func (c *Console) receiver(v *visit) (receiverPage, error) {
	name := v.PathValue("name")
	i := slices.IndexFunc(v.snapshot.Receivers, func(r view.ReceiverOverview) bool { return r.Name == name })
	if i < 0 {
		return receiverPage{}, notFound("No receiver with that name has run on this ledger.")
	}
	p := receiverPage{Receiver: v.snapshot.Receivers[i]}
	own := slices.DeleteFunc(slices.Clone(v.snapshot.Problems), func(problem view.Problem) bool { return problem.Receiver != name })
	p.Problems = listProblems(v, own).withoutLinksTo(v)
	p.Table.Hooks, p.Table.Pager = pageOf(v, p.Receiver.WorstFirst, hooksOnAPage)

	statuses, err := v.snapshot.Directory.ReadHooks(v.Context(), c.Ledger, firstOf(p.Receiver.WorstFirst, chartedHooks), chartTime())
	if err != nil || len(statuses) == 0 {
		return p, err
	}
	p.Charted = len(statuses)
	p.History = historyOf(statuses, url.Values{"receiver": {name}})
	return p, nil
}

// withoutLinksTo removes the links that lead to the page itself.
func (l problemList) withoutLinksTo(v *visit) problemList {
	for i, card := range l.Cards {
		l.Cards[i].Links = slices.DeleteFunc(card.Links, func(to link) bool { return "./"+to.URL == v.here() })
	}
	return l
}
