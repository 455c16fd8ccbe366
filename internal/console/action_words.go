package console

import "github.com/hookmend/hookmend/internal/act/actions"

// actionWords is how the pages speak of one kind of action.
type actionWords struct {
	Button string
	Noun   string // what it counts; empty if it counts nothing
	Effect string
	// Warning, if set, is the harm that it can do.
	Warning string
	// Nothing says why it may have no target.
	Nothing string
	// Changed follows the number of targets that it changed or sent.
	Changed string
	// Missed says why a target may not get through, though the action had no error.
	Missed string
}

var wordsByKind = map[actions.Kind]actionWords{
	actions.Redeliver: {
		Button: "Redeliver",
		Noun:   "delivery",
		Effect: "This asks GitHub to send each one again now, oldest first. If the receiver is still down, only a few probes go. " +
			"For a receiver behind the inbox, what the inbox holds is forwarded again instead.",
		Nothing: "Only a delivery that is pending, or is a gap that GitHub still has, can be redelivered.",
		Changed: "asked for again",
		Missed: "The receiver may have refused them, a later event may have superseded them, or their answers may not be known yet. " +
			"The page of each delivery says which.",
	},
	actions.Repeat: {
		Button:  "Send again",
		Noun:    "delivery",
		Effect:  "This asks GitHub to send it once more, with the same GUID.",
		Warning: "It has already arrived, or was skipped on purpose. The receiver may act on it twice, or let it undo newer work.",
		Nothing: "Only a delivery that GitHub still has can be sent again.",
		Changed: "asked for again",
	},
	actions.Replay: {
		Button:  "Replay",
		Noun:    "delivery",
		Effect:  "This sends each saved payload to its receiver's replay-to, oldest first, with its own GUID.",
		Warning: "These events are old. One of them can undo newer work, unless the receiver is set to skip superseded events.",
		Nothing: "Only a gap whose payload hookmend holds can be replayed.",
		Changed: "replayed",
		Missed:  "A superseded event is withheld if the receiver is set to skip those. Dismiss its gap, or send it with hookmend replay --force.",
	},
	actions.Rebuild: {
		Button:  "Rebuild",
		Noun:    "event",
		Effect:  "This assembles each payload from GitHub's API, and sends it to its receiver's replay-to. A superseded one is withheld.",
		Warning: "A rebuilt event has a new GUID. If the original did arrive, only hookmend's inbox can tell that it is a repeat.",
		Nothing: "Only an event that GitHub never sent, and whose state its API still shows, can be rebuilt.",
		Changed: "rebuilt and sent",
		Missed:  "An event is withheld if it is superseded, or if GitHub's API shows a later state. Look at the gaps that are left.",
	},
	actions.Resend: {
		Button:  "Resend",
		Noun:    "event",
		Effect:  "This queues each event for the destination again, oldest first. The destination's own filters apply.",
		Warning: "They go even if the destination has had them, and even if they are superseded.",
		Nothing: "Only an event that the inbox holds, that passes the destination's filters and that is not already waiting can be resent.",
		Changed: "queued",
	},
	actions.Retry: {
		Button:  "Retry",
		Noun:    "dead letter",
		Effect:  "This puts each one back in the outbox, and starts its schedule of tries again.",
		Nothing: "The destination has no such dead letter.",
		Changed: "queued",
	},
	actions.Dismiss: {
		Button:  "Dismiss",
		Noun:    "delivery",
		Effect:  "This stops requests and alerts for them. You can undo it.",
		Warning: "Dismissing is giving up: it sends nothing, and the receiver stays without these events.",
		Nothing: "Only what is pending or an open gap can be dismissed.",
		Changed: "dismissed",
	},
	actions.Undo: {
		Button:  "Undo",
		Noun:    "dismissal",
		Effect:  "Each becomes pending or an open gap again, so passes and alerts take it up.",
		Nothing: "Only what is dismissed can be taken back.",
		Changed: "taken back",
	},
	actions.Pause: {
		Button: "Pause",
		Effect: "Every replica stops sending to this destination within a second. Its events are kept, and wait until it is resumed.",
	},
	actions.Resume: {
		Button: "Resume",
		Effect: "This lifts the pause and any Retry-After hold, and the events that wait go at once.",
	},
}

func wordsOf(kind actions.Kind) actionWords { return wordsByKind[kind] }
