package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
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
	Hooks []*view.Hook
	Pager pager
}

type hooksPage struct {
	Name  string // what was searched for
	Table hookTable
}

func (hooksPage) title() string { return "Hooks" }

// hooksWhere returns the snapshot's hooks that are wanted, worst first.
func (s *snapshot) hooksWhere(isWanted func(*view.Hook) bool) []*view.Hook {
	return slices.DeleteFunc(slices.Clone(s.WorstFirst), func(h *view.Hook) bool { return !isWanted(h) })
}

func (c *Console) hooks(v *visit) (hooksPage, error) {
	p := hooksPage{Name: strings.TrimSpace(v.URL.Query().Get("name"))}
	name := strings.ToLower(p.Name)
	matching := v.snapshot.hooksWhere(func(h *view.Hook) bool {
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
	Withheld withheldList
}

func (p hookPage) title() string { return p.Hook.String() }

func (c *Console) hook(v *visit) (hookPage, error) {
	id, _ := strconv.ParseInt(v.PathValue("id"), 10, 64) // no hook has the id 0
	found := slices.DeleteFunc(slices.Concat(v.snapshot.WorstFirst, v.snapshot.Retired), func(h *view.Hook) bool { return h.ID != id })
	if len(found) == 0 {
		return hookPage{}, errUnknownHook
	}
	statuses, err := v.snapshot.Statuses(v.Context(), found[:1], chartTime())
	if err != nil {
		return hookPage{}, err
	}
	withheld, err := v.withheldFrom(found[:1])
	if err != nil {
		return hookPage{}, err
	}
	problems, err := v.snapshot.ProblemsOfHook(v.Context(), found[0])
	return hookPage{
		Hook:     statuses[0],
		Problems: listProblems(v, problems),
		Withheld: withheld,
		History:  historyOf(statuses, url.Values{"hook": {strconv.FormatInt(id, 10)}}),
	}, err
}

type receiverPage struct {
	Receiver view.Receiver
	Problems problemList
	History  history
	Withheld withheldList
	Charted  int
	Table    hookTable
}

func (p receiverPage) title() string { return "Receiver " + p.Receiver.Name }

func (c *Console) receiver(v *visit) (receiverPage, error) {
	name := v.PathValue("name")
	i := slices.IndexFunc(v.snapshot.Receivers, func(r view.Receiver) bool { return r.Name == name })
	if slices.Contains(v.snapshot.Chosen.ForgottenReceivers(), name) {
		return receiverPage{}, redirection{to: "deliveries?receiver=" + url.QueryEscape(name)} // only its history is left
	}
	if i < 0 {
		return receiverPage{}, notFound("No receiver with that name has run on this ledger.")
	}
	p := receiverPage{Receiver: v.snapshot.Receivers[i]}
	p.Problems = ownProblems(v, func(problem view.Problem) bool { return problem.Receiver == name })
	p.Table.Hooks, p.Table.Pager = pageOf(v, p.Receiver.WorstFirst, hooksOnAPage)

	statuses, err := v.snapshot.Statuses(v.Context(), firstOf(p.Receiver.WorstFirst, chartedHooks), chartTime())
	if err != nil || len(statuses) == 0 {
		return p, err
	}
	p.Charted = len(statuses)
	p.History = historyOf(statuses, url.Values{"receiver": {name}})
	p.Withheld, err = v.withheldFrom(p.Receiver.WorstFirst)
	return p, err
}

// chart is a timeline whose columns lead to their deliveries.
type chart struct {
	Columns []column
	Ticks   []ledger.Time
	Totals  view.Amounts
	Window  string
	// ListURL lists all deliveries of the chart's hooks. A state can be added to it.
	ListURL string
	GapsURL string
}

type column struct {
	Title, URL string
	Bars       []report.Bar
}

// chartTime is now in whole seconds, so that a column's link can name its bounds exactly.
func chartTime() ledger.Time { return ledger.At(time.Now().Truncate(time.Second).Add(time.Second)) }

// chartOf adds up the timelines that have the same window as the first. A receiver's hooks all do, once each has had a pass.
func chartOf(hooks []view.HookStatus, scope url.Values) chart {
	steps := slices.Clone(hooks[0].Timeline)
	for _, hook := range hooks[1:] {
		if hook.Timeline[0].From != steps[0].From {
			continue
		}
		for i, step := range hook.Timeline {
			steps[i].Add(step.Amounts)
			steps[i].Unread = steps[i].Unread || step.Unread
		}
	}
	width := steps[1].From.Sub(steps[0].From)
	drawn := chart{
		Columns: make([]column, len(steps)),
		Ticks:   report.Ticks(steps),
		Window:  text.Span(width * view.TimelineSteps),
		ListURL: "deliveries?" + scope.Encode(),
		GapsURL: "gaps?" + scope.Encode(),
	}
	for i, step := range steps {
		filter := maps.Clone(scope)
		filter.Set("until", typedTime(step.From.Add(width-time.Millisecond)))
		mayHoldOlder := i == 0 && step.Recovered+step.Pending+step.Lost+step.Unlogged > 0
		if mayHoldOlder {
			filter.Set("state", "recovered,pending,gap")
		} else {
			filter.Set("since", typedTime(step.From))
		}
		drawn.Columns[i] = column{Title: report.DescribeStep(step), URL: "deliveries?" + filter.Encode()}
		drawn.Totals.Add(step.Amounts)
	}
	for _, bar := range report.StackedBars(steps) {
		drawn.Columns[bar.X].Bars = append(drawn.Columns[bar.X].Bars, bar)
	}
	return drawn
}
