package alert

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Status says whether a message starts an incident or ends it.
type Status string

// The statuses.
const (
	Firing   Status = "firing"
	Resolved Status = "resolved"
)

// namedHooks is the most hooks that a message lists.
const namedHooks = 20

// Message is what the generic webhook gets, and what the other channels are worded from.
type Message struct {
	Incident    string             `json:"incident"` // the same in every message about it
	Kind        Kind               `json:"kind"`
	Status      Status             `json:"status"`
	Time        ledger.Time        `json:"time"`
	Summary     string             `json:"summary"`
	Text        string             `json:"text"` // all of the below, in lines for people
	Hooks       []report.HookRef   `json:"hooks"`
	HookCount   int                `json:"hook_count"`
	Destination string             `json:"destination"`
	Count       int                `json:"count"`
	BlindGaps   int                `json:"blind_gaps"`
	Events      []reconciler.Share `json:"events"`
	GUIDs       []string           `json:"guids"`
	Deadline    ledger.Time        `json:"deadline"`
	Saved       int                `json:"payloads_saved"`
	Cause       string             `json:"cause"`
	Next        string             `json:"next"`
}

func plain(kind Kind, status Status, incident, summary string) Message {
	return Message{
		Incident: incident, Kind: kind, Status: status, Summary: summary, Text: summary,
		Hooks: []report.HookRef{}, Events: []reconciler.Share{}, GUIDs: []string{},
	}
}

func resolved(alerts []ledger.Alert) Message {
	var names []string
	for _, a := range alerts {
		names = append(names, a.Name)
	}
	kind := Kind(alerts[0].Kind)
	ending := map[Kind]string{
		Down: "no longer down", Unreadable: "readable and active again, or no longer watched", Expiring: "nothing pending expires within a day",
		Gap: "no open gaps", DeadLetters: "no dead letters",
	}[kind]
	return plain(kind, Resolved, alerts[0].Incident, text.Clean("Resolved: "+text.Some(names, 3)+": "+ending))
}

// describe words one message for conditions of one kind.
func describe(group []condition, incident string) Message {
	var (
		first  = group[0]
		m      = plain(first.kind, Firing, incident, "")
		digest reconciler.Digest
		names  []string
	)
	for _, c := range group {
		digest.Merge(c.digest)
		names = append(names, c.name)
		if c.kind == Gap {
			m.BlindGaps += len(c.hook.Blind)
		}
		if c.hasHook() && len(m.Hooks) < namedHooks {
			m.Hooks, m.HookCount = append(m.Hooks, report.RefOf(c.hook.Hook)), len(group)
		}
		m.Deadline = ledger.Earliest(m.Deadline, c.deadline())
	}
	m.Count, m.Saved, m.Events, m.GUIDs = digest.Count, digest.Saved, digest.Events.Sorted(), append(m.GUIDs, digest.GUIDs...)
	m.Cause = text.Clean(cmp.Or(first.cause, first.hook.Hook.TroubleDetail, digest.Causes.String()))
	if m.Kind == DeadLetters {
		m.Destination = first.name
	}
	m.Summary, m.Next = text.Clean(text.Some(names, 3)+": "+m.what(first)), m.next(first)
	m.Text = m.lines(digest)
	return m
}

// deadline is when the first thing that can still be saved is lost.
func (c condition) deadline() ledger.Time {
	h := c.hook
	switch c.kind {
	case Unreadable:
		return ledger.Earliest(h.Pending.EarliestExpiry, cmp.Or(h.Hook.Reading.Coverage.To, h.Hook.TroubleSince).Add(h.Policy.Window))
	case Gap:
		if c.digest.EarliestExpiry > h.Now {
			return c.digest.EarliestExpiry
		}
	default:
	}
	return h.Pending.EarliestExpiry
}

func (m Message) what(first condition) string {
	deliveries := text.Count(m.Count, "delivery")
	switch m.Kind {
	case Down:
		return fmt.Sprintf("down since %s, with %s unsettled", first.hook.DownSince, deliveries)
	case Unreadable:
		if !first.hasHook() {
			return "no hook can be listed, so none is being checked"
		}
		return fmt.Sprintf("%s since %s", first.hook.Hook.Trouble, first.hook.Hook.TroubleSince)
	case Expiring:
		return deliveries + " will expire within 24 hours"
	case Gap:
		return fmt.Sprintf("%s (%s, %s)", text.Count(m.Count+m.BlindGaps, "open gap"), deliveries, text.Count(m.BlindGaps, "blind range"))
	default:
		return text.Count(m.Count, "dead letter") + " in the outbox"
	}
}

func (m Message) next(first condition) string {
	switch flags := report.RefOf(first.hook.Hook).Flags(); {
	case m.Kind == DeadLetters:
		return "hookmend outbox --dead"
	case m.Kind == Gap:
		return "hookmend gaps"
	case !first.hasHook():
		return "hookmend doctor, with the flags of the scheduled run"
	case m.Kind == Unreadable:
		return "hookmend doctor " + flags
	case m.HookCount > 1:
		return "hookmend status"
	default:
		return "hookmend reconcile " + flags + " --retry-now"
	}
}

func (m Message) lines(digest reconciler.Digest) string {
	lines := []string{m.Summary}
	add := func(label, value string) {
		if value != "" {
			lines = append(lines, text.Clean(label+": "+value))
		}
	}
	add("Cause", m.Cause)
	add("Events", digest.Events.String())
	add("GUIDs", strings.Join(m.GUIDs, ", "))
	if m.Deadline > 0 {
		add("Deadline", m.Deadline.String())
	}
	if m.Count > 0 {
		add("Payloads saved", fmt.Sprintf("%d of %d", m.Saved, m.Count))
	}
	if m.Kind == Down || m.Kind == Expiring {
		add("Next, once the receiver is mended", m.Next)
	} else {
		add("Next", m.Next)
	}
	return strings.Join(lines, "\n")
}
