// Package alert tells people before an event is lost. What is firing is worked
// out from the ledger, and each change to it commits together with its messages
// in the outbox. So an alert is sent once, survives a crash or a channel that is
// down, and resolves when its cause ends.
package alert

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	// toldApart is the most hooks that each get a message of their own when a kind fires for them together.
	toldApart = 5
	// In a long outage every pass opens new gaps. After freeRepeats messages, they are told together once in repeatEvery.
	freeRepeats = 3
	repeatEvery = time.Hour
)

// Raise fires what a run has found and resolves what has ended, on each channel.
func Raise(ctx context.Context, l *ledger.Ledger, channels []string, passes []reconciler.HookReport, now ledger.Time) error {
	if len(channels) == 0 {
		return nil // so that a channel which is added later hears of what is still wrong
	}
	hooks, err := health.All(ctx, l, now)
	if err != nil {
		return err
	}
	conditions, err := deadLetters(ctx, l)
	if err != nil {
		return err
	}
	for _, hook := range hooks {
		conditions = append(conditions, hookConditions(hook, passes)...)
	}
	return commit(ctx, l, channels, conditions, func(Kind) bool { return true }, now)
}

// RaiseDeadLetters is Raise for a process that only relays.
func RaiseDeadLetters(ctx context.Context, l *ledger.Ledger, channels []string, now ledger.Time) error {
	conditions, err := deadLetters(ctx, l)
	if err != nil || len(channels) == 0 {
		return err
	}
	return commit(ctx, l, channels, conditions, func(kind Kind) bool { return kind == DeadLetters }, now)
}

func commit(ctx context.Context, l *ledger.Ledger, channels []string, conditions []condition, judged func(Kind) bool, now ledger.Time) error {
	return l.ChangeAlerts(ctx, func(firing []ledger.Alert) (_ []ledger.Alert, rows []ledger.OutboxRow) {
		firing, messages := resolve(firing, conditions, judged)
		firing, fired := fire(firing, conditions, now)
		for _, message := range append(messages, fired...) {
			message.Time = now
			body, _ := json.Marshal(message) // plain numbers and strings
			for _, channel := range channels {
				rows = append(rows, ledger.OutboxRow{
					Destination: channel, Event: "alert." + string(message.Kind), Body: string(body), Series: channel + " " + message.Incident, CreatedAt: now,
				})
			}
		}
		return firing, rows
	})
}

// resolve drops the alerts whose cause has ended. An incident is resolved with the last of its alerts.
func resolve(firing []ledger.Alert, conditions []condition, judged func(Kind) bool) (still []ledger.Alert, messages []Message) {
	var ended []ledger.Alert
	for _, a := range firing {
		if !judged(Kind(a.Kind)) || slices.ContainsFunc(conditions, func(c condition) bool { return c.is(a) }) {
			still = append(still, a)
		} else {
			ended = append(ended, a)
		}
	}
	for _, incident := range groupBy(ended, func(a ledger.Alert) string { return a.Incident }) {
		if !slices.ContainsFunc(still, func(a ledger.Alert) bool { return a.Incident == incident[0].Incident }) {
			messages = append(messages, resolved(incident))
		}
	}
	return still, messages
}

// fire starts incidents for what is new, and tells again of incidents that have new gaps.
func fire(firing []ledger.Alert, conditions []condition, now ledger.Time) (_ []ledger.Alert, messages []Message) {
	var fresh, repeated []condition
	for _, c := range conditions {
		known := slices.IndexFunc(firing, c.is)
		sameCause := slices.IndexFunc(firing, func(a ledger.Alert) bool { return c.cause != "" && a.Cause == c.cause })
		switch {
		case !c.mayFire:
		case known >= 0:
			if a := &firing[known]; c.news > a.NewsAt && (a.Repeats < freeRepeats || now.Sub(a.NewsAt) >= repeatEvery) {
				a.NewsAt, a.Repeats, c.incident = c.news, a.Repeats+1, a.Incident
				repeated = append(repeated, c)
			}
		case sameCause >= 0:
			firing = append(firing, c.alert(firing[sameCause].Incident))
		default:
			fresh = append(fresh, c)
		}
	}
	for _, group := range groupBy(repeated, func(c condition) string { return c.incident }) {
		messages = append(messages, describe(group, group[0].incident))
	}
	for _, group := range incidents(fresh) {
		incident := "hookmend-" + string(group[0].kind) + "-" + strings.ToLower(rand.Text())
		for _, c := range group {
			firing = append(firing, c.alert(incident))
		}
		messages = append(messages, describe(group, incident))
	}
	return firing, messages
}

// incidents puts together the conditions of one kind that share a cause, or that are too many to tell apart.
func incidents(fresh []condition) (groups [][]condition) {
	for _, ofKind := range groupBy(fresh, func(c condition) string { return string(c.kind) }) {
		apart := groupBy(ofKind, func(c condition) string {
			if c.cause != "" {
				return c.cause
			}
			return c.subject
		})
		if len(apart) > toldApart {
			apart = [][]condition{ofKind}
		}
		groups = append(groups, apart...)
	}
	return groups
}

// groupBy keeps the order in which keys first appear.
func groupBy[T any](items []T, key func(T) string) (groups [][]T) {
	index := map[string]int{}
	for _, item := range items {
		i, seen := index[key(item)]
		if !seen {
			i, index[key(item)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}
