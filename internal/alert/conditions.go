package alert

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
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
	Withheld    Kind = "withheld" // only ever a notice

	DestinationDown Kind = "destination_down"
	Credential      Kind = "credential"
	Ledger          Kind = "ledger"
)

// kindOfProblem has the kinds of problem that become alerts once they have lasted.
var kindOfProblem = map[view.ProblemKind]Kind{
	view.ProblemHookDown:        Down,
	view.ProblemUnreadable:      Unreadable,
	view.ProblemDisabled:        Unreadable,
	view.ProblemGone:            Unreadable,
	view.ProblemExpiring:        Expiring,
	view.ProblemGaps:            Gap,
	view.ProblemDeadLetters:     DeadLetters,
	view.ProblemDestinationDown: DestinationDown,
	view.ProblemTokenExpiring:   Credential,
}

// condition is a cause for alarm that holds now: a problem that has lasted, or the failure of this run.
type condition struct {
	kind          Kind
	subject, name string
	cause         string        // conditions that share one are one incident
	since         ledger.Time   // when it began or, for gaps and dead letters, last got worse
	after         time.Duration // how long it must last before it fires, for a condition whose start the ledger lacks
	backlog       int           // for Down, the hook's pending deliveries and gaps
	// mayFire is set if this run, through its own filters, saw the condition too.
	mayFire bool

	hook        ledger.Hook // unless it is about a destination or a scope
	policy      ledger.Policy
	destination view.Destination
	details     *details // nil until a message needs them
}

// details is what a message says of a condition, beyond that it holds.
type details struct {
	digest   ledger.Digest       // of what the condition is about
	standing ledger.Standing     // of its hook
	unlogged []view.AuditedEvent // for Gap, the first few of that kind
}

func (c *condition) key() key { return key{subject: c.subject, kind: c.kind} }

func (c *condition) hasHook() bool { return c.hook.ID != 0 }

func subjectOf(hook *ledger.Hook) string { return fmt.Sprint("hook ", hook.ID) }

// addHooks notes who owns each hook's alerts, and adds the conditions of the receiver's own hooks that the run selects.
func (r *round) addHooks(ctx context.Context, l *ledger.Ledger, run reconciler.Report) error {
	fleet, err := view.ReadFleet(ctx, l, view.Scope{}, r.now)
	if err != nil {
		return err
	}
	newestGaps, err := l.NewestGaps(ctx, r.now)
	passes := make(map[int64]*reconciler.HookReport, len(run.Hooks))
	for i := range run.Hooks {
		passes[run.Hooks[i].Hook.ID] = &run.Hooks[i]
	}
	r.noteRetired(fleet)
	r.hookOwners = make(map[string]owner, len(fleet.Hooks))
	r.selected = make(map[string]*view.Hook, len(passes))
	for _, h := range fleet.Hooks {
		r.hookOwners[subjectOf(h.Record)] = ownerOfHook(h)
		pass := passes[h.Record.ID]
		if pass == nil || pass.ByHand || h.Receiver != r.receiver.Name {
			continue
		}
		r.selected[subjectOf(h.Record)] = h
		for _, p := range h.Problems {
			if p.HasLasted {
				r.conditions = append(r.conditions, hookCondition(h, p, newestGaps[h.Record.ID], pass))
			}
		}
	}
	return err
}

// hookCondition takes this run's report on the hook.
func hookCondition(h *view.Hook, p view.Problem, newestGap ledger.Time, pass *reconciler.HookReport) condition {
	c := condition{kind: kindOfProblem[p.Kind], subject: subjectOf(h.Record), name: h.String(), cause: p.Cause, hook: *h.Record, policy: *h.Policy}
	switch c.kind {
	case Down:
		c.since = p.Since
		c.backlog = h.Pending + h.Gaps
		c.mayFire = pass.DownSince > 0
	case Expiring:
		c.mayFire = pass.Expiring.Count > 0
	case Gap:
		c.since = newestGap
		c.mayFire = pass.Gaps() > 0 && newestGap > 0
	case Credential:
		c.since = p.TokenExpiresAt
		c.cause = "a token that expires at " + p.TokenExpiresAt.String()
		c.mayFire = true
	default:
		c.since = h.Record.TroubleSince
		c.mayFire = true
	}
	return c
}

// downSubject starts the subject of a destination_down alert.
const downSubject = "sending to "

// addDestinations adds the dead letters of a named receiver's own channels, or else those of every other destination.
// For serve, it also adds the destinations that are down.
func (r *round) addDestinations(ctx context.Context, l *ledger.Ledger) error {
	destinations, err := view.ReadDestinations(ctx, l, r.now)
	var down []condition
	for _, d := range destinations {
		for _, p := range d.Problems() {
			c := condition{kind: kindOfProblem[p.Kind], name: d.Name, since: p.Since, destination: d}
			switch h := d.Health; {
			case c.kind == DestinationDown && r.isServe && !ledger.IsAlertChannel(d.Name):
				// A pause starts no incident and ends none. After it, the destination gets another try before anybody is paged.
				isConfirmed := h.LastErrorAt >= h.DownAt || h.HeldUntil > 0 || h.UntriedSince > 0
				c.subject = downSubject + d.Name
				c.mayFire = h.PausedSince == 0 && isConfirmed
				down = append(down, c)
			case c.kind == DeadLetters && ledger.ReceiverOfChannel(d.Name) == r.receiver.Name:
				c.subject = "destination " + d.Name
				c.mayFire = true
				// A channel's dead letters are told only once, because each message about them could become another.
				if !ledger.IsAlertChannel(d.Name) {
					if c.since, err = l.NewestDeadLetterAt(ctx, d.Name); err != nil {
						return err
					}
				}
				r.conditions = append(r.conditions, c)
			}
		}
	}
	r.conditions = append(r.conditions, down...)
	return err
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

// readDetails gives each condition its details. The hooks share their queries.
func readDetails(ctx context.Context, l *ledger.Ledger, conditions []*condition, now ledger.Time) error {
	hooks := map[int64]ledger.Hook{}
	for _, c := range conditions {
		if c.hasHook() {
			hooks[c.hook.ID] = c.hook
		}
	}
	standings, err := l.SurveyHooks(ctx, slices.Collect(maps.Values(hooks)), now, nil)
	if err != nil {
		return err
	}
	for _, c := range conditions {
		c.details = &details{}
		if c.hasHook() {
			c.details.standing = *standings[c.hook.ID]
		}
		if err := c.completeDetails(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

func (c *condition) completeDetails(ctx context.Context, l *ledger.Ledger) (err error) {
	d := c.details
	switch c.kind {
	case Down:
		d.digest = d.standing.Stalled
	case Expiring:
		d.digest = d.standing.Expiring
	case Gap:
		d.digest = d.standing.Lost
		d.unlogged, err = describeFacts(ctx, l, c.hook.ID, d.standing.Unlogged.GUIDs)
	case Credential: // it is about no delivery
	case DestinationDown:
		d.digest.Count = c.destination.Depth + c.destination.Dead
		d.digest.Saved = d.digest.Count
	case DeadLetters:
		d.digest, err = sampleDeadLetters(ctx, l, c.name)
		d.digest.Count = c.destination.Dead
		d.digest.Saved = d.digest.Count
	default:
		d.digest = d.standing.Pending
	}
	return err
}

// describeFacts describes a hook's facts with these GUIDs, oldest first.
func describeFacts(ctx context.Context, l *ledger.Ledger, hookID int64, guids []string) (events []view.AuditedEvent, err error) {
	found, err := l.Facts(ctx, guids)
	slices.SortFunc(found, func(a, b ledger.Fact) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.GUID, b.GUID)) })
	for _, f := range found {
		if f.HookID == hookID {
			events = append(events, view.AuditedEventOf(f, ledger.Dismissal{}))
		}
	}
	return events, err
}

// sampleDeadLetters sums up the first batch of a destination's dead letters, which is sample enough.
func sampleDeadLetters(ctx context.Context, l *ledger.Ledger, destination string) (digest ledger.Digest, err error) {
	for letters, err := range l.DeadLetters(ctx, destination) {
		for _, letter := range letters {
			digest.Events.Add(letter.Event, 1)
			digest.Causes.Add(letter.LastError, 1)
			if letter.GUID != "" {
				digest.Merge(ledger.Digest{GUIDs: []string{letter.GUID}})
			}
		}
		return digest, err
	}
	return digest, nil
}
