package view

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const noDeliveryFound = "no delivery of it can be found"

// AuditedEvent is something that the audit saw happen on GitHub, and what became of it for one hook.
type AuditedEvent struct {
	GUID       string            `json:"guid"`
	Time       ledger.Time       `json:"time"`
	Repository string            `json:"repository"`
	Event      string            `json:"event"`
	Action     string            `json:"action"`
	Subject    subject.Subject   `json:"subject"`
	URL        string            `json:"url,omitempty"`
	Status     ledger.FactStatus `json:"status"`
	Obstacle   ledger.Obstacle   `json:"obstacle,omitempty"` // why it cannot be rebuilt
	Dismissed  bool              `json:"dismissed,omitempty"`
	Reason     string            `json:"reason"`
}

// Name is the event with its action.
func (e AuditedEvent) Name() string { return ledger.Delivery{Event: e.Event, Action: e.Action}.Name() }

// IsOpenGap reports whether the event counts as a gap.
func (e AuditedEvent) IsOpenGap() bool { return e.Status == ledger.FactMissing && !e.Dismissed }

// AuditedEventOf describes a fact, given the dismissal that holds for the whole ledger.
func AuditedEventOf(f ledger.Fact, wholeLedger ledger.Dismissal) AuditedEvent {
	e := AuditedEvent{
		GUID:       f.GUID,
		Time:       f.At,
		Repository: f.Repository,
		Event:      f.Event,
		Action:     f.Action,
		Subject:    f.Subject,
		URL:        webLink(f.URL),
		Status:     f.Status,
		Obstacle:   f.Obstacle,
		Dismissed:  CanBeDismissed(f) && f.IsDismissed(wholeLedger.Before),
	}
	switch {
	case !e.Dismissed:
		e.Reason = reasonOfFact(f)
	case f.DismissedAt > 0:
		e.Reason = cmp.Or(f.Note, "dismissed")
	default:
		e.Reason = cmp.Or(wholeLedger.Note, "older than "+wholeLedger.Before.String())
	}
	return e
}

// CanBeDismissed reports whether a fact has been named and has not ended.
func CanBeDismissed(f ledger.Fact) bool {
	return f.OpenedAt > 0 && (f.Status == ledger.FactMissing || f.Status == ledger.FactSkipped || f.Status == ledger.FactUncertain)
}

// isListed reports whether a fact belongs among the deliveries. An uncertain one does not, since it may have arrived.
func isListed(f ledger.Fact) bool { return f.OpenedAt > 0 && f.Status != ledger.FactUncertain }

// state is where a listed event stands.
func (e AuditedEvent) state() ledger.State {
	switch {
	case e.Dismissed:
		return ledger.StateDismissed
	case e.Status == ledger.FactMissing:
		return ledger.StateGap
	case e.Status == ledger.FactRebuilt:
		return ledger.StateRecovered
	}
	return ledger.StateSkipped
}

func reasonOfFact(f ledger.Fact) string {
	obstacle := ""
	if f.Obstacle != "" {
		obstacle = "; it cannot be rebuilt, because " + f.Obstacle.Reason()
	}
	switch f.Status {
	case ledger.FactWaiting:
		return "its delivery may still come"
	case ledger.FactPaired:
		return "going by its time, it is the delivery " + f.OtherGUID
	case ledger.FactMatched:
		return "it is the delivery " + f.OtherGUID
	case ledger.FactIgnored:
		return "no delivery of it was due, or the evidence is gone"
	case ledger.FactUncertain:
		return "it happened in a blind gap, and may have arrived" + obstacle
	case ledger.FactRebuilt:
		return "the receiver took a rebuilt event"
	case ledger.FactSuperseded:
		return "superseded by " + f.OtherGUID + ", which has already arrived"
	case ledger.FactOutdated:
		return noDeliveryFound + ", but it is outdated, because " + f.Obstacle.Reason()
	case ledger.FactSkipped:
		return noDeliveryFound + ", but the hook's filters leave it out"
	default:
		return noDeliveryFound + obstacle
	}
}

// linkEscapes covers what url.URL.String leaves in a query, and what would end a link in Markdown or Slack.
var linkEscapes = strings.NewReplacer(" ", "%20", "<", "%3C", ">", "%3E", `"`, "%22", "`", "%60", "|", "%7C", `\`, "%5C")

// webLink returns an http or https URL in a form that is safe to make a link of, and "" for anything else.
func webLink(raw string) string {
	u, err := url.Parse(text.Clean(raw))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return ""
	}
	return linkEscapes.Replace(u.String())
}

// NamedFact is a fact that the audit has named, with its description.
type NamedFact struct {
	ledger.Fact
	Described AuditedEvent
}

// VisitFacts shows visit the chosen hooks' named facts from since to until, oldest first. An until of zero is no limit.
func (s Selection) VisitFacts(ctx context.Context, since, until ledger.Time, visit func(NamedFact)) error {
	wholeLedger, err := s.Ledger.DismissedBefore(ctx)
	if err != nil {
		return err
	}
	for f, err := range s.Ledger.NamedFacts(ctx, since, until) {
		if err != nil {
			return err
		}
		if s.has(f.HookID) {
			visit(NamedFact{Fact: f, Described: AuditedEventOf(f, wholeLedger)})
		}
	}
	return nil
}

// factsWithGUIDs returns the chosen hooks' facts with these GUIDs, named or not.
func (s Selection) factsWithGUIDs(ctx context.Context, guids []string) ([]ledger.Fact, error) {
	found, err := s.Ledger.Facts(ctx, guids)
	return slices.DeleteFunc(found, func(f ledger.Fact) bool { return !s.has(f.HookID) }), err
}

// SplitOffFacts returns the facts that these GUIDs name, and the GUIDs that name none.
func (s Selection) SplitOffFacts(ctx context.Context, guids []string) (found []ledger.Fact, others []string, err error) {
	found, err = s.factsWithGUIDs(ctx, guids)
	isFact := map[string]bool{}
	for _, f := range found {
		isFact[f.GUID] = true
	}
	return found, slices.DeleteFunc(slices.Clone(guids), func(guid string) bool { return isFact[guid] }), err
}

// factStatusesOf has the statuses of the facts that can be in each state.
var factStatusesOf = map[ledger.State][]ledger.FactStatus{
	ledger.StateGap:       {ledger.FactMissing},
	ledger.StateRecovered: {ledger.FactRebuilt},
	ledger.StateSkipped:   {ledger.FactSkipped, ledger.FactSuperseded, ledger.FactOutdated},
	ledger.StateDismissed: {ledger.FactMissing, ledger.FactSkipped},
}
