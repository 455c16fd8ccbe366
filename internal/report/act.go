package report

import (
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
)

// Dismissed renders the result of dismiss.
type Dismissed act.Dismissed

// Text says what was dismissed.
func (d Dismissed) Text(p *Page) {
	counts := countDismissed(d.Deliveries, d.BlindGaps, d.Unlogged)
	before := d.TypedBefore.Format(typedTime)
	switch {
	case d.Before == 0:
		p.Line("Dismissed %s.", counts)
	case d.Scope.Narrows():
		p.Line("Dismissed %s older than %s, for %s.", counts, before, d.Scope)
		p.Line("That is only what the ledger knows now. A later pass may find more from before then.")
	default:
		p.Line("Dismissed everything older than %s, in the ledger %s.", before, d.Ledger)
	}
}

func countDismissed(deliveries, blindGaps, unlogged int) string {
	if unlogged == 0 {
		return text.Count(deliveries, "delivery") + " and " + text.Count(blindGaps, "blind gap")
	}
	return text.Count(deliveries, "delivery") + ", " + text.Count(blindGaps, "blind gap") + " and " + text.Count(unlogged, "unlogged event")
}

// Undismissed renders the result of dismiss --undo.
type Undismissed act.Undismissed

// Text says what is owed again, and what is not.
func (u Undismissed) Text(p *Page) {
	if u.Before > 0 {
		p.Line("Took back the dismissal of everything older than %s.", u.Before)
	}
	p.Line("No longer dismissed: %s.", countDismissed(u.Deliveries, u.BlindGaps, u.Unlogged))
	if u.Deliveries+u.BlindGaps+u.Unlogged > 0 {
		p.Line("Gaps are open again, and passes send what is pending.")
	}
	if u.StillBefore > 0 {
		p.Line("Everything older than %s is still dismissed, by a dismiss --before for the whole ledger.", u.StillBefore)
	}
	p.countLine("Still dismissed by other commands: %d. To take those back, name them, or repeat those commands with --undo.", u.StillDismissed)
}

// Forgotten renders the result of forget.
type Forgotten act.Forgotten

// Text says what was forgotten, and what it is still owed.
func (f Forgotten) Text(p *Page) {
	for _, name := range f.Receivers {
		p.Line("Forgot receiver %s.", name)
	}
	var owed view.Scope
	for _, hook := range f.Hooks {
		p.Line("Forgot %s: %d pending, %s.", hook.Label(), hook.Pending, text.Count(hook.Gaps, "open gap"))
		if hook.Pending+hook.Gaps > 0 {
			owed.HookIDs = append(owed.HookIDs, hook.ID)
		}
	}
	if owed.Narrows() {
		p.Line("Nothing will recover those now. To list them: %s", p.command("deliveries --state pending,gap "+owed.String()))
	}
	if len(f.OpenIncidents) > 0 {
		p.Line("Not yet resolved, since this command lacks their channels: %s.", text.Some(f.OpenIncidents, 10))
		p.Line("The next run that has those channels resolves them. If none has, run this again with their HOOKMEND_ALERT_ variables set.")
	}
	p.Line("The history is kept, and a run that selects a forgotten hook takes it up again.")
}

// Replay renders the result of replay.
type Replay act.Replay

// Text writes a line for each delivery, and the counts.
func (r Replay) Text(p *Page) {
	words := map[replay.Outcome]string{
		replay.Replayed: "replayed", replay.Failed: "failed: ", replay.Unsent: "not sent",
		replay.Unsaved: "its payload is not saved", replay.Settled: "already settled, so not sent",
	}
	if r.DryRun {
		words[replay.Unsent] = "would be sent"
	}
	for _, d := range r.Deliveries {
		outcome := words[d.Outcome] + d.Error
		event := d.Event
		if d.Rebuilt {
			event += " " + string(d.Subject)
		}
		switch {
		case d.Outcome == replay.Superseded:
			outcome = "superseded by " + d.SupersededBy + ", so not sent"
		case d.Outcome == replay.Outdated, d.Outcome == replay.InDoubt:
			outcome = "not sent, because " + d.Reason
		case d.Outcome == replay.Unrebuildable:
			outcome = "cannot be rebuilt, because " + d.Reason
		case d.Rebuilt && d.Outcome == replay.Replayed:
			outcome = "rebuilt and sent"
		case d.Rebuilt && d.Outcome == replay.Unsent && r.DryRun:
			outcome = "would be rebuilt and sent, if it still holds"
		}
		if d.SupersededBy != "" && d.Outcome != replay.Superseded {
			outcome += "; it is stale, since the later " + d.SupersededBy + " had already arrived"
		} else if d.Reason != "" && (d.Outcome == replay.Replayed || d.Outcome == replay.Unsent) {
			outcome += "; it may be stale, since " + d.Reason
		}
		p.Row(d.GUID, d.Time.String(), d.Hook.Label(), event, outcome)
	}
	if r.DryRun {
		p.Line("Dry run: %s would be sent to %s; %d not saved.", text.Count(r.Unsent, "payload"), r.To, r.Unsaved)
	} else {
		p.Line("%d replayed to %s, %d failed, %d not sent, %d not saved.", r.Replayed, r.To, r.Failed, r.Unsent, r.Unsaved)
	}
	if r.NotAsked != "" {
		p.Line("Pushes and pull request events were judged as of %s, since GitHub could not be asked for newer ones: %s", r.JudgedAsOf, r.NotAsked)
	}
	p.countLine("%d superseded by later events that have already arrived; --force sends those too.", r.Superseded)
	p.countLine("%d outdated, since what they announce is no longer so.", r.Outdated)
	p.countLine("%d cannot be rebuilt, and stay open until they are dismissed.", r.Unrebuildable)
	if r.Unlogged > 0 {
		p.Line("%s left alone, since GitHub never sent them; --rebuilt assembles those from its API.", text.Count(r.Unlogged, "unlogged gap"))
	}
	p.countLine("%d left out by --event or --since.", r.LeftOut)
}

// Resent renders the result of outbox resend.
type Resent act.Resent

// Text says what was queued, and why the rest was not.
func (r Resent) Text(p *Page) {
	verb := "Queued"
	if r.DryRun {
		verb = "Dry run: would queue"
	}
	if r.Queued == 0 {
		p.Line("%s no event for %s.", verb, r.Destination)
	} else {
		p.Line("%s %s for %s, received from %s to %s.", verb, text.Count(r.Queued, "event"), r.Destination, r.Oldest, r.Newest)
	}
	p.countField("stale", len(r.Superseded), ", sent although %s has taken, or gets first, a later event about the same subject: %s", r.Destination, text.Some(r.Superseded, 3))
	p.countField("left out", r.AlreadyQueued, ", already waiting in the outbox")
	p.countField("left out", r.Filtered, ", by the destination's own filters")
	p.countField("left out", r.Pruned, ", whose bodies --keep-events has pruned")
	if r.Queued > 0 && !r.DryRun {
		p.Line("They go while serve or run is running. To watch: %s", p.command("outbox"))
	}
}
