package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Explanation is the result of explain: a GUID's story on each hook that has it.
type Explanation struct {
	GUID       string    `json:"guid"`
	Deliveries []Story   `json:"deliveries"`
	Receipts   []Receipt `json:"receipts"` // of hookmend's own receiver
}

// Story is one delivery's history, and what happens to it next.
type Story struct {
	Hook   HookRef `json:"hook"`
	Event  string  `json:"event"`
	Action string  `json:"action"`
	reconciler.Decision
	ledger.History
	SettledAt ledger.Time    `json:"settled_at"`
	Recovered bool           `json:"recovered"`
	Gap       ledger.GapKind `json:"gap"`
	Saved     bool           `json:"payload_saved"`

	cure    string
	trouble ledger.Trouble
}

// Explain gathers all that the ledger knows of a GUID.
func Explain(ctx context.Context, l *ledger.Ledger, guid string, now ledger.Time) (Explanation, error) {
	e := Explanation{GUID: guid, Deliveries: []Story{}}
	deliveries, err := l.Deliveries(ctx, []string{guid})
	if err != nil {
		return e, err
	}
	if e.Receipts, err = readReceipts(ctx, l, guid); err != nil {
		return e, err
	}
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return e, err
	}
	for _, hook := range hooks {
		i := slices.IndexFunc(deliveries, func(d ledger.Delivery) bool { return d.HookID == hook.ID })
		if i < 0 {
			continue
		}
		entry, history, err := reconciler.Explain(ctx, l, hook, deliveries[i], now)
		if err != nil {
			return e, err
		}
		history.Requests = append([]ledger.Request{}, history.Requests...)
		e.Deliveries = append(e.Deliveries, Story{
			Hook: RefOf(hook), Event: entry.Event, Action: entry.Action, Decision: entry.Decision, History: history,
			SettledAt: entry.SettledAt, Recovered: entry.Recovered(), Gap: entry.GapKind(), Saved: entry.Saved, cure: cure(hook, entry), trouble: hook.Trouble,
		})
	}
	return e, nil
}

// Text writes each story in the order that it happened.
func (e Explanation) Text(p *Page) {
	p.Line("%s", e.GUID)
	for _, story := range e.Deliveries {
		p.Line("")
		p.Line("%s: %s", story.Hook, ledger.Delivery{Event: story.Event, Action: story.Action}.Name())
		story.timeline(p)
		p.field(string(story.State), "%s", story.Reason)
		if story.Saved {
			p.field("payload", "saved")
		}
		p.field("next", "%s", story.next(p))
	}
	for _, receipt := range e.Receipts {
		receipt.text(p)
	}
}

func (s Story) timeline(p *Page) {
	type line struct {
		order int // a request comes before the redelivery that answers it, whatever the clocks say
		cells []string
	}
	var lines []line
	redeliveries := 0
	for _, a := range s.Attempts {
		what := "first attempt"
		if a.Redelivery {
			what = "redelivery"
			redeliveries++
		}
		lines = append(lines, line{2 * redeliveries, []string{"  " + a.At.String(), what, fmt.Sprintf("%d %s", a.Code, a.Status)}})
	}
	for _, r := range s.Requests {
		lines = append(lines, line{2*r.Redeliveries + 1, []string{"  " + r.At.String(), "our request", strings.TrimSpace(string(r.Answer) + " " + r.Message)}})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.order, b.order) })
	for _, l := range lines {
		p.Row(l.cells...)
	}
}

func (s Story) next(p *Page) string {
	expires := "; GitHub drops it " + p.when(s.ExpiresAt)
	switch {
	case s.Gap != "":
		return "an open gap: " + p.command(s.cure)
	case s.trouble != "" && (s.State == reconciler.Due || s.State == reconciler.Waiting):
		return "nothing while the hook is " + string(s.trouble) + expires
	case s.State == reconciler.Due:
		return "the next pass requests it, as its allowance permits" + expires
	case s.State == reconciler.Waiting:
		return "a pass requests it again after " + p.when(s.NotBefore) + expires
	case s.State == reconciler.Unjudged:
		return "the next pass judges it" + expires
	case s.Recovered:
		return "nothing: it was recovered, and is never sent again"
	}
	return "nothing"
}
