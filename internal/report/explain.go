package report

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Explanation renders the result of explain.
type Explanation view.Explanation

type deliveryStory view.Story

// Text writes each story in the order that it happened.
func (e Explanation) Text(p *Page) {
	p.Line("%s", e.GUID)
	if e.Subject != "" {
		p.field("subject", "%s", e.Subject)
	}
	for _, delivery := range e.Deliveries {
		story := deliveryStory(delivery)
		p.Line("")
		p.Line("%s: %s", story.Hook.Label(), ledger.Delivery{Event: story.Event, Action: story.Action}.Name())
		story.timeline(p)
		p.field(string(story.State), "%s", story.Reason)
		story.details(p)
		p.field("next", "%s", story.next(p))
	}
	for _, story := range e.Audit {
		writeAuditStory(p, story)
	}
	for _, receipt := range e.Receipts {
		writeReceipt(p, receipt)
	}
}

func (s deliveryStory) timeline(p *Page) {
	for _, line := range HistoryOf(view.Story(s)) {
		answer := line.Answer
		if line.Body != "" {
			answer += "; the receiver said: " + line.Body
		}
		p.Row("  "+line.At.String(), line.What, answer)
	}
}

// HistoryLine is an attempt of GitHub's, or a request of ours.
type HistoryLine struct {
	At           ledger.Time
	What, Answer string
	Code         int    // of an attempt
	Body         string // the start of the receiver's answer

	order int // a request comes before the redelivery that answers it, whatever the clocks say
}

// HistoryOf lists a delivery's attempts and requests in the order that they happened.
func HistoryOf(s view.Story) (lines []HistoryLine) {
	redeliveries := 0
	for _, a := range s.Attempts {
		line := HistoryLine{At: a.At, What: "first attempt", Answer: fmt.Sprintf("%d %s", a.Code, a.Status), Code: a.Code}
		if a.Redelivery {
			line.What = "redelivery"
			redeliveries++
		}
		if a.Direct {
			line.What = "sent directly"
		}
		line.order = 2 * redeliveries
		if i := slices.IndexFunc(s.Responses, func(r ledger.Response) bool { return r.AttemptID == a.ID }); i >= 0 {
			line.Body = s.Responses[i].Body
		}
		lines = append(lines, line)
	}
	for _, r := range s.Requests {
		if r.Answer == ledger.Direct && r.Redeliveries < redeliveries {
			continue // its attempt says it all
		}
		answer := strings.TrimSpace(string(r.Answer) + " " + r.Message)
		lines = append(lines, HistoryLine{At: r.At, What: "our request", Answer: answer, order: 2*r.Redeliveries + 1})
	}
	slices.SortStableFunc(lines, func(a, b HistoryLine) int { return cmp.Compare(a.order, b.order) })
	return lines
}

// WhatHappensNext says what passes will do with a delivery.
func WhatHappensNext(s view.Story, now ledger.Time) string {
	return deliveryStory(s).next(&Page{Now: now})
}

func (s deliveryStory) details(p *Page) {
	if s.Repository != "" {
		p.field("repository", "%s", s.Repository)
	}
	if s.InInbox {
		p.field("payload", "in the inbox")
	} else if s.Saved {
		p.field("payload", "saved")
	}
	tries := s.ReplayTries
	if tries.LastAt == 0 {
		return
	}
	got := "no answer"
	if tries.LastCode != 0 {
		got = fmt.Sprint(tries.LastCode)
	}
	p.field("replays", "a pass last tried at %s and got %s; %s while the receiver was up, %s",
		p.when(tries.LastAt), got, text.Count(tries.Refusals, "refusal"), text.Count(tries.Timeouts, "timeout"))
}

func (s deliveryStory) next(p *Page) string {
	expires := "; GitHub drops it " + p.when(s.ExpiresAt)
	switch {
	case s.Gap != "":
		return "an open gap: " + p.hookCommand(s.Hook, s.Cure)
	case s.Destination != "" && s.State != ledger.VerdictSkipped:
		return s.nextForward(p) + "; the inbox holds it, so it does not expire"
	case s.Trouble != "" && (s.State == ledger.VerdictDue || s.State == ledger.VerdictWaiting):
		return "nothing while the hook is " + string(s.Trouble) + expires
	case s.State == ledger.VerdictDue:
		return "the next pass requests it, as its allowance permits" + expires
	case s.State == ledger.VerdictWaiting && s.NotBefore == 0:
		return "a pass requests it once another delivery gets through, or with --retry-now" + expires
	case s.State == ledger.VerdictWaiting:
		return "a pass requests it again after " + p.when(s.NotBefore) + expires
	case s.State == ledger.VerdictUnjudged:
		return "the next pass judges it" + expires
	case s.Recovered:
		return "nothing: it was recovered, and is never sent again"
	}
	return "nothing"
}

func (s deliveryStory) nextForward(p *Page) string {
	switch {
	case s.State == ledger.VerdictDue:
		return "the next pass has it forwarded to " + s.Destination + " again, as its probes permit"
	case s.State == ledger.VerdictUnjudged:
		return "the next pass looks for its receipt"
	case s.NotBefore > 0:
		return "a pass has it forwarded to " + s.Destination + " again after " + p.when(s.NotBefore)
	}
	return "no pass repeats it while it is in the outbox: see " + p.command("outbox")
}

// writeAuditStory writes the part of explain that comes from the audit.
func writeAuditStory(p *Page, s view.AuditStory) {
	p.Line("")
	p.Line("%s: %s, seen by the audit", s.Hook.Label(), s.Name())
	p.field("happened", "%s", p.when(s.Time))
	if s.URL != "" {
		p.field("link", "%s", s.URL)
	}
	if s.OpenedAt > 0 {
		p.field("found", "%s", p.when(s.OpenedAt))
	}
	if s.ClosedAt > 0 {
		p.field("closed", "%s", p.when(s.ClosedAt))
	}
	p.field(auditStateOf(s.AuditedEvent), "%s", s.Reason)
	p.field("next", "%s", nextForAuditStory(p, s))
}

func auditStateOf(e view.AuditedEvent) string {
	switch {
	case e.Dismissed:
		return "dismissed"
	case e.IsOpenGap():
		return string(ledger.Unlogged)
	}
	return string(e.Status)
}

func nextForAuditStory(p *Page, s view.AuditStory) string {
	switch {
	case s.Dismissed:
		return "nothing"
	case s.IsOpenGap():
		return "an open gap: " + p.hookCommand(s.Hook, s.Cure)
	case s.Status == ledger.FactUncertain && s.Obstacle == "":
		return "it is not a gap; if the receiver lacks it: " + p.hookCommand(s.Hook, s.Cure)
	case s.Status == ledger.FactWaiting:
		return "a later audit looks for its delivery"
	case s.Status == ledger.FactRebuilt:
		return "nothing: it was recovered"
	case s.OtherGUID != "":
		return "nothing; see " + p.command("explain "+text.Quote(s.OtherGUID))
	}
	return "nothing"
}

func writeReceipt(p *Page, r view.Receipt) {
	const shownTries = 15
	p.Line("")
	p.Line("Received from hook %d at %s: %s", r.HookID, r.ReceivedAt, ledger.Delivery{Event: r.Event, Action: r.Action}.Name())
	for _, f := range r.Forwards {
		switch {
		case f.State == ledger.Dead:
			p.field("forward", "to %s: a dead letter; %s", f.Destination, p.command(fmt.Sprint("outbox retry ", f.ID)))
		case f.Skipped == ledger.SkipSuperseded:
			p.field("forward", "to %s: withheld, since it had taken the later event %s", f.Destination, f.SupersededBy)
		case f.Skipped == ledger.SkipTwin:
			p.field("forward", "to %s: withheld, since the same event arrived earlier as %s; one of the two was rebuilt", f.Destination, f.TwinOf)
		case f.Skipped == ledger.SkipFinal:
			p.field("forward", "to %s: not taken, and not tried again, since final-status names its answer", f.Destination)
		case f.DueAt > p.Now:
			p.field("forward", "to %s: unsent; due %s", f.Destination, p.when(f.DueAt))
		default:
			p.field("forward", "to %s: %s", f.Destination, f.State)
		}
		p.countLine("    %d earlier tries are in --json", len(f.Tries)-shownTries)
		for _, try := range f.Tries[max(len(f.Tries)-shownTries, 0):] {
			p.Row("    "+try.At.String(), fmt.Sprint(try.Duration, " ms"), cmp.Or(try.Error, fmt.Sprint("answered ", try.Code)))
		}
	}
}

// WritePayload prints a payload and a final newline. Characters that could steer a terminal
// are written as JSON escapes, so the values stay the same wherever the output goes.
func WritePayload(w io.Writer, payload []byte) error {
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	for _, r := range string(bytes.TrimRight(payload, "\r\n")) {
		switch {
		case r == '\r':
			// In JSON it can only be white space.
		case r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			fmt.Fprintf(out, `\u%04x`, r)
		default:
			_, _ = out.WriteRune(r)
		}
	}
	fmt.Fprintln(out)
	return out.Flush()
}
