package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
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
	reconciler.Decision
	ledger.History
	SettledAt ledger.Time    `json:"settled_at"`
	Recovered bool           `json:"recovered"`
	Gap       ledger.GapKind `json:"gap"`
	Saved     bool           `json:"payload_saved"`

	Repository  string      `json:"repository,omitempty"` // for an organization's or App's hook
	Responses   []Response  `json:"responses,omitempty"`
	ReplayTries ReplayTries `json:"replay_tries,omitzero"`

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
	facts, err := chosen.readFacts(ctx, guid, explanation.event())
	explanation.Subject = facts.Subject
	for i, story := range stories {
		if story.Hook.Kind != ledger.RepositoryHook {
			stories[i].Repository = cmp.Or(facts.Repository, story.Repository)
		}
	}
	return explanation, err
}

func (e Explanation) event() string {
	if len(e.Deliveries) > 0 {
		return e.Deliveries[0].Event
	}
	return e.Receipts[0].Event
}

func (s Selection) stories(ctx context.Context, guid string, now ledger.Time) ([]Story, error) {
	deliveries, err := s.ledger.Deliveries(ctx, []string{guid})
	if err != nil {
		return nil, err
	}
	stories := []Story{}
	for _, hook := range s.hooks {
		i := slices.IndexFunc(deliveries, func(d ledger.Delivery) bool { return d.HookID == hook.ID })
		if i < 0 {
			continue
		}
		entry, history, err := reconciler.Explain(ctx, s.ledger, hook, deliveries[i], now)
		if err != nil {
			return nil, err
		}
		responses, err := readResponses(ctx, s.ledger, entry.Delivery)
		if err != nil {
			return nil, err
		}
		replayTries, err := readReplayTries(ctx, s.ledger, entry.Delivery)
		if err != nil {
			return nil, err
		}
		history.Requests = ListOrEmpty(history.Requests)
		stories = append(stories, Story{
			Hook:        s.RefOf(hook),
			Event:       entry.Event,
			Action:      entry.Action,
			Decision:    entry.Decision,
			History:     history,
			SettledAt:   entry.SettledAt,
			Recovered:   entry.Recovered(),
			Gap:         entry.GapKind(),
			Saved:       entry.Saved || entry.InInbox,
			InInbox:     entry.InInbox,
			Repository:  entry.Repository,
			Responses:   responses,
			ReplayTries: replayTries,
			Cure:        cure(s.RefOf(hook), entry),
			Trouble:     hook.Trouble,
		})
	}
	return stories, nil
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
