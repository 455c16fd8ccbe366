package alert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Status says whether a message starts an incident or ends it.
type Status string

// The statuses.
const (
	Firing   Status = "firing"
	Resolved Status = "resolved"
	Notice   Status = "notice" // it starts nothing, so no message ends it
)

// namedHooks is the most hooks that a message lists.
const namedHooks = 20

// Message is what the generic webhook gets, and what the other channels are worded from.
type Message struct {
	Incident    string         `json:"incident"` // the same in every message about it
	Kind        Kind           `json:"kind"`
	Status      Status         `json:"status"`
	Receiver    string         `json:"receiver,omitempty"`
	Time        ledger.Time    `json:"time"`
	Summary     string         `json:"summary"`
	Text        string         `json:"text"` // all of the below, in lines for people
	Hooks       []view.HookRef `json:"hooks"`
	HookCount   int            `json:"hook_count"`
	Destination string         `json:"destination"`
	Count       int            `json:"count"`
	BlindGaps   int            `json:"blind_gaps"`
	Events      []ledger.Share `json:"events"`
	GUIDs       []string       `json:"guids"`
	Deadline    ledger.Time    `json:"deadline"`
	Saved       int            `json:"payloads_saved"`
	Cause       string         `json:"cause"`
	Next        string         `json:"next"`

	// Repositories is set for organization and App hooks, whose own names do not say what is affected.
	Repositories []ledger.Share `json:"repositories,omitempty"`

	// UnloggedGaps counts the gaps that the audit found, which Count leaves out. Unlogged has the first few.
	UnloggedGaps int                 `json:"unlogged_gaps,omitempty"`
	Unlogged     []view.AuditedEvent `json:"unlogged,omitempty"`

	view.Withheld
}

func newMessage(kind Kind, status Status, incident, summary string) Message {
	return Message{
		Incident: incident, Kind: kind, Status: status, Summary: summary, Text: summary,
		Hooks: []view.HookRef{}, Events: []ledger.Share{}, GUIDs: []string{},
	}
}

// headline names what a message is about, and its receiver if that has a name.
func headline(names []string, receiver reconciler.Receiver) string {
	if receiver.Name == "" {
		return text.Some(names, 3)
	}
	return "receiver " + receiver.Name + ": " + text.Some(names, 3)
}

func namesOf(alerts []ledger.Alert) (names []string) {
	for _, a := range alerts {
		names = append(names, a.Name)
	}
	return names
}

func resolved(alerts []ledger.Alert, receiver reconciler.Receiver) Message {
	kind := Kind(alerts[0].Kind)
	ending := map[Kind]string{ //nolint:gosec // words about a token, and not one
		Down:        "no longer down",
		Unreadable:  "readable and active again, or no longer watched",
		Expiring:    "nothing pending expires within a day",
		Gap:         "no open gaps",
		DeadLetters: "no dead letters",

		DestinationDown: "something got through, or nothing is left to send",
		Credential:      "the GitHub token is replaced, or no longer about to expire",
	}[kind]
	return newMessage(kind, Resolved, alerts[0].Incident, text.Clean("Resolved: "+headline(namesOf(alerts), receiver)+": "+ending))
}

// describe words one message for conditions of one kind.
func describe(group []*condition, incident string, receiver reconciler.Receiver, now ledger.Time) Message {
	var (
		first  = group[0]
		m      = newMessage(first.kind, Firing, incident, "")
		digest ledger.Digest
		names  []string
	)
	for _, c := range group {
		digest.Merge(c.details.digest)
		names = append(names, c.name)
		if c.kind == Gap {
			m.BlindGaps += len(c.details.standing.Blind)
			m.UnloggedGaps += c.details.standing.Unlogged.Count
			m.Unlogged = append(m.Unlogged, c.details.unlogged[:min(len(c.details.unlogged), namedUnlogged-len(m.Unlogged))]...)
			digest.Merge(c.details.standing.Unlogged)
		}
		if c.hasHook() && len(m.Hooks) < namedHooks {
			m.HookCount = len(group)
			m.Hooks = append(m.Hooks, view.RefOf(c.hook))
		}
		m.Deadline = ledger.Earliest(m.Deadline, c.deadline(now))
	}
	m.Count = digest.Count - m.UnloggedGaps
	m.Saved = digest.Saved
	m.Events = digest.Events.Sorted()
	m.Repositories = digest.Repositories.Sorted()
	m.GUIDs = append(m.GUIDs, digest.GUIDs...)
	m.Cause = text.Clean(cmp.Or(first.cause, first.hook.TroubleDetail, digest.Causes.String()))
	if m.Kind == DeadLetters || m.Kind == DestinationDown {
		m.Destination = first.name
	}
	if m.Kind == DestinationDown {
		// The answer's body stays in the ledger. An application's error page is not for a chat room.
		m.Cause = text.Clean(first.destination.Health.LastError)
		if first.destination.Health.UntriedSince > 0 {
			m.Cause = view.UntriedCure
		}
	}
	m.Summary = text.Clean(headline(names, receiver) + ": " + m.problem(first))
	m.Next = m.nextCommand(first, receiver, now)
	m.Text = m.lines(digest)
	return m
}

// deadline is when the first thing that can still be saved is lost.
func (c *condition) deadline(now ledger.Time) ledger.Time {
	ofPending := c.details.standing.Pending.EarliestExpiry
	switch {
	case c.kind == Credential:
		return c.since
	case c.kind == Unreadable:
		return ledger.Earliest(ofPending, cmp.Or(c.hook.Reading.Coverage.To, c.hook.TroubleSince).Add(c.policy.Window))
	case c.kind == Gap && c.details.digest.EarliestExpiry > now:
		return c.details.digest.EarliestExpiry
	}
	return ofPending
}

// problem says in a few words what is wrong.
func (m Message) problem(first *condition) string {
	deliveries := text.Count(m.Count, "delivery")
	switch m.Kind {
	case Down:
		return fmt.Sprintf("down since %s, with %s unsettled", first.since, deliveries)
	case Unreadable:
		if !first.hasHook() {
			return "runs keep failing, so deliveries may be going unrecovered"
		}
		return fmt.Sprintf("%s since %s", first.hook.Trouble, first.hook.TroubleSince)
	case DestinationDown:
		return fmt.Sprintf("destination down since %s, with %s not taken", first.since, text.Count(m.Count, "event"))
	case Credential:
		return fmt.Sprintf("the GitHub token expires at %s, and nothing is recovered after that", first.since)
	case Expiring:
		return deliveries + " will expire within 24 hours"
	case Gap:
		kinds := deliveries + ", " + text.Count(m.BlindGaps, "blind range")
		if m.UnloggedGaps > 0 {
			kinds += ", " + text.Count(m.UnloggedGaps, "unlogged event")
		}
		return fmt.Sprintf("%s (%s)", text.Count(m.Count+m.BlindGaps+m.UnloggedGaps, "open gap"), kinds)
	default:
		return text.Count(m.Count, "dead letter") + " in the outbox"
	}
}

func (m Message) lines(digest ledger.Digest) string {
	lines := []string{m.Summary}
	add := func(label, value string) {
		if value != "" {
			lines = append(lines, text.Clean(label+": "+value))
		}
	}
	add("Cause", m.Cause)
	add("Events", digest.Events.String())
	add("Repositories", digest.Repositories.String())
	add("GUIDs", strings.Join(m.GUIDs, ", "))
	for _, event := range m.Unlogged {
		add("No delivery can be found", describeUnlogged(event))
	}
	if m.Deadline > 0 {
		add("Deadline", m.Deadline.String())
	}
	if m.Count > 0 {
		add("Payloads saved", fmt.Sprintf("%d of %d", m.Saved, m.Count))
	}
	switch m.Kind {
	case Down, Expiring:
		add("Next, once the receiver is mended", m.Next)
	case Credential:
		add("Next, once the token is replaced", m.Next)
	default:
		add("Next", m.Next)
	}
	return strings.Join(lines, "\n")
}

// nextCommand is what to run about a message, whose first condition is given.
// For a named receiver it names the file, which brings the ledger, the receipts and the filters.
func (m Message) nextCommand(first *condition, receiver reconciler.Receiver, now ledger.Time) string {
	// A condition without a hook still has its receiver.
	owned := first.hook
	owned.Receiver = receiver.Name
	owned.ConfigFile = receiver.ConfigFile
	suggest := func(command string, args ...string) string {
		return "hookmend " + view.RefOf(owned).Suggest(command, args...)
	}
	switch {
	case m.Kind == DeadLetters:
		return suggest("outbox", "--dead")
	case m.Kind == DestinationDown:
		return suggest("outbox")
	case m.isCuredByRebuilding():
		return suggest("replay", "--gaps", "--rebuilt", "--to", "RECEIVER_URL")
	case m.Kind == Gap:
		return suggest("gaps")
	case !first.hasHook() && receiver.Name == "":
		return "hookmend doctor, with the flags of the scheduled run"
	case !first.hasHook() || m.Kind == Unreadable || m.Kind == Credential:
		return suggest("doctor")
	case m.HookCount > 1:
		return suggest("status")
	}
	redeliver := suggest("reconcile", "--retry-now")
	if lost := first.details.standing.Lost; lost.Saved > 0 && lost.EarliestExpiry > 0 && lost.EarliestExpiry < now {
		// What has expired is older than anything that GitHub still has, so it goes first.
		return suggest("replay", "--gaps", "--to", "RECEIVER_URL") + "; " + redeliver
	}
	return redeliver
}

// namedUnlogged is the most unlogged gaps that a message lists.
const namedUnlogged = 5

// describeUnlogged is one line of a message.
func describeUnlogged(e view.AuditedEvent) string {
	line := fmt.Sprintf("%s of %s at %s", e.Name(), cmp.Or(string(e.Subject), e.Repository), e.Time)
	if e.Obstacle != "" {
		line += " (cannot be rebuilt, because " + e.Obstacle.Reason() + ")"
	}
	if e.URL != "" {
		line += " " + e.URL
	}
	return line
}

// isCuredByRebuilding reports whether a message is about the unlogged gaps of one hook alone, and names none that cannot be rebuilt.
func (m Message) isCuredByRebuilding() bool {
	hasObstacle := slices.ContainsFunc(m.Unlogged, func(e view.AuditedEvent) bool { return e.Obstacle != "" })
	return m.UnloggedGaps > 0 && m.Count+m.BlindGaps == 0 && m.HookCount == 1 && !hasObstacle
}
