package console

import (
	"net/url"
	"strconv"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const actionsOnAPage = 50

// actionRow is an action as one reader may see it.
type actionRow struct {
	ledger.Action
	Description string
}

func (v *visit) actionRows(records []ledger.Action) (rows []actionRow) {
	for _, record := range records {
		row := actionRow{Action: record, Description: describeAction(record.Kind, record.Targets, record.Destination)}
		query, _ := url.ParseQuery(record.Filter) // the console wrote it
		if query.Has("blind") {
			row.Description = "Dismiss " + text.Count(record.Targets, "blind gap")
		}
		if !v.isAdmin() {
			// Any of these can name a subject.
			row.Note = ""
			row.Filter = ""
			if row.Error != "" {
				row.Error = "Sign in as an admin to see why."
			}
		}
		rows = append(rows, row)
	}
	return rows
}

type actionLogPage struct {
	Rows  []actionRow
	Pager pager
}

func (actionLogPage) title() string { return "Actions" }

func (c *Console) actionLog(v *visit) (actionLogPage, error) {
	number := v.pageNumber()
	records, err := c.Ledger.Actions(v.Context(), (number-1)*actionsOnAPage, actionsOnAPage+1)
	p := actionLogPage{Rows: v.actionRows(firstOf(records, actionsOnAPage))}
	if number > 1 {
		p.Pager.Previous = v.hereWith("page", strconv.Itoa(number-1))
	}
	if len(records) > actionsOnAPage {
		p.Pager.Next = v.hereWith("page", strconv.Itoa(number+1))
	}
	return p, err
}

type actionPage struct {
	actionRow
	Words      actionWords
	Conditions []condition
	// Arrived is set if CountsArrivals is.
	Arrived        int
	CountsArrivals bool
	Links          []link
}

func (p actionPage) title() string { return p.Description }

func (c *Console) action(v *visit) (p actionPage, err error) {
	record, err := c.Ledger.Action(v.Context(), text.Clean(v.PathValue("id")))
	if err != nil {
		return p, err
	}
	if record.ID == "" {
		return p, notFound("This ledger has no record of that action.")
	}
	p = actionPage{actionRow: v.actionRows([]ledger.Action{record})[0], Words: wordsByKind[record.Kind]}
	query, _ := url.ParseQuery(p.Filter) // the console wrote it
	f := filterOf(query)
	p.Conditions = f.Conditions()
	if f.Has("guid") {
		p.Links = append(p.Links, link{Label: "Open delivery", URL: "deliveries/" + url.PathEscape(f.Get("guid"))})
	}
	if record.Destination != "" {
		p.Links = append(p.Links, link{Label: "Open destination", URL: "destination?name=" + url.QueryEscape(record.Destination)})
	}
	if v.snapshot.gaps > 0 {
		p.Links = append(p.Links, link{Label: "Open gaps", URL: "gaps"})
	}
	p.Links = append(p.Links, link{Label: "Overview", URL: "./"})
	if record.Kind == ledger.ActionDismiss && record.State() != ledger.ActionRunning {
		p.Links = append(p.Links, link{Label: "Undo…", URL: "actions/new?do=undo&dismissal=" + record.ID})
	}
	p.Arrived, p.CountsArrivals, err = c.Ledger.CountArrived(v.Context(), record)
	return p, err
}

func (c *Console) stopAction(v *visit) error {
	if err := v.requireAdmin(); err != nil {
		return err
	}
	id := text.Clean(v.PathValue("id"))
	if err := c.Ledger.StopAction(v.Context(), id, v.actor); err != nil {
		return err
	}
	return redirection{to: "actions/" + url.PathEscape(id)}
}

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

var wordsByKind = map[ledger.ActionKind]actionWords{
	ledger.ActionRedeliver: {
		Button: "Redeliver",
		Noun:   "delivery",
		Effect: "This asks GitHub to send each one again now, oldest first. If the receiver is still down, only a few probes go. " +
			"For a receiver behind the inbox, what the inbox holds is forwarded again instead.",
		Nothing: "Only a delivery that is pending, or is a gap that GitHub still has, can be redelivered.",
		Changed: "asked for again",
		Missed: "The receiver may have refused them, a later event may have superseded them, or their answers may not be known yet. " +
			"The page of each delivery says which.",
	},
	ledger.ActionRepeat: {
		Button:  "Send again",
		Noun:    "delivery",
		Effect:  "This asks GitHub to send it once more, with the same GUID.",
		Warning: "It has already arrived, or was skipped on purpose. The receiver may act on it twice, or let it undo newer work.",
		Nothing: "Only a delivery that GitHub still has can be sent again.",
		Changed: "asked for again",
	},
	ledger.ActionReplay: {
		Button:  "Replay",
		Noun:    "delivery",
		Effect:  "This sends each saved payload to its receiver's replay-to, oldest first, with its own GUID.",
		Warning: "These events are old. A superseded one is withheld, unless the receiver has superseded: send, and then it can undo newer work.",
		Nothing: "Only a gap whose payload hookmend holds can be replayed.",
		Changed: "replayed",
		Missed:  "A superseded event is withheld. Dismiss its gap, or send it anyway with hookmend replay --force.",
	},
	ledger.ActionRebuild: {
		Button:  "Rebuild",
		Noun:    "event",
		Effect:  "This assembles each payload from GitHub's API, and sends it to its receiver's replay-to. A superseded one is withheld.",
		Warning: "A rebuilt event has a new GUID. If the original did arrive, only hookmend's inbox can tell that it is a repeat.",
		Nothing: "Only an event that GitHub never sent, and whose state its API still shows, can be rebuilt.",
		Changed: "rebuilt and sent",
		Missed:  "An event is withheld if it is superseded, or if GitHub's API shows a later state. Look at the gaps that are left.",
	},
	ledger.ActionResend: {
		Button:  "Resend",
		Noun:    "event",
		Effect:  "This queues each event for the destination again, oldest first. The destination's own filters apply.",
		Warning: "They go even if the destination has had them, and even if they are superseded.",
		Nothing: "Only an event that the inbox holds, that passes the destination's filters and that is not already waiting can be resent.",
		Changed: "queued",
	},
	ledger.ActionRetry: {
		Button:  "Retry",
		Noun:    "dead letter",
		Effect:  "This puts each one back in the outbox, and starts its schedule of tries again.",
		Nothing: "The destination has no such dead letter.",
		Changed: "queued",
	},
	ledger.ActionDismiss: {
		Button:  "Dismiss",
		Noun:    "delivery",
		Effect:  "This stops requests and alerts for them. You can undo it.",
		Warning: "Dismissing is giving up: it sends nothing, and the receiver stays without these events.",
		Nothing: "Only what is pending or an open gap can be dismissed.",
		Changed: "dismissed",
	},
	ledger.ActionUndo: {
		Button:  "Undo",
		Noun:    "dismissal",
		Effect:  "Each becomes pending or an open gap again, so passes and alerts take it up.",
		Nothing: "Only what is dismissed can be taken back.",
		Changed: "taken back",
	},
	ledger.ActionForget: {
		Button: "Forget",
		Effect: "This ends its problems, and the next run that has its alert channels resolves its alerts. " +
			"Its history is kept, and a run that selects it takes it up again.",
	},
	ledger.ActionPause: {
		Button: "Pause",
		Effect: "Every replica stops sending to this destination within a second. Its events are kept, and wait until it is resumed.",
	},
	ledger.ActionResume: {
		Button: "Resume",
		Effect: "This lifts the pause and any Retry-After hold, and the events that wait go at once.",
	},
}
