package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/ledger"
)

// hookMemory is what the audit remembers of a hook itself.
type hookMemory struct {
	CheckedAt ledger.Time `json:"checked_at"` // when its settings and repositories were last read
	// Subscriptions has one entry for each of an App's installations, or else only entry zero.
	Subscriptions map[int64]*subscription `json:"subscriptions"`
	HasSecret     bool                    `json:"has_secret"`
	// Answers has GitHub's last answers about the hook, by their paths.
	Answers map[string]keptAnswer `json:"answers"`
	// Refusals says which of an App's installations could not be read.
	Refusals     []string    `json:"refusals,omitempty"`
	PrunedBefore ledger.Time `json:"pruned_before"`
}

// repositoryMemory is what the audit remembers of one of a hook's repositories.
type repositoryMemory struct {
	ID             int64    `json:"id"`
	Name           string   `json:"name"`
	FormerNames    []string `json:"former_names,omitempty"`
	Page           string   `json:"page"`
	InstallationID int64    `json:"installation_id"`
	// JoinedAt is the time before which the hook may not have covered the repository.
	JoinedAt ledger.Time `json:"joined_at"`

	ListedAt   ledger.Time `json:"listed_at"`
	ListedFrom ledger.Time `json:"listed_from"`
	// Sources and Refusals go by the name of the event.
	Sources  map[string]*source.Memory `json:"sources"`
	Refusals map[string]string         `json:"refusals,omitempty"`
}

// load reads the hook's memories, which are empty if it has never been audited.
func (h *hookAudit) load(from *ledger.Ledger) error {
	rows, err := from.AuditProgress(h.ledgerCtx, h.hook.ID)
	if err != nil {
		return err
	}
	h.memory = hookMemory{}
	h.repositories = map[int64]*repositoryMemory{}
	for _, row := range rows {
		if row.RepositoryID == 0 {
			err = json.Unmarshal([]byte(row.Memory), &h.memory)
		} else {
			h.repositories[row.RepositoryID] = &repositoryMemory{}
			err = json.Unmarshal([]byte(row.Memory), h.repositories[row.RepositoryID])
		}
		if err != nil {
			return fmt.Errorf("read the audit's progress from the ledger: %w", err)
		}
	}
	return nil
}

// saveMemory stores the hook's own memory with those of some repositories, and forgets the repositories that have left.
func (h *hookAudit) saveMemory(changed []*repositoryMemory, left []int64) error {
	own, err := json.Marshal(h.memory)
	rows := []ledger.AuditProgress{{Memory: string(own)}}
	for _, repository := range changed {
		row, rowErr := repository.progress()
		rows, err = append(rows, row), errors.Join(err, rowErr)
	}
	if err != nil {
		return err
	}
	return h.ledger.SaveAuditProgress(h.ledgerCtx, h.hook.ID, rows, left)
}

func (r *repositoryMemory) progress() (ledger.AuditProgress, error) {
	encoded, err := json.Marshal(r)
	return ledger.AuditProgress{RepositoryID: r.ID, Memory: string(encoded)}, err
}

// settings is what GitHub shows of a hook, or of one installation of an App.
type settings struct {
	Events    []string
	UpdatedAt ledger.Time
	Disabled  bool
}

// subscription is what a hook is known to have subscribed to, and when. GitHub shows only the present.
type subscription struct {
	Spans     []span      `json:"spans"` // oldest first
	UpdatedAt ledger.Time `json:"updated_at"`
	Disabled  bool        `json:"disabled"`
}

type span struct {
	ledger.Range
	Events []string `json:"events"`
}

func (s span) has(event string) bool {
	return slices.Contains(s.Events, event) || slices.Contains(s.Events, "*")
}

// record adds the settings that GitHub shows now. They have held since their last edit.
// Between the last look and that edit nothing is known, since there may have been others.
func (s *subscription) record(seen settings, now ledger.Time) {
	// GitHub's times are in whole seconds, so what happened in the second of an edit may have come before it or after.
	known := span{Range: ledger.Range{From: seen.UpdatedAt.Add(time.Second), To: now.Add(-time.Second)}, Events: seen.Events}
	if len(s.Spans) == 0 {
		*s = subscription{Spans: []span{known}, UpdatedAt: seen.UpdatedAt, Disabled: seen.Disabled}
		return
	}
	last := &s.Spans[len(s.Spans)-1]
	switch wasEdited := seen.UpdatedAt != s.UpdatedAt; {
	case !wasEdited && slices.Equal(last.Events, seen.Events):
		last.To = max(last.To, known.To)
	case !wasEdited:
		known.From = now
		s.Spans = append(s.Spans, known)
	case s.Disabled || seen.Disabled:
		// Turning the hook off or on explains the edit, so what it wanted both before and after is taken to have held in between.
		between := span{Range: ledger.Range{From: last.To, To: known.From}, Events: wantedByBoth(*last, known)}
		s.Spans = append(s.Spans, between, known)
	default:
		s.Spans = append(s.Spans, known)
	}
	s.UpdatedAt = seen.UpdatedAt
	s.Disabled = seen.Disabled
	for len(s.Spans) > 1 && now.Sub(s.Spans[0].To) > longestLookBack {
		s.Spans = s.Spans[1:]
	}
}

func wantedByBoth(a, b span) []string {
	return slices.DeleteFunc(slices.Concat(a.Events, b.Events), func(event string) bool { return !a.has(event) || !b.has(event) })
}

// knownUntil is the time of the last look.
func (s *subscription) knownUntil() ledger.Time { return s.Spans[len(s.Spans)-1].To }

// covers reports whether the hook is known to have wanted an event for the whole of a time.
func (s *subscription) covers(event string, during ledger.Range) bool {
	from := during.From
	for _, known := range s.Spans {
		if !known.has(event) || from < known.From || from > known.To {
			continue
		}
		if during.To <= known.To {
			return true
		}
		from = known.To
	}
	return false
}

// firstWanted is the earliest time at or after from at which the hook is known to have wanted an event. It is zero if there is none.
func (s *subscription) firstWanted(event string, from ledger.Time) ledger.Time {
	for i, known := range s.Spans {
		isPresent := i == len(s.Spans)-1
		if known.has(event) && (known.To >= from || isPresent) {
			return max(known.From, from)
		}
	}
	return 0
}

// holes returns the times after from about which nothing is known.
func (s *subscription) holes(from ledger.Time) (unknown []ledger.Range) {
	for _, known := range s.Spans {
		if known.From > from {
			unknown = append(unknown, ledger.Range{From: from, To: known.From})
		}
		from = max(from, known.To, known.From)
	}
	return unknown
}

const (
	// latestDelivery is how late GitHub has been seen to send an event, with some to spare.
	latestDelivery = 6 * time.Hour
	// edgeOfLog is the oldest part of the window, whose rows may leave the log while a first pass is reading its way down.
	edgeOfLog = time.Hour
)

// records says for which times there is a record of what a hook was sent.
type records struct {
	// logFrom is when the ledger's copy of the log begins. Its blind gaps are holes in it.
	logFrom ledger.Time
	blind   []ledger.BlindGap
	// inboxFrom is when the inbox's record of the hook begins, or zero if the hook does not deliver to the inbox.
	inboxFrom ledger.Time
	// wantedFrom is the start of the audit's range.
	wantedFrom ledger.Time
	// dismissedBefore is the time before which everything has been given up.
	dismissedBefore ledger.Time
}

func (h *hookAudit) readRecords() (r records, err error) {
	r.inboxFrom, err = h.origin.InboxSince(h.ledgerCtx, h.hook)
	if err != nil {
		return r, err
	}
	r.blind, err = h.origin.BlindGaps(h.ledgerCtx, h.hook.ID)
	if err != nil {
		return r, err
	}
	dismissal, err := h.origin.DismissedBefore(h.ledgerCtx)
	if err != nil {
		return r, err
	}
	r.dismissedBefore = dismissal.Before
	edge := h.now.Add(-h.policy.Window)
	margin := min(edgeOfLog, h.policy.Window/10)
	// What GitHub still has can be read again, whatever the passes have covered.
	r.logFrom = edge
	if covered := h.hook.Reading.Coverage; covered.To >= edge && !h.pass.DryRun {
		r.logFrom = min(edge, covered.From)
	}
	r.logFrom = max(r.logFrom.Add(margin), h.hook.PrunedBefore)

	r.wantedFrom = max(edge, h.policy.PulledFrom)
	for i, gap := range r.blind {
		if gap.To <= dismissal.Before {
			r.blind[i].DismissedAt = h.now
		} else if gap.DismissedAt == 0 {
			r.wantedFrom = min(r.wantedFrom, gap.From)
		}
	}
	if since := ledger.At(h.pass.Since); since > 0 && h.memory.CheckedAt == 0 {
		r.wantedFrom = max(r.wantedFrom, since)
	}
	r.wantedFrom = max(r.wantedFrom, h.now.Add(-longestLookBack), h.memory.PrunedBefore, dismissal.Before)
	return r, nil
}

// inInbox reports whether the inbox would hold a fact's delivery, if that had arrived.
func (r records) inInbox(f ledger.Fact) bool { return r.inboxFrom > 0 && f.NotBefore >= r.inboxFrom }

// inLog reports whether the ledger's copy of the log would show a fact's delivery.
func (r records) inLog(f ledger.Fact) bool {
	return f.NotBefore >= r.logFrom && !slices.ContainsFunc(r.blind, mayHideDeliveryOf(f))
}

func (r records) inOpenBlindGap(f ledger.Fact) bool {
	return slices.ContainsFunc(r.blind, func(gap ledger.BlindGap) bool { return gap.DismissedAt == 0 && mayHideDeliveryOf(f)(gap) })
}

// mayHideDeliveryOf returns the test of whether a fact's delivery may have been made within a blind gap.
func mayHideDeliveryOf(f ledger.Fact) func(ledger.BlindGap) bool {
	return func(gap ledger.BlindGap) bool {
		return f.NotBefore <= gap.To.Add(edgeOfLog) && f.At.Add(latestDelivery) >= gap.From
	}
}
