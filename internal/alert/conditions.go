package alert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/internal/view/health"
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

	DestinationDown Kind = "destination_down"
)

// condition is a cause for alarm that holds now, by the ledger.
type condition struct {
	kind          Kind
	subject, name string
	cause         string        // conditions that share one are one incident
	since         ledger.Time   // when it began or, for gaps and dead letters, last got worse
	after         time.Duration // how long it must last before it fires, for a condition whose start the ledger lacks
	// mayFire is set if this run looked at the subject and, through its own filters, saw the condition too.
	mayFire bool

	hook        health.Hook            // unless it is about a destination or a scope
	destination view.DestinationHealth // for DestinationDown
	digest      reconciler.Digest
	unlogged    []view.AuditedEvent // for Gap, the first few of that kind
}

func (c *condition) key() key { return key{subject: c.subject, kind: c.kind} }

func (c *condition) hasHook() bool { return c.hook.Hook.ID != 0 }

func subjectOf(hook ledger.Hook) string { return fmt.Sprint("hook ", hook.ID) }

// hookConditions returns what holds for a hook. pass is this run's report on it, or nil if the run did not look at it.
func hookConditions(h health.Hook, unlogged []view.AuditedEvent, pass *reconciler.HookReport) (conditions []condition) {
	var seen reconciler.Standing
	if pass != nil {
		seen = pass.Standing
	}
	add := func(c condition) {
		c.subject = subjectOf(h.Hook)
		c.name = h.Hook.String()
		c.hook = h
		conditions = append(conditions, c)
	}
	if h.DownSince > 0 {
		add(condition{kind: Down, digest: h.Stalled, mayFire: seen.DownSince > 0})
	}
	if h.Troubled() {
		trouble := condition{kind: Unreadable, digest: h.Pending, mayFire: pass != nil, since: h.Hook.TroubleSince}
		if h.Hook.Trouble == ledger.Unreadable {
			trouble.cause = h.Hook.TroubleDetail
		}
		add(trouble)
	}
	if h.Expiring.Count > 0 {
		add(condition{kind: Expiring, digest: h.Expiring, mayFire: seen.Expiring.Count > 0})
	}
	if h.Gaps() > 0 {
		add(condition{kind: Gap, digest: h.Lost, unlogged: unlogged, mayFire: seen.Gaps() > 0 && h.NewestGap > 0, since: h.NewestGap})
	}
	return conditions
}

const scopeSubject = "scope "

// runFailure is the condition of a run that cannot do its work: it cannot find its hooks, read their receipts or have its requests accepted.
// It leaves out a failure that makes known hooks unreadable, since those hooks' own alerts report it.
func runFailure(run reconciler.Report, runOwner owner, after time.Duration) []condition {
	anyGone := false
	var details []string
	failures := slices.Clone(run.Failures)
	for _, pass := range run.Hooks {
		anyGone = anyGone || pass.Hook.Trouble == ledger.Gone
		if pass.Hook.Trouble == ledger.Unreadable {
			details = append(details, pass.Hook.TroubleDetail)
		} else if pass.Err != nil {
			failures = append(failures, reconciler.Failure{Subject: pass.Hook.String(), Err: pass.Err})
		}
	}
	slices.Sort(details)
	details = slices.Compact(details)

	var names, causes []string
	for _, failure := range failures {
		cause := failure.Err.Error()
		toldOfAHook := slices.ContainsFunc(details, func(detail string) bool { return strings.Contains(cause, detail) })
		if toldOfAHook || anyGone && failure.Subject == "" {
			continue
		}
		names = append(names, cmp.Or(failure.Subject, "reconcile"))
		causes = append(causes, cause)
	}
	if len(names) == 0 {
		return nil
	}
	return []condition{{
		kind:    Unreadable,
		subject: scopeSubject + string(runOwner),
		name:    text.Some(names, 3),
		cause:   causes[0],
		after:   after,
		mayFire: true,
	}}
}

func digestOf(letter ledger.Letter) reconciler.Digest {
	d := reconciler.Digest{Events: reconciler.Tally{{Name: letter.Event, Count: 1}}, Causes: reconciler.Tally{{Name: letter.LastError, Count: 1}}}
	if letter.GUID != "" {
		d.GUIDs = []string{letter.GUID}
	}
	return d
}

// downSubject starts the subject of a destination_down alert.
const downSubject = "sending to "

// RaiseForServe fires and resolves the alerts about destinations. It leaves named receivers' channels to those receivers.
// It judges by the ledger alone, so replicas agree even while their settings differ.
func RaiseForServe(ctx context.Context, l *ledger.Ledger, channels []string, now ledger.Time) error {
	if len(channels) == 0 {
		return nil
	}
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return err
	}
	dead, err := deadLetters(ctx, l, backlogs, "")
	if err != nil {
		return err
	}
	down, err := destinationsDown(ctx, l, backlogs, now)
	if err != nil {
		return err
	}
	r := round{conditions: append(dead, down...), channels: channels, now: now, isServe: true}
	return l.ChangeAlerts(ctx, r.decide)
}

// destinationsDown returns a condition for each destination that has taken nothing for its down-after.
func destinationsDown(ctx context.Context, l *ledger.Ledger, backlogs []ledger.Backlog, now ledger.Time) ([]condition, error) {
	healthOf, err := view.HealthOfDestinations(ctx, l, backlogs, now)
	if err != nil {
		return nil, err
	}
	var conditions []condition
	for _, backlog := range backlogs {
		name := backlog.Destination
		h := healthOf[name]
		if !h.IsDown || channel.IsAlert(name) {
			continue
		}
		// A pause starts no incident and ends none. After it, the destination gets another try before anybody is paged.
		isConfirmed := h.LastErrorAt >= h.DownAt || h.HeldUntil > 0
		c := condition{
			kind:        DestinationDown,
			subject:     downSubject + name,
			name:        name,
			since:       h.FailingSince,
			mayFire:     h.PausedSince == 0 && isConfirmed,
			destination: h,
		}
		c.digest.Count = backlog.Depth + backlog.Dead
		c.digest.Saved = c.digest.Count
		conditions = append(conditions, c)
	}
	return conditions, nil
}

// deadLetters returns a condition for each of a named receiver's own channels that has dead letters.
// With no name, it does so for every other destination.
func deadLetters(ctx context.Context, l *ledger.Ledger, backlogs []ledger.Backlog, receiver string) ([]condition, error) {
	var conditions []condition
	for _, backlog := range backlogs {
		if backlog.Dead == 0 || channel.ReceiverOf(backlog.Destination) != receiver {
			continue
		}
		c, err := deadLettersOf(ctx, l, backlog)
		if err != nil {
			return nil, fmt.Errorf("read the dead letters: %w", err)
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

func deadLettersOf(ctx context.Context, l *ledger.Ledger, backlog ledger.Backlog) (condition, error) {
	name := backlog.Destination
	c := condition{kind: DeadLetters, subject: "destination " + name, name: name, mayFire: true}
	for letters, err := range l.DeadLetters(ctx, name) {
		if err != nil {
			return c, err
		}
		for _, letter := range letters {
			c.digest.Merge(digestOf(letter))
		}
		break // the first batch is sample enough
	}
	c.digest.Count = backlog.Dead
	c.digest.Saved = backlog.Dead
	if channel.IsAlert(name) {
		// Its dead letters are told only once, because each message about them could become another.
		return c, nil
	}
	var err error
	c.since, err = sqldb.First[ledger.Time](sqldb.Of(l).Read(ctx), `
		SELECT COALESCE(max(tried_at), 0) FROM hookmend_outbox WHERE state = 'dead' AND destination = ?`, name)
	return c, err
}

// firstUnlogged describes the first few of a hook's unlogged gaps.
func firstUnlogged(ctx context.Context, l *ledger.Ledger, h health.Hook) ([]view.AuditedEvent, error) {
	found, err := l.Facts(ctx, h.Unlogged.GUIDs)
	slices.SortFunc(found, func(a, b ledger.Fact) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.GUID, b.GUID)) })
	var events []view.AuditedEvent
	for _, f := range found {
		if f.HookID == h.Hook.ID {
			events = append(events, view.AuditedEventOf(f, ledger.Dismissal{}))
		}
	}
	return events, err
}
