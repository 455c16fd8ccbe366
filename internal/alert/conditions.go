package alert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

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
