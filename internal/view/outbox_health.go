package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// DestinationState says in a word whether a destination works now.
type DestinationState string

// The states of a destination. It has the first of them that applies.
const (
	DestinationPaused  DestinationState = "paused"  // by outbox pause
	DestinationDown    DestinationState = "down"    // nothing has got through for its down-after
	DestinationHeld    DestinationState = "held"    // by its own Retry-After
	DestinationFailing DestinationState = "failing" // its latest try failed
	DestinationStalled DestinationState = "stalled" // rows are due, and nothing has been sent lately
	// DestinationRetrying got its latest event, but others have failed and wait for another try.
	DestinationRetrying DestinationState = "retrying"
	DestinationUnknown  DestinationState = "unknown" // nothing shows whether it works
	DestinationOK       DestinationState = "ok"
)

// stalledAfter is twice the time between probes, so a relay that is running has tried something by then.
const stalledAfter = time.Minute

// DestinationHealth is how a destination is doing now.
type DestinationHealth struct {
	State        DestinationState `json:"state"`
	PausedSince  ledger.Time      `json:"paused_since"`
	HeldUntil    ledger.Time      `json:"held_until"`
	FailingSince ledger.Time      `json:"failing_since"`
	// DownAt is when it counts as down unless something gets through. It is zero if it is not failing.
	DownAt      ledger.Time `json:"down_at"`
	LastSuccess ledger.Time `json:"last_success"`
	LastErrorAt ledger.Time `json:"last_error_at"`
	LastError   string      `json:"last_error"`
	LastAnswer  string      `json:"last_answer"` // the start of that error's body, redacted
	// LastFinalAt is set if its latest answer was no 2xx, but one that final-status names.
	LastFinalAt ledger.Time `json:"last_final_at,omitzero"`

	// IsDown stays true through a pause, which hides it in State.
	IsDown bool `json:"down"`
	// onlyDeadLetters is true if the dead letters already tell all that is known.
	onlyDeadLetters bool
}

// IsZero leaves the health out of the JSON of a destination that has nothing but dead letters to show.
func (h DestinationHealth) IsZero() bool { return h.onlyDeadLetters }

// HealthOfDestinations judges every destination that the ledger knows, by name. backlogs are the ledger's current ones.
func HealthOfDestinations(ctx context.Context, l *ledger.Ledger, backlogs []ledger.Backlog, now ledger.Time) (map[string]DestinationHealth, error) {
	records, err := l.Destinations(ctx, now)
	if err != nil {
		return nil, err
	}
	downAfter, err := l.DownAfters(ctx)
	if err != nil {
		return nil, err
	}
	recordOf := map[string]ledger.Destination{}
	for _, record := range records {
		recordOf[record.Name] = record
	}
	backlogOf := map[string]ledger.Backlog{}
	for _, backlog := range backlogs {
		backlogOf[backlog.Destination] = backlog
	}

	healthOf := map[string]DestinationHealth{}
	names := slices.Collect(maps.Keys(recordOf))
	names = slices.AppendSeq(names, maps.Keys(backlogOf))
	names = slices.AppendSeq(names, maps.Keys(downAfter))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		record := recordOf[name]
		rows, err := l.DestinationRows(ctx, name, max(record.LastSuccess, record.LastErrorAt))
		if err != nil {
			return nil, err
		}
		healthOf[name] = judgeDestination(record, backlogOf[name], rows, cmp.Or(downAfter[name], ledger.DefaultDownAfter), now)
	}
	return healthOf, nil
}

func judgeDestination(record ledger.Destination, backlog ledger.Backlog, rows ledger.DestinationRows, downAfter time.Duration, now ledger.Time) DestinationHealth {
	h := DestinationHealth{
		PausedSince: record.PausedSince,
		HeldUntil:   record.HeldUntil,
		LastSuccess: record.LastSuccess,
		LastErrorAt: record.LastErrorAt,
		LastError:   record.LastError,
		LastAnswer:  record.LastAnswer,
		LastFinalAt: rows.LastFinalAt,
	}
	// Once its rows have been dropped, nothing more is tried, so an old failure would otherwise stand for ever.
	isOwed := backlog.Depth+backlog.Dead > 0
	if record.FailingSince > 0 && isOwed {
		h.FailingSince = record.FailingSince
		h.DownAt = record.FailingSince.Add(downAfter)
		h.IsDown = now >= h.DownAt
	}
	switch {
	case h.PausedSince > 0:
		h.State = DestinationPaused
	case h.IsDown:
		h.State = DestinationDown
	case h.HeldUntil > 0:
		h.State = DestinationHeld
	case h.FailingSince > 0:
		h.State = DestinationFailing
		h.onlyDeadLetters = backlog.Depth == 0 && h.LastSuccess == 0
	case backlog.Depth > 0 && now.Sub(max(backlog.Oldest, rows.FirstDue, h.LastSuccess, h.LastFinalAt)) > stalledAfter:
		h.State = DestinationStalled
	case rows.HasRetries:
		h.State = DestinationRetrying
	case record.FailingSince > 0, h.LastSuccess == 0, h.LastFinalAt > 0:
		h.State = DestinationUnknown
		h.onlyDeadLetters = backlog.Depth == 0 && backlog.Dead > 0
	default:
		h.State = DestinationOK
	}
	return h
}
