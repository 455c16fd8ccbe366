package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Gaps renders the result of gaps.
type Gaps view.Gaps

// mostIDsInCommand is the most ids that a suggested dismiss lists.
const mostIDsInCommand = 10

// shownUncertain is the most events that the table lists under one blind gap.
const shownUncertain = 20

// Text writes a table for each hook, and then the cures.
func (g Gaps) Text(p *Page) {
	if len(g.Gaps) == 0 {
		p.Line("No open gaps.")
		return
	}
	var hook view.HookRef
	table := gapTable{page: p, hasSubjects: slices.ContainsFunc(g.Gaps, isAudited)}
	for _, gap := range g.Gaps {
		if gap.Hook != hook {
			hook = gap.Hook
			p.Line("%s", hook.Label())
			table.row([]string{"  ID", "KIND", "TIME", "REPOSITORY", "EVENT", "PAYLOAD"}, "SUBJECT", "LINK")
		}
		table.writeGap(gap)
	}
	p.Line("")
	p.Line("%s.", text.Count(len(g.Gaps), "open gap"))
	for _, gaps := range group.By(g.Gaps, func(gap view.Gap) view.HookRef { return gap.Hook.Group() }) {
		group := gaps[0].Hook.Group()
		if group.Receiver != "" {
			p.Line("Receiver %s:", group.Receiver)
		} else if group.ID != 0 {
			p.Line("%s:", group)
		}
		writeCures(p, group, gaps)
	}
}

func isAudited(gap view.Gap) bool { return gap.Kind == ledger.Unlogged || len(gap.Uncertain) > 0 }

// gapTable has columns for the subject and the link only if the audit has found something.
type gapTable struct {
	page        *Page
	hasSubjects bool
}

func (t gapTable) row(cells []string, subject, link string) {
	if t.hasSubjects {
		cells = append(cells, cmp.Or(subject, "-"), cmp.Or(link, "-"))
	}
	t.page.Row(cells...)
}

func payloadOfAudited(obstacle ledger.Obstacle) string {
	if obstacle != "" {
		return "cannot be rebuilt"
	}
	return "can be rebuilt"
}

func (t gapTable) writeGap(gap view.Gap) {
	event := gap.Delivery.Name()
	payload := "not saved"
	switch {
	case gap.Kind == ledger.Blind:
		event = "any, until " + gap.Until.String()
		payload = "-"
	case gap.Kind == ledger.Unlogged:
		payload = payloadOfAudited(gap.Obstacle)
	case gap.InInbox:
		payload = "in the inbox"
	case gap.Saved:
		payload = "saved"
	}
	t.row([]string{"  " + gap.ID, string(gap.Kind), gap.Time.String(), gap.Repository, event, payload}, string(gap.Subject), gap.URL)
	for _, e := range gap.Uncertain[:min(len(gap.Uncertain), shownUncertain)] {
		t.row([]string{"    " + e.GUID, string(e.Status), e.Time.String(), e.Repository, e.Name(), payloadOfAudited(e.Obstacle)}, string(e.Subject), e.URL)
	}
}

// writeAuditNotes says what to do about the unlogged gaps and the uncertain events of one group of hooks.
func writeAuditNotes(p *Page, group view.HookRef, gaps []view.Gap) {
	var uncertain, notShown int
	byObstacle := map[ledger.Obstacle]int{}
	for _, gap := range gaps {
		uncertain += len(gap.Uncertain)
		notShown += max(len(gap.Uncertain)-shownUncertain, 0)
		if gap.Kind == ledger.Unlogged {
			byObstacle[gap.Obstacle]++
		}
	}
	for _, obstacle := range slices.Sorted(maps.Keys(byObstacle)) {
		if obstacle == "" {
			p.Line("  %d of which no delivery can be found; to send rebuilt events: %s",
				byObstacle[obstacle], p.suggest(group, "replay", "--gaps", "--rebuilt", "--to", "RECEIVER_URL"))
		} else {
			p.Line("  %d of which no delivery can be found, and which cannot be rebuilt, because %s.", byObstacle[obstacle], obstacle.Reason())
		}
	}
	if uncertain > 0 {
		p.Line("  %s happened in a blind gap. Some may have arrived, so they are not gaps, and each is rebuilt only when named: %s",
			text.Count(uncertain, "uncertain event"), p.suggest(group, "replay", "GUID", "--rebuilt", "--to", "RECEIVER_URL"))
	}
	if notShown > 0 {
		p.Line("  The table leaves out %d of them. To see all: %s", notShown, p.suggest(group, "gaps", "--json"))
	}
}

// writeCures writes the commands that close the gaps of one group of hooks, and no others.
func writeCures(p *Page, group view.HookRef, gaps []view.Gap) {
	var (
		saved, atGitHub int
		lostIDs         []string
	)
	for _, gap := range gaps {
		switch {
		case gap.Kind == ledger.Unlogged && gap.Obstacle == "":
			// writeAuditNotes has its cure.
		case gap.Next == view.NextRedeliver:
			atGitHub++
		case gap.Saved:
			saved++
		default:
			lostIDs = append(lostIDs, text.Quote(gap.ID))
		}
	}
	// What has expired is older than anything that GitHub still has, so it goes first.
	if saved > 0 {
		p.Line("  %d with the payload saved; send these first: %s", saved, p.suggest(group, "replay", "--gaps", "--to", "RECEIVER_URL"))
	}
	if atGitHub > 0 {
		retry := "run reconcile with --retry-now"
		if group != (view.HookRef{}) {
			retry = p.suggest(group, "reconcile", "--retry-now")
		}
		p.Line("  %d still at GitHub; once the receiver can take them: %s", atGitHub, retry)
	}
	writeAuditNotes(p, group, gaps)
	if len(lostIDs) == 0 {
		return
	}
	what := "beyond recovery; once you have caught up another way"
	args := []string{"--gaps"}
	if len(lostIDs) < len(gaps) { // --gaps would give up on the others too
		args = lostIDs[:min(len(lostIDs), mostIDsInCommand)]
		if len(lostIDs) > mostIDsInCommand {
			what += fmt.Sprint(", for the first ", mostIDsInCommand)
		}
	}
	p.Line("  %d %s: %s", len(lostIDs), what, p.suggest(group, "dismiss", args...))
}

// StepWords describes the gaps that share a next step.
type StepWords struct {
	Title string
	Why   string
	// Advice is the step itself. It can be followed by a command.
	Advice string
}

var stepWords = map[view.NextStep]StepWords{
	view.NextReplay: {
		Title:  "Saved, and can be replayed",
		Why:    "GitHub has dropped the delivery, but hookmend holds its payload.",
		Advice: "Replay it to the receiver",
	},
	view.NextRebuild: {
		Title:  "Never sent, and can be rebuilt",
		Why:    "The audit saw it happen, and no delivery of it can be found.",
		Advice: "If the receiver lacks it, send a rebuilt event",
	},
	view.NextRedeliver: {
		Title:  "Still at GitHub",
		Why:    "The receiver refused every redelivery, so passes have stopped asking.",
		Advice: "Once the receiver can take it, redeliver it",
	},
	view.NextUnknown: {
		Title:  "Unread",
		Why:    "GitHub dropped this part of its log before a pass read it, so nobody knows whether anything failed then.",
		Advice: "Check that time at the receiver, and then dismiss it",
	},
	view.NextNone: {
		Title:  "Lost",
		Why:    "Neither GitHub nor hookmend has a payload, and none can be rebuilt.",
		Advice: "It cannot be recovered. Catch up another way, and then dismiss it",
	},
}

// WordStep puts a next step in plain words.
func WordStep(step view.NextStep) StepWords { return stepWords[step] }
