package alert

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Kind is what an alert is about.
type Kind string

// The kinds of alert.
const (
	Down        Kind = "down"
	Unreadable  Kind = "unreadable" // or disabled, or gone
	Expiring    Kind = "expiring"
	Gap         Kind = "gap"
	DeadLetters Kind = "dead_letters"
	Test        Kind = "test"
)

// condition is a cause for alarm that holds now, by the ledger.
type condition struct {
	kind    Kind
	subject string
	cause   string      // conditions that share one are one incident
	news    ledger.Time // when it last got worse, if that is worth another message
	// mayFire is set if this run looked at the subject and, through its own filters, saw the condition too.
	mayFire  bool
	incident string

	hook        health.Hook
	destination string
	digest      reconciler.Digest
}

func (c condition) is(a ledger.Alert) bool { return a.Kind == string(c.kind) && a.Subject == c.subject }

func (c condition) alert(incident string) ledger.Alert {
	return ledger.Alert{Subject: c.subject, Name: c.name(), Kind: string(c.kind), Incident: incident, Cause: c.cause, NewsAt: c.news}
}

func (c condition) name() string {
	if c.kind == DeadLetters {
		return c.destination
	}
	return c.hook.Hook.String()
}

func hookConditions(h health.Hook, passes []reconciler.HookReport) (conditions []condition) {
	var seen reconciler.Standing
	i := slices.IndexFunc(passes, func(p reconciler.HookReport) bool { return p.Hook.ID == h.Hook.ID })
	if i >= 0 {
		seen = passes[i].Standing
	}
	add := func(holds bool, c condition) {
		if c.subject, c.hook = fmt.Sprint("hook ", h.Hook.ID), h; holds {
			conditions = append(conditions, c)
		}
	}
	add(h.DownSince > 0, condition{kind: Down, digest: h.Stalled, mayFire: seen.DownSince > 0})
	add(h.Troubled(), condition{kind: Unreadable, digest: h.Pending, mayFire: i >= 0, cause: string(h.Hook.Trouble) + ": " + h.Hook.TroubleDetail})
	add(h.Expiring.Count > 0, condition{kind: Expiring, digest: h.Expiring, mayFire: seen.Expiring.Count > 0})
	add(h.Gaps() > 0, condition{kind: Gap, digest: h.Lost, mayFire: seen.Gaps() > 0 && h.NewestGap > 0, news: h.NewestGap})
	return conditions
}

func deadLetters(ctx context.Context, l *ledger.Ledger) (conditions []condition, err error) {
	backlogs, err := l.Backlogs(ctx)
	for _, backlog := range backlogs {
		if backlog.Dead == 0 {
			continue
		}
		c := condition{kind: DeadLetters, subject: "destination " + backlog.Destination, destination: backlog.Destination, mayFire: true}
		for letters, err := range l.DeadLetters(ctx, backlog.Destination) {
			if err != nil {
				return nil, err
			}
			for _, letter := range letters {
				c.digest.Merge(digestOf(letter))
			}
			break // the first batch is sample enough
		}
		c.digest.Count, c.digest.Saved = backlog.Dead, backlog.Dead
		conditions = append(conditions, c)
	}
	return conditions, err
}

func digestOf(letter ledger.Letter) reconciler.Digest {
	d := reconciler.Digest{Events: reconciler.Tally{{Name: letter.Event, Count: 1}}, Causes: reconciler.Tally{{Name: letter.LastError, Count: 1}}}
	if letter.GUID != "" {
		d.GUIDs = []string{letter.GUID}
	}
	return d
}
