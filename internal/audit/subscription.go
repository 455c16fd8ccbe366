package audit

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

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
