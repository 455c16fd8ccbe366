package view

import (
	"context"
	"net/url"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// mostWithheldInOneSubject bounds each list of a WithheldSubject.
const mostWithheldInOneSubject = 200

// Withheld is what hooks or destinations were not sent because it was stale, and the pull request events that they were sent out of order.
type Withheld struct {
	// Subjects has pushes first, then pull requests, and then the rest. MoreSubjects counts those that did not fit.
	Subjects     []WithheldSubject `json:"withheld_subjects,omitempty"`
	MoreSubjects int               `json:"more_withheld_subjects,omitempty"`
}

// WithheldSubject is the stale events of one kind about one subject, for one hook or destination.
type WithheldSubject struct {
	Subject     subject.Subject `json:"subject"`
	Event       string          `json:"event"`
	Hook        HookRef         `json:"hook,omitzero"`
	Destination string          `json:"destination,omitempty"`
	Count       int             `json:"count"`
	GUIDs       []string        `json:"guids"` // oldest first
	// SentLate is set for pull request events that were not withheld, but sent after a newer one.
	SentLate  bool   `json:"sent_late,omitempty"`
	LaterGUID string `json:"later_guid"`

	// The rest is for pushes. Commits has the one to which each moved the ref.
	Commits      []string `json:"commits,omitempty"`
	NewestCommit string   `json:"newest_commit,omitempty"` // of the newest push that is known to have arrived
	// UntouchedPaths is what they changed, and no later push is known to have changed. Folders stand in for a long list of files.
	UntouchedPaths []string `json:"untouched_paths,omitzero"`
	// UnreadPushes counts the later pushes to the repository whose refs and paths nobody has read.
	UnreadPushes int `json:"unread_pushes,omitempty"`
	// CatchUpGUID is the latest catch-up, once there is one for each of them.
	CatchUpGUID string `json:"catch_up_guid,omitempty"`
	// Command sends them anyway, and then the newest push.
	Command string `json:"command,omitempty"`
}

// ReadWithheld describes up to most subjects of some of the fleet's hooks, and of some destinations.
func (f Fleet) ReadWithheld(ctx context.Context, hooks []*Hook, destinations []string, most int) (Withheld, error) {
	query := ledger.StaleQuery{Destinations: destinations}
	for _, h := range hooks {
		query.HookIDs = append(query.HookIDs, h.Record.ID)
	}
	events, err := f.Chosen.Ledger.StaleEvents(ctx, query)
	if err != nil {
		return Withheld{}, err
	}
	return f.Chosen.DescribeWithheld(ctx, events, most, f.Time)
}

// mostWithheldSubjects bounds a post-mortem.
const mostWithheldSubjects = 1000

// withheldDuring is for a post-mortem. A choice of receivers leaves out the destinations of others.
func (s Selection) withheldDuring(ctx context.Context, during PostmortemQuery, now ledger.Time) (Withheld, error) {
	query := ledger.StaleQuery{Since: during.Since, Until: during.Until}
	isOwn := map[string]bool{}
	for _, hook := range s.Hooks {
		policy, _ := ledger.PolicyOf(hook) // one that cannot be read has failed the post-mortem already
		isOwn[policy.Destination] = true
		query.HookIDs = append(query.HookIDs, hook.ID)
	}
	destinations, err := s.Ledger.Destinations(ctx, now)
	if err != nil {
		return Withheld{}, err
	}
	for _, d := range destinations {
		if len(during.Receivers) == 0 || isOwn[d.Name] {
			query.Destinations = append(query.Destinations, d.Name)
		}
	}
	events, err := s.Ledger.StaleEvents(ctx, query)
	if err != nil {
		return Withheld{}, err
	}
	events = slices.DeleteFunc(events, func(e ledger.StaleEvent) bool { return !during.wantsRepository(e.Repository) })
	return s.DescribeWithheld(ctx, events, mostWithheldSubjects, now)
}

// HasAny reports whether any event was withheld, and not merely sent late.
func (w Withheld) HasAny() bool {
	return slices.ContainsFunc(w.Subjects, func(s WithheldSubject) bool { return !s.SentLate })
}

// DescribeWithheld describes up to most of the subjects of some events. The selection must have their hooks.
func (s Selection) DescribeWithheld(ctx context.Context, events []ledger.StaleEvent, most int, now ledger.Time) (Withheld, error) {
	all := ledger.GroupStale(events)
	fitting := all[:min(len(all), most)]
	err := s.Ledger.CompareWithLaterPushes(ctx, fitting)
	return s.withheldOf(fitting, len(all)-len(fitting), now), err
}

func (s Selection) withheldOf(subjects []ledger.StaleSubject, more int, now ledger.Time) Withheld {
	withheld := Withheld{MoreSubjects: more}
	for _, stale := range subjects {
		last := stale.Last()
		w := WithheldSubject{
			Subject: last.Subject, Event: last.Event, Destination: last.Destination, Count: len(stale.Events), SentLate: last.WasSent, LaterGUID: last.LaterGUID,
		}
		if last.HookID != 0 {
			w.Hook = s.RefOf(s.Hook(last.HookID))
		}
		for _, e := range stale.Events[:min(len(stale.Events), mostWithheldInOneSubject)] {
			w.GUIDs = append(w.GUIDs, e.GUID)
			if e.Event == "push" {
				w.Commits = append(w.Commits, e.After)
			}
		}
		if last.Event == "push" {
			w.NewestCommit, w.UnreadPushes = stale.Newest.After, stale.Unread
			w.UntouchedPaths = ListOrEmpty(subject.ShortenPaths(stale.Untouched, func(paths []string) bool { return len(paths) <= mostWithheldInOneSubject }))
			w.Command = s.commandToSend(stale, now)
			if !slices.ContainsFunc(stale.Events, ledger.StaleEvent.LacksCatchUp) {
				w.CatchUpGUID = last.CatchUp
			}
		}
		withheld.Subjects = append(withheld.Subjects, w)
	}
	return withheld
}

// commandToSend names the ref and no GUID, since only at the time when it runs can anybody know which push is the newest.
// It is empty for pushes that GitHub never sent, which have no payloads.
func (s Selection) commandToSend(stale ledger.StaleSubject, now ledger.Time) string {
	first := slices.IndexFunc(stale.Events, func(e ledger.StaleEvent) bool { return e.RowID != 0 })
	ref := refAsArgument(stale.Last().Subject)
	if first < 0 || ref == "" {
		return ""
	}
	oldest := stale.Events[first]
	if oldest.HookID == 0 {
		return "hookmend outbox resend --destination " + text.Quote(oldest.Destination) + " --withheld " + ref
	}
	hook, args := s.Hook(oldest.HookID), []string{"--force", "--withheld", ref}
	policy, _ := ledger.PolicyOf(hook) // Suggest deals with one that cannot be read
	if hook.Trouble == ledger.Gone || now.Sub(oldest.At) > policy.Window {
		args = append(args, "--replay-to", "RECEIVER_URL")
	}
	if hook.Trouble == ledger.Gone {
		i := slices.IndexFunc(s.Hooks, func(other ledger.Hook) bool { return other.Trouble != ledger.Gone && other.Replaces(hook) })
		if i < 0 {
			return ""
		}
		hook = s.Hooks[i]
	}
	return "hookmend " + s.RefOf(hook).Suggest("reconcile", args...)
}

// refAsArgument is a shell word. A branch whose name cannot be shown as it is gets the escapes of its page's URL.
func refAsArgument(ref subject.Subject) string {
	kind, name := ref.Split()
	switch {
	case ref != "" && text.Clean(name) == name:
		return text.Quote(string(ref))
	case kind == subject.Branch:
		return text.Quote(ref.Repository() + "/tree/" + url.PathEscape(name))
	}
	return ""
}
