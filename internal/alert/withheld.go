package alert

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// A notice tells of withheld pushes and pull request events. Nothing is wrong, so it opens no incident and pages nobody.

// namedSubjects is the most subjects that a notice lists.
const namedSubjects = 20

// announceWithheld tells of what has been withheld since the last notice, for the hooks that a run looks after.
// A round that has no named receiver also tells of the destinations.
func (r round) announceWithheld(ctx context.Context, l *ledger.Ledger, passes []reconciler.HookReport) error {
	r.channels = slices.DeleteFunc(slices.Clone(r.channels), func(channel string) bool {
		return channel == ledger.AlertChannel(r.receiver.Name, ledger.AlertPagerDuty)
	})
	if len(r.channels) == 0 {
		return nil
	}
	events, err := r.unannounced(ctx, l, passes)
	if err != nil || len(events) == 0 {
		return err
	}
	hooks, err := view.SelectAll(ctx, l)
	if err != nil {
		return err
	}
	notices := group.By(events, ledger.StaleEvent.Recipient)
	if len(notices) > mostSeparateIncidents {
		notices = [][]ledger.StaleEvent{events}
	}
	for _, told := range notices {
		withheld, err := hooks.DescribeWithheld(ctx, told, namedSubjects, r.now)
		if err != nil {
			return err
		}
		r.rows = nil
		r.send(r.noticeOf(told, withheld, hooks), r.channels)
		if err := l.Announce(ctx, told, r.rows, r.now); err != nil {
			return err
		}
	}
	return nil
}

// unannounced leaves out the hooks and destinations that have had a notice too recently.
func (r round) unannounced(ctx context.Context, l *ledger.Ledger, passes []reconciler.HookReport) ([]ledger.StaleEvent, error) {
	isRecent, err := l.RecentlyAnnounced(ctx, r.now)
	if err != nil {
		return nil, err
	}
	query := ledger.StaleQuery{Unannounced: true}
	for _, pass := range passes {
		if !pass.ByHand && !isRecent[ledger.HookRecipient(pass.Hook.ID)] {
			query.HookIDs = append(query.HookIDs, pass.Hook.ID)
		}
	}
	destinations, err := l.Destinations(ctx, r.now)
	if err != nil {
		return nil, err
	}
	for _, d := range destinations {
		if r.receiver.Name == "" && !isRecent[ledger.DestinationRecipient(d.Name)] {
			query.Destinations = append(query.Destinations, d.Name)
		}
	}
	return l.StaleEvents(ctx, query)
}

func (r round) noticeOf(events []ledger.StaleEvent, withheld view.Withheld, hooks view.Selection) Message {
	m := newMessage(Withheld, Notice, "hookmend-withheld-"+strings.ToLower(rand.Text()), "")
	var (
		names  []string
		digest ledger.Digest
	)
	for _, ofRecipient := range group.By(events, ledger.StaleEvent.Recipient) {
		first := ofRecipient[0]
		if first.HookID == 0 {
			m.Destination = first.Destination
			names = append(names, "destination "+first.Destination)
			continue
		}
		hook := view.RefOf(hooks.Hook(first.HookID))
		names = append(names, hook.String())
		if m.HookCount++; m.HookCount <= namedHooks {
			m.Hooks = append(m.Hooks, hook)
		}
	}
	for _, e := range events {
		digest.Merge(ledger.Digest{Count: 1, Events: ledger.Tally{{Name: e.Event, Count: 1}}, GUIDs: []string{e.GUID}})
	}
	m.Count, m.Events, m.GUIDs, m.Withheld = digest.Count, digest.Events.Sorted(), digest.GUIDs, withheld
	m.Summary = text.Clean(headline(names, r.receiver) + ": withheld " + text.Count(m.Count, "event") + ", because later ones had arrived")

	lines := []string{m.Summary}
	entries, leftOut := report.WordWithheld(withheld, text.Clean)
	for _, w := range entries {
		if len(names) > 1 {
			w.What += ", for " + text.Clean(w.Recipient())
		}
		if w.Command != "" {
			w.Details = append(w.Details, report.SendAnyway+": "+w.Command)
		}
		lines = append(lines, strings.Join(append([]string{w.What}, w.Details...), "\n  "))
	}
	if leftOut > 0 {
		lines = append(lines, "And "+text.Count(leftOut, "more subject")+": see hookmend report")
	}
	m.Text = strings.Join(lines, "\n")
	m.Next = withheld.Subjects[0].Command
	return m
}
