package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// trafficSpan is how far back tries are summed up.
const trafficSpan = 24 * time.Hour

// Destination is one destination's backlog, and its tries in the last day.
type Destination struct {
	Name        string      `json:"name"`
	Depth       int         `json:"depth"`
	OldestAt    ledger.Time `json:"oldest_at"`
	OldestAge   int         `json:"oldest_age_seconds"`
	Dead        int         `json:"dead"`
	Tries       int         `json:"tries"`
	FailureRate float64     `json:"failure_rate"` // from 0 to 1
	MeanLatency int64       `json:"mean_latency_ms"`
	MaxLatency  int64       `json:"max_latency_ms"`

	Health DestinationHealth `json:"health,omitzero"`
}

// ReadOutbox describes each destination that has a backlog or recent tries, or is paused or held.
func ReadOutbox(ctx context.Context, l *ledger.Ledger, now ledger.Time) ([]Destination, error) {
	all, err := ReadDestinations(ctx, l, now)
	if err != nil {
		return nil, err
	}
	return withTraffic(ctx, l, all, now)
}

// withTraffic returns the destinations that ReadOutbox does, given all.
func withTraffic(ctx context.Context, l *ledger.Ledger, all []Destination, now ledger.Time) ([]Destination, error) {
	allTraffic, err := l.Traffic(ctx, now.Add(-trafficSpan))
	byName := map[string]Destination{}
	for _, d := range all {
		byName[d.Name] = d
	}
	for _, traffic := range allTraffic {
		d := cmp.Or(byName[traffic.Destination], Destination{Name: traffic.Destination, Health: DestinationHealth{State: DestinationUnknown}})
		d.Tries = traffic.Tries
		d.FailureRate = float64(traffic.Failures) / float64(traffic.Tries)
		d.MeanLatency = traffic.Total / int64(traffic.Tries)
		d.MaxLatency = traffic.Longest
		byName[d.Name] = d
	}
	active := []Destination{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if d := byName[name]; d.Depth+d.Dead+d.Tries > 0 || d.Health.PausedSince > 0 || d.Health.HeldUntil > 0 {
			active = append(active, d)
		}
	}
	return active, err
}

// ReadDestinations describes every destination that the ledger knows, by name, without the figures of its tries.
func ReadDestinations(ctx context.Context, l *ledger.Ledger, now ledger.Time) ([]Destination, error) {
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return nil, err
	}
	records, err := l.Destinations(ctx, now)
	if err != nil {
		return nil, err
	}
	recordOf, backlogOf := map[string]ledger.Destination{}, map[string]ledger.Backlog{}
	for _, backlog := range backlogs {
		backlogOf[backlog.Destination] = backlog
		recordOf[backlog.Destination] = ledger.Destination{}
	}
	for _, record := range records {
		recordOf[record.Name] = record
	}
	var destinations []Destination
	for _, name := range slices.Sorted(maps.Keys(recordOf)) {
		record, backlog := recordOf[name], backlogOf[name]
		rows, err := l.DestinationRows(ctx, name, max(record.LastSuccess, record.LastErrorAt))
		if err != nil {
			return nil, err
		}
		destinations = append(destinations, Destination{
			Name:      name,
			Depth:     backlog.Depth,
			OldestAt:  backlog.Oldest,
			OldestAge: int(now.Sub(cmp.Or(backlog.Oldest, now)).Seconds()),
			Dead:      backlog.Dead,
			Health:    judgeDestination(record, backlog, rows, now),
		})
	}
	return destinations, nil
}

// ReadDeadLetters lists every dead letter, oldest first for each destination.
func ReadDeadLetters(ctx context.Context, l *ledger.Ledger) ([]ledger.Letter, error) {
	dead := []ledger.Letter{}
	backlogs, err := l.Backlogs(ctx)
	for _, backlog := range backlogs {
		for letters, err := range l.DeadLetters(ctx, backlog.Destination) {
			if err != nil {
				return dead, err
			}
			dead = append(dead, letters...)
		}
	}
	return dead, err
}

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

// noticedWithin is how long a running relay may take to claim a row that is due.
const noticedWithin = 2 * time.Second

// DestinationHealth is how a destination is doing now.
type DestinationHealth struct {
	State        DestinationState `json:"state"`
	PausedSince  ledger.Time      `json:"paused_since"`
	HeldUntil    ledger.Time      `json:"held_until"`
	FailingSince ledger.Time      `json:"failing_since"`
	// UntriedSince is set if it is down because rows have been due since then, and no process has tried one.
	UntriedSince ledger.Time `json:"untried_since,omitzero"`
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

func judgeDestination(record ledger.Destination, backlog ledger.Backlog, rows ledger.DestinationRows, now ledger.Time) DestinationHealth {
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
	downAfter := cmp.Or(record.DownAfter, ledger.DefaultDownAfter)
	if record.FailingSince > 0 && isOwed {
		h.FailingSince = record.FailingSince
		h.DownAt = record.FailingSince.Add(downAfter)
	}
	if since := untriedSince(record, backlog, rows, now); since > 0 && now.Sub(since) >= max(downAfter, noticedWithin) {
		h.UntriedSince = since
		h.DownAt = ledger.Earliest(h.DownAt, since.Add(downAfter))
	}
	h.IsDown = h.DownAt > 0 && now >= h.DownAt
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

// untriedSince is since when a running serve would have tried one of a destination's rows, or zero if it has no reason to.
// An alert channel is left out, since only the next run may send its rows.
func untriedSince(record ledger.Destination, backlog ledger.Backlog, rows ledger.DestinationRows, now ledger.Time) ledger.Time {
	if backlog.Depth == 0 || record.PausedSince > 0 || ledger.IsAlertChannel(backlog.Destination) {
		return 0
	}
	since := max(backlog.Oldest, rows.ClaimedUntil, rows.LastFinalAt, record.LastSuccess, record.LastErrorAt, record.FreeSince)
	switch {
	case record.FailingSince == 0:
		return max(since, rows.FirstDue)
	case now.Sub(since) > stalledAfter:
		return since // a destination that fails is probed, whether or not a row is due
	}
	return 0
}

// DownSince is when the trouble of a destination that is down began.
func (h DestinationHealth) DownSince() ledger.Time {
	return ledger.Earliest(h.FailingSince, h.UntriedSince)
}

// UntriedCure is what to do about rows that no process sends.
const UntriedCure = "No running serve has this destination. Start one that has. If it was renamed, add the old name again, with event: none, until its rows have gone."

// UnsentShown is the most waiting rows that are listed for one destination.
const UnsentShown = 50

// Unsent is the result of ReadUnsent.
type Unsent struct {
	Rows  []UnsentRow `json:"unsent"`
	Total int         `json:"total"` // with those that are not listed
}

// UnsentRow is a waiting row, with what keeps it from going besides its own schedule.
type UnsentRow struct {
	ledger.Letter
	Paused    bool        `json:"paused,omitempty"`
	HeldUntil ledger.Time `json:"held_until,omitzero"`
	// AwaitsTurn is true if an earlier row of its subject or series is unsent.
	AwaitsTurn bool `json:"awaits_turn,omitempty"`
}

// ReadUnsent lists the oldest waiting rows of each destination.
func ReadUnsent(ctx context.Context, l *ledger.Ledger) (Unsent, error) {
	destinations, err := ReadDestinations(ctx, l, ledger.Now())
	unsent := Unsent{Rows: []UnsentRow{}}
	for _, d := range destinations {
		unsent.Total += d.Depth
		rows, err := l.OldestUnsent(ctx, d.Name, UnsentShown)
		if err != nil {
			return Unsent{}, err
		}
		for _, row := range rows {
			unsent.Rows = append(unsent.Rows, UnsentRow{Letter: row.Letter, Paused: d.Health.PausedSince > 0, HeldUntil: d.Health.HeldUntil, AwaitsTurn: row.AwaitsTurn})
		}
	}
	return unsent, err
}
