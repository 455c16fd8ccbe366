package alert

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/internal/text"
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
	kind          Kind
	subject, name string
	cause         string        // conditions that share one are one incident
	since         ledger.Time   // when it began or, for gaps, last got worse
	after         time.Duration // how long it must be seen before it is told, where the ledger has no since
	// mayFire is set if this run looked at the subject and, through its own filters, saw the condition too.
	mayFire bool

	hook   health.Hook // unless it is about a destination or a scope
	digest reconciler.Digest
}

func (c condition) is(a ledger.Alert) bool { return a.Subject == c.subject && a.Kind == string(c.kind) }

func (c condition) hasHook() bool { return c.hook.Hook.ID != 0 }

func subjectOf(h health.Hook) string { return fmt.Sprint("hook ", h.Hook.ID) }

func hookConditions(h health.Hook, passes []reconciler.HookReport) (conditions []condition) {
	var seen reconciler.Standing
	i := slices.IndexFunc(passes, func(p reconciler.HookReport) bool { return p.Hook.ID == h.Hook.ID })
	if i >= 0 {
		seen = passes[i].Standing
	}
	add := func(holds bool, c condition) {
		if c.subject, c.name, c.hook = subjectOf(h), h.Hook.String(), h; holds {
			conditions = append(conditions, c)
		}
	}
	trouble := condition{kind: Unreadable, digest: h.Pending, mayFire: i >= 0, since: h.Hook.TroubleSince}
	if h.Hook.Trouble == ledger.Unreadable {
		trouble.cause = h.Hook.TroubleDetail
	}
	add(h.DownSince > 0, condition{kind: Down, digest: h.Stalled, mayFire: seen.DownSince > 0})
	add(h.Troubled(), trouble)
	add(h.Expiring.Count > 0, condition{kind: Expiring, digest: h.Expiring, mayFire: seen.Expiring.Count > 0})
	add(h.Gaps() > 0, condition{kind: Gap, digest: h.Lost, mayFire: seen.Gaps() > 0 && h.NewestGap > 0, since: h.NewestGap})
	return conditions
}

const scopeSubject = "scope "

func digestOfScope(scope reconciler.Scope) string {
	sum := sha256.Sum256(fmt.Append(nil, scope))
	return hex.EncodeToString(sum[:8])
}

// unlisted is the condition of a run that cannot find out which hooks it has, as with a token that was never right.
// A failure that makes known hooks unreadable is told as theirs.
func unlisted(run reconciler.Report, scope string, after time.Duration) []condition {
	var names, causes []string
	for _, f := range run.Failures {
		if !slices.ContainsFunc(run.Hooks, func(h reconciler.HookReport) bool {
			return h.Hook.Trouble == ledger.Gone && f.Subject == "" || h.Hook.Trouble == ledger.Unreadable && strings.Contains(f.Err.Error(), h.Hook.TroubleDetail)
		}) {
			names, causes = append(names, cmp.Or(f.Subject, "reconcile")), append(causes, f.Err.Error())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []condition{{kind: Unreadable, subject: scopeSubject + scope, name: text.Some(names, 3), cause: causes[0], after: after, mayFire: true}}
}

func deadLetters(ctx context.Context, l *ledger.Ledger) (conditions []condition, err error) {
	backlogs, err := l.Backlogs(ctx)
	for _, backlog := range backlogs {
		if backlog.Dead == 0 {
			continue
		}
		c := condition{kind: DeadLetters, subject: "destination " + backlog.Destination, name: backlog.Destination, mayFire: true}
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
