package report

import (
	"context"
	"fmt"
	"strings"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Gaps is the result of gaps.
type Gaps struct {
	Gaps []Gap `json:"gaps"`
}

// Gap is a delivery or a range that redelivery cannot bring back.
type Gap struct {
	ID         string         `json:"id"` // a GUID, or a blind gap's id
	Kind       ledger.GapKind `json:"kind"`
	Hook       HookRef        `json:"hook"`
	GUID       string         `json:"guid"`
	Time       ledger.Time    `json:"time"`
	Until      ledger.Time    `json:"until"` // of a blind gap
	Repository string         `json:"repository"`
	Event      string         `json:"event"`
	Action     string         `json:"action"`
	Saved      bool           `json:"payload_saved"`
	Reason     string         `json:"reason"`
	Cure       string         `json:"cure"`

	Delivery ledger.Delivery `json:"-"`
	Blind    ledger.BlindGap `json:"-"`
	atGitHub bool
}

// ReadGaps lists every hook's open gaps, oldest first for each.
func ReadGaps(ctx context.Context, l *ledger.Ledger, now ledger.Time) (Gaps, error) {
	found := Gaps{Gaps: []Gap{}}
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return found, err
	}
	for _, hook := range hooks {
		gaps, _, err := hookGaps(ctx, l, hook, now, -1, nil)
		if err != nil {
			return found, err
		}
		found.Gaps = append(found.Gaps, gaps...)
	}
	return found, nil
}

// hookGaps surveys a hook, and describes its blind gaps and up to limit others. visit, if set, sees every unsettled delivery.
func hookGaps(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, limit int, visit func(reconciler.Entry)) (gaps []Gap, s health.Hook, err error) {
	s, err = health.Of(ctx, l, hook, now, func(e reconciler.Entry) {
		if e.GapKind() != "" && len(gaps) != limit {
			gaps = append(gaps, deliveryGap(hook, e))
		}
		if visit != nil {
			visit(e)
		}
	})
	for i, gap := range gaps {
		if gap.Saved && hook.Kind != ledger.RepositoryHook && err == nil {
			gaps[i].Repository, err = l.PayloadRepository(ctx, gap.Delivery.ID)
		}
	}
	for _, blind := range s.Blind {
		gaps = append(gaps, Gap{
			ID: blind.ID(), Kind: ledger.Blind, Hook: RefOf(hook), Time: blind.From, Until: blind.To, Blind: blind,
			Reason: "no pass read " + text.Span(blind.To.Sub(blind.From)) + " of the log before GitHub dropped it", Cure: "dismiss " + blind.ID(),
		})
	}
	return gaps, s, err
}

func deliveryGap(hook ledger.Hook, e reconciler.Entry) Gap {
	gap := Gap{
		ID: e.GUID, Kind: e.GapKind(), Hook: RefOf(hook), GUID: e.GUID, Time: e.FirstAt, Event: e.Event, Action: e.Action,
		Saved: e.Saved, Reason: e.Reason, Cure: cure(hook, e), Delivery: e.Delivery, atGitHub: e.State != reconciler.Expired,
	}
	if hook.Kind == ledger.RepositoryHook {
		gap.Repository = hook.Name
	} else if e.RepositoryID != 0 {
		gap.Repository = fmt.Sprintf("id %d", e.RepositoryID) // the log gives no name
	}
	return gap
}

// cure is the hookmend command that closes a gap, best first: GitHub's own bytes, then the saved payload.
func cure(hook ledger.Hook, e reconciler.Entry) string {
	switch guid := text.Quote(e.GUID); {
	case e.State != reconciler.Expired:
		return fmt.Sprintf("reconcile %s --guid %s --retry-now", RefOf(hook).Flags(), guid)
	case e.Saved:
		return "replay " + guid + " --to RECEIVER_URL"
	default:
		return "dismiss " + guid
	}
}

// Text writes a table for each hook, and then the cures.
func (g Gaps) Text(p *Page) {
	var (
		hook             HookRef
		saved, exhausted int
		lost             []string
	)
	for _, gap := range g.Gaps {
		if gap.Hook != hook {
			hook = gap.Hook
			p.Line("%s", hook)
			p.Row("  ID", "KIND", "TIME", "REPOSITORY", "EVENT", "PAYLOAD")
		}
		event, payload := gap.Delivery.Name(), "not saved"
		switch {
		case gap.Kind == ledger.Blind:
			event, payload = "any, until "+gap.Until.String(), "-"
		case gap.Saved:
			payload = "saved"
		}
		switch {
		case gap.atGitHub:
			exhausted++
		case gap.Saved:
			saved++
		default:
			lost = append(lost, text.Quote(gap.ID))
		}
		p.Row("  "+gap.ID, string(gap.Kind), gap.Time.String(), gap.Repository, event, payload)
	}
	if len(g.Gaps) == 0 {
		p.Line("No open gaps.")
	} else {
		p.Line("")
		p.Line("%s.", text.Count(len(g.Gaps), "open gap"))
	}
	advise := func(n int, what, command string) {
		if n > 0 {
			p.Line("  %d %s: %s", n, what, command)
		}
	}
	advise(exhausted, "still at GitHub; once the receiver can take them", "run reconcile with --retry-now")
	advise(saved, "with the payload saved", p.command("replay --gaps --to RECEIVER_URL"))
	what, dismiss := "beyond recovery; once you have caught up another way", "dismiss --gaps"
	if len(lost) < len(g.Gaps) { // that would give up on the others too
		if dismiss = "dismiss " + strings.Join(lost[:min(len(lost), 10)], " "); len(lost) > 10 {
			what += ", for the first 10"
		}
	}
	advise(len(lost), what, p.command(dismiss))
}
