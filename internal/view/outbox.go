package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// trafficSpan is how far back tries are summed up.
const trafficSpan = 24 * time.Hour

// Outbox is the result of ReadOutbox.
type Outbox struct {
	Destinations []Destination `json:"destinations"`
}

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
func ReadOutbox(ctx context.Context, l *ledger.Ledger, now ledger.Time) (Outbox, error) {
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return Outbox{}, err
	}
	allTraffic, err := l.Traffic(ctx, now.Add(-trafficSpan))
	if err != nil {
		return Outbox{}, err
	}
	byName := destinationsWithBacklogs(backlogs, now)
	for _, traffic := range allTraffic {
		d := byName[traffic.Destination]
		d.Name = traffic.Destination
		d.Tries = traffic.Tries
		d.FailureRate = float64(traffic.Failures) / float64(traffic.Tries)
		d.MeanLatency = traffic.Total / int64(traffic.Tries)
		d.MaxLatency = traffic.Longest
		byName[d.Name] = d
	}
	if err := addHealth(ctx, l, byName, backlogs, now); err != nil {
		return Outbox{}, err
	}
	destinations := slices.SortedFunc(maps.Values(byName), func(a, b Destination) int { return cmp.Compare(a.Name, b.Name) })
	return Outbox{Destinations: ListOrEmpty(destinations)}, nil
}

func destinationsWithBacklogs(backlogs []ledger.Backlog, now ledger.Time) map[string]Destination {
	byName := map[string]Destination{}
	for _, backlog := range backlogs {
		age := now.Sub(cmp.Or(backlog.Oldest, now))
		byName[backlog.Destination] = Destination{
			Name:      backlog.Destination,
			Depth:     backlog.Depth,
			OldestAt:  backlog.Oldest,
			OldestAge: int(age.Seconds()),
			Dead:      backlog.Dead,
		}
	}
	return byName
}

// addHealth gives each destination its health, and adds those that are paused or held with nothing to send.
func addHealth(ctx context.Context, l *ledger.Ledger, byName map[string]Destination, backlogs []ledger.Backlog, now ledger.Time) error {
	healthOf, err := HealthOfDestinations(ctx, l, backlogs, now)
	if err != nil {
		return err
	}
	for name, h := range healthOf {
		if h.PausedSince > 0 || h.HeldUntil > 0 {
			d := byName[name]
			d.Name = name
			byName[name] = d
		}
	}
	for name, d := range byName {
		d.Health = cmp.Or(healthOf[name], DestinationHealth{State: DestinationUnknown})
		byName[name] = d
	}
	return nil
}

// DeadLetters is the result of ReadDeadLetters.
type DeadLetters struct {
	Letters []ledger.Letter `json:"dead_letters"`
}

// ReadDeadLetters lists every dead letter, oldest first for each destination.
func ReadDeadLetters(ctx context.Context, l *ledger.Ledger) (DeadLetters, error) {
	dead := DeadLetters{Letters: []ledger.Letter{}}
	backlogs, err := l.Backlogs(ctx)
	for _, backlog := range backlogs {
		for letters, err := range l.DeadLetters(ctx, backlog.Destination) {
			if err != nil {
				return dead, err
			}
			dead.Letters = append(dead.Letters, letters...)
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
	Paused    bool        `db:"-" json:"paused,omitempty"`
	HeldUntil ledger.Time `db:"-" json:"held_until,omitzero"`
	// AwaitsTurn is true if an earlier row of its subject or series is unsent.
	AwaitsTurn bool `db:"awaits_turn" json:"awaits_turn,omitempty"`
}

// ReadUnsent lists the oldest waiting rows of each destination.
func ReadUnsent(ctx context.Context, l *ledger.Ledger) (Unsent, error) {
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return Unsent{}, err
	}
	healthOf, err := HealthOfDestinations(ctx, l, backlogs, ledger.Now())
	if err != nil {
		return Unsent{}, err
	}
	unsent := Unsent{Rows: []UnsentRow{}}
	for _, backlog := range backlogs {
		unsent.Total += backlog.Depth
		rows, err := OldestUnsent(ctx, l, backlog.Destination)
		if err != nil {
			return Unsent{}, err
		}
		h := healthOf[backlog.Destination]
		for _, row := range rows {
			row.Paused = h.PausedSince > 0
			row.HeldUntil = h.HeldUntil
			unsent.Rows = append(unsent.Rows, row)
		}
	}
	return unsent, nil
}

// OldestUnsent lists the oldest waiting rows of one destination.
func OldestUnsent(ctx context.Context, l *ledger.Ledger, destination string) ([]UnsentRow, error) {
	return sqldb.All[UnsentRow](sqldb.Of(l).Read(ctx), `
		SELECT id, destination, event, event_id, state, created_at, CASE WHEN due_at > 0 THEN due_at ELSE 0 END AS due_at,
			due_at < 0 AS awaits_turn,
			COALESCE((SELECT guid FROM hookmend_events WHERE id = o.receipt_id), '') AS guid,
			COALESCE((SELECT error FROM hookmend_tries WHERE outbox_id = o.id ORDER BY at DESC LIMIT 1), '') AS last_error
		FROM hookmend_outbox o WHERE state = 'unsent' AND destination = ? ORDER BY id LIMIT ?`, destination, UnsentShown)
}
