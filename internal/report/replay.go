package report

import (
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/replay"
)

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
		case d.Outcome == replay.Outdated:
			outcome = "not sent, because " + d.Reason
		case d.Outcome == replay.Unrebuildable:
			outcome = "cannot be rebuilt, because " + d.Reason
		case d.Rebuilt && d.Outcome == replay.Replayed:
			outcome = "rebuilt and sent"
		case d.Rebuilt && d.Outcome == replay.Unsent && r.DryRun:
			outcome = "would be rebuilt and sent, if it still holds"
		}
		p.Row(d.GUID, d.Time.String(), d.Hook.Label(), event, outcome)
	}
	if r.DryRun {
		p.Line("Dry run: %s would be sent to %s; %d not saved.", text.Count(r.Unsent, "payload"), r.To, r.Unsaved)
	} else {
		p.Line("%d replayed to %s, %d failed, %d not sent, %d not saved.", r.Replayed, r.To, r.Failed, r.Unsent, r.Unsaved)
	}
	if r.Superseded > 0 {
		p.Line("%d superseded by later events that have already arrived; --force sends those too.", r.Superseded)
	}
	if r.Outdated > 0 {
		p.Line("%d outdated, since what they announce is no longer so.", r.Outdated)
	}
	if r.Unrebuildable > 0 {
		p.Line("%d cannot be rebuilt, and stay open until they are dismissed.", r.Unrebuildable)
	}
	if r.Unlogged > 0 {
		p.Line("%s left alone, since GitHub never sent them; --rebuilt assembles those from its API.", text.Count(r.Unlogged, "unlogged gap"))
	}
	if r.LeftOut > 0 {
		p.Line("%d left out by --event or --since.", r.LeftOut)
	}
}
