package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Explanation is the result of Explain: a GUID's story on each hook that has it.
type Explanation struct {
	GUID       string    `json:"guid"`
	Deliveries []Story   `json:"deliveries"`
	Receipts   []Receipt `json:"receipts"` // of the inbox

	Subject subject.Subject `json:"subject,omitempty"`
	Audit   []AuditStory    `json:"audit,omitempty"`
}

// Story is one delivery's history, and what happens to it next.
type Story struct {
	Hook   HookRef `json:"hook"`
	Event  string  `json:"event"`
	Action string  `json:"action"`
	ledger.Decision
	ledger.History
	SettledAt ledger.Time    `json:"settled_at"`
	Recovered bool           `json:"recovered"`
	Gap       ledger.GapKind `json:"gap"`
	Saved     bool           `json:"payload_saved"`

	Repository  string            `json:"repository,omitempty"` // for an organization's or App's hook
	Responses   []ledger.Response `json:"responses,omitempty"`
	ReplayTries ledger.Replays    `json:"replay_tries,omitzero"`

	InInbox bool           `json:"-"` // that is where its payload is saved
	Cure    string         `json:"-"` // the command that closes it, if it is a gap
	Trouble ledger.Trouble `json:"-"` // of its hook
}

// Receipt is a received event, with where it was forwarded.
type Receipt struct {
	HookID     int64       `json:"hook_id,string"`
	Event      string      `json:"event"`
	Action     string      `json:"action"`
	ReceivedAt ledger.Time `json:"received_at"`
	Forwards   []Forward   `json:"forwards"`
}

// Forward is an outbox row with its tries.
type Forward struct {
	ledger.Letter
	Tries []ledger.Try `json:"tries"`
	// Skipped says why a row whose state is sent never got a 2xx.
	Skipped      ledger.SkipReason `json:"skipped,omitempty"`
	SupersededBy string            `json:"superseded_by,omitempty"` // a GUID
	TwinOf       string            `json:"twin_of,omitempty"`       // the GUID under which the destination gets the same event
}

// Explain gathers all that the ledger knows of a GUID. A GUID that it does not know is an error.
func Explain(ctx context.Context, l *ledger.Ledger, scope Scope, guid string, now ledger.Time) (Explanation, error) {
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return Explanation{}, err
	}
	stories, err := chosen.stories(ctx, guid, now)
	if err != nil {
		return Explanation{}, err
	}
	receipts, err := readReceipts(ctx, l, guid)
	if err != nil {
		return Explanation{}, err
	}
	audit, err := chosen.auditStories(ctx, guid)
	if err != nil {
		return Explanation{}, err
	}
	explanation := Explanation{GUID: guid, Deliveries: stories, Receipts: receipts, Audit: audit}
	if scope.Narrows() {
		explanation.Receipts = slices.DeleteFunc(receipts, func(r Receipt) bool { return !explanation.mayHaveReceived(r) })
	}
	if len(audit) > 0 {
		explanation.Subject = audit[0].Subject
		return explanation, nil
	}
	if len(stories) == 0 && len(explanation.Receipts) == 0 {
		return Explanation{}, chosen.UnknownIDError(guid)
	}
	indexed, err := l.IndexEntries(ctx, []string{guid})
	if err != nil {
		return Explanation{}, err
	}
	explanation.Subject = indexed[guid].Subject
	repositories, err := l.RepositoriesInPayloads(ctx, []string{guid})
	for i, story := range stories {
		if story.Hook.Kind != ledger.RepositoryHook {
			stories[i].Repository = cmp.Or(repositories[guid], story.Repository)
		}
	}
	return explanation, err
}

func (s Selection) stories(ctx context.Context, guid string, now ledger.Time) ([]Story, error) {
	deliveries, err := s.FindDeliveries(ctx, []string{guid})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(deliveries, func(a, b ledger.Delivery) int { return cmp.Compare(s.places[a.HookID], s.places[b.HookID]) })
	stories := make([]Story, len(deliveries))
	for i, d := range deliveries {
		stories[i], err = s.story(ctx, s.Hook(d.HookID), d, now)
		if err != nil {
			return nil, err
		}
	}
	return stories, nil
}

func (s Selection) story(ctx context.Context, hook ledger.Hook, d ledger.Delivery, now ledger.Time) (Story, error) {
	entries, err := s.Ledger.Judge(ctx, []ledger.Hook{hook}, []ledger.Delivery{d}, now)
	if err != nil {
		return Story{}, err
	}
	histories, err := s.Ledger.Histories(ctx, []ledger.Delivery{d})
	if err != nil {
		return Story{}, err
	}
	entry, history := entries[0], histories[d.ID]
	history.Requests = ListOrEmpty(history.Requests)
	it := s.loggedItem(entry, now)
	story := Story{
		Hook:       s.RefOf(hook),
		Event:      d.Event,
		Action:     d.Action,
		Decision:   entry.Decision,
		History:    history,
		SettledAt:  d.SettledAt,
		Recovered:  d.Recovered(),
		Gap:        it.gapKind,
		Saved:      d.Saved || entry.InInbox,
		InInbox:    entry.InInbox,
		Repository: entry.Repository,
		Cure:       it.Next.cure(s.RefOf(hook), d.GUID),
		Trouble:    hook.Trouble,
	}
	story.Responses, err = s.Ledger.Responses(ctx, d.ID)
	if err == nil && d.SettledAt == 0 {
		story.ReplayTries, err = s.Ledger.Replays(ctx, d.ID)
	}
	return story, err
}

// mayHaveReceived reports whether a receipt can have come from a hook that has the GUID.
// The ledger knows an App's hook by the App's id, so any receipt can be that hook's.
func (e Explanation) mayHaveReceived(receipt Receipt) bool {
	mayHaveSent := func(hook HookRef) bool { return hook.ID == receipt.HookID || hook.Kind == ledger.AppHook }
	return slices.ContainsFunc(e.Deliveries, func(s Story) bool { return mayHaveSent(s.Hook) }) ||
		slices.ContainsFunc(e.Audit, func(s AuditStory) bool { return mayHaveSent(s.Hook) })
}

func readReceipts(ctx context.Context, l *ledger.Ledger, guid string) ([]Receipt, error) {
	events, err := l.EventsOf(ctx, guid)
	if err != nil {
		return nil, err
	}
	receipts := []Receipt{}
	for _, event := range events {
		forwards, err := readForwards(ctx, l, event.ID)
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, Receipt{
			HookID:     event.HookID,
			Event:      event.Event,
			Action:     event.Action,
			ReceivedAt: event.ReceivedAt,
			Forwards:   forwards,
		})
	}
	return receipts, nil
}

func readForwards(ctx context.Context, l *ledger.Ledger, eventID int64) ([]Forward, error) {
	letters, err := l.Forwards(ctx, eventID)
	if err != nil {
		return nil, err
	}
	forwards := []Forward{}
	for _, letter := range letters {
		tries, err := l.Tries(ctx, letter.ID)
		if err != nil {
			return nil, err
		}
		skip, err := l.SkipOf(ctx, letter.ID)
		if err != nil {
			return nil, err
		}
		forward := Forward{Letter: letter, Tries: ListOrEmpty(tries), Skipped: skip.Reason}
		if skip.Reason == ledger.SkipTwin {
			forward.TwinOf = skip.LaterGUID
		} else {
			forward.SupersededBy = skip.LaterGUID
		}
		forwards = append(forwards, forward)
	}
	return forwards, nil
}

// AuditStory is what the audit knows of a GUID on one hook.
type AuditStory struct {
	Hook HookRef `json:"hook"`
	AuditedEvent
	// OtherGUID is its delivery, or the later event that superseded it.
	OtherGUID string         `json:"other_guid,omitempty"`
	OpenedAt  ledger.Time    `json:"opened_at"`
	ClosedAt  ledger.Time    `json:"closed_at"`
	Gap       ledger.GapKind `json:"gap"`

	Cure string `json:"-"` // the command that ends it, if it is a gap or uncertain
}

func (s Selection) auditStories(ctx context.Context, guid string) ([]AuditStory, error) {
	found, err := s.factsWithGUIDs(ctx, []string{guid})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	wholeLedger, err := s.Ledger.DismissedBefore(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b ledger.Fact) int { return cmp.Compare(s.places[a.HookID], s.places[b.HookID]) })
	stories := make([]AuditStory, len(found))
	for i, f := range found {
		hook := s.RefOf(s.Hook(f.HookID))
		stories[i] = AuditStory{
			Hook:         hook,
			AuditedEvent: AuditedEventOf(f, wholeLedger),
			OtherGUID:    f.OtherGUID,
			OpenedAt:     f.OpenedAt,
			ClosedAt:     f.ClosedAt,
			Cure:         nextStepOfFact(f).cure(hook, f.GUID),
		}
		if stories[i].IsOpenGap() {
			stories[i].Gap = ledger.Unlogged
		}
	}
	return stories, nil
}

// ReadPayload returns an event's JSON, from the inbox or as a pass saved it. If hookmend has none, the error says where to find it.
func ReadPayload(ctx context.Context, l *ledger.Ledger, scope Scope, guid string, now ledger.Time) ([]byte, error) {
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return nil, err
	}
	payload, err := chosen.HeldPayload(ctx, guid)
	if payload != nil || err != nil {
		return payload, err
	}
	explanation, err := Explain(ctx, l, scope, guid, now)
	if err != nil {
		return nil, err
	}
	if len(explanation.Audit) > 0 {
		return nil, fmt.Errorf("%s is an event that the audit saw, and hookmend holds no payload under that GUID: run explain without --payload", guid)
	}
	for _, story := range explanation.Deliveries {
		if story.ExpiresAt > now && len(story.Attempts) > 0 {
			return nil, fmt.Errorf("hookmend does not hold the payload of %s, but GitHub does until %s: %s",
				guid, story.ExpiresAt, story.Hook.howToFetch(story.LastLogged().ID))
		}
	}
	return nil, fmt.Errorf("hookmend does not hold the payload of %s: it was never saved or has been pruned, and GitHub has most likely dropped it", guid)
}

// HeldPayload returns an event's JSON, or nil if hookmend has none. The inbox comes first, since it has GitHub's own bytes.
func (s Selection) HeldPayload(ctx context.Context, guid string) ([]byte, error) {
	copies, err := s.Ledger.Copies(ctx, []string{guid})
	if err != nil {
		return nil, err
	}
	for _, hook := range s.Hooks {
		if i := slices.IndexFunc(copies[guid], func(c ledger.Copy) bool { return c.CameBy(hook) }); i >= 0 {
			return s.readCopy(ctx, copies[guid][i])
		}
	}
	deliveries, err := s.FindDeliveries(ctx, []string{guid})
	if err != nil {
		return nil, err
	}
	for _, d := range deliveries {
		if d.Saved {
			payload, err := s.Ledger.Payload(ctx, d.ID)
			return payload.Body, err
		}
	}
	isInScope := len(deliveries) > 0 || !s.Scope.Narrows()
	if len(copies[guid]) == 0 || !isInScope {
		return nil, nil
	}
	return s.readCopy(ctx, copies[guid][0])
}

func (s Selection) readCopy(ctx context.Context, inboxCopy ledger.Copy) ([]byte, error) {
	payload, err := inboxCopy.Read(ctx, s.Ledger, inboxCopy.Hook())
	return payload.Body, err
}

// howToFetch says how a person gets an attempt's payload from GitHub.
func (r HookRef) howToFetch(attemptID int64) string {
	if r.Kind == ledger.AppHook {
		return "see Advanced > Recent Deliveries in the App's settings" // gh cannot sign in as an App
	}
	owners := "repos"
	if r.Kind == ledger.OrganizationHook {
		owners = "orgs"
	}
	route := fmt.Sprintf("%s/%s/%s/hooks/%d/deliveries/%d", r.API, owners, r.Name, r.ID, attemptID)
	return "see Recent Deliveries in the hook's settings, or run gh api " + text.Quote(route) + " --jq .request.payload"
}
