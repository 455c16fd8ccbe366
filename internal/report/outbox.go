package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// trafficSpan is how far back tries are summed up.
const trafficSpan = 24 * time.Hour

// Outbox is the result of outbox.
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
}

// ReadOutbox describes each destination that has a backlog or recent tries.
func ReadOutbox(ctx context.Context, l *ledger.Ledger, now ledger.Time) (Outbox, error) {
	all := []Destination{}
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return Outbox{}, err
	}
	for _, b := range backlogs {
		age := now.Sub(cmp.Or(b.Oldest, now))
		all = append(all, Destination{Name: b.Destination, Depth: b.Depth, OldestAt: b.Oldest, OldestAge: int(age.Seconds()), Dead: b.Dead})
	}
	traffic, err := l.Traffic(ctx, now.Add(-trafficSpan))
	for _, t := range traffic {
		i := slices.IndexFunc(all, func(d Destination) bool { return d.Name == t.Destination })
		if i < 0 {
			i, all = len(all), append(all, Destination{Name: t.Destination})
		}
		d := &all[i]
		d.Tries, d.FailureRate, d.MeanLatency, d.MaxLatency = t.Tries, float64(t.Failures)/float64(t.Tries), t.Total/int64(t.Tries), t.Longest
	}
	slices.SortFunc(all, func(a, b Destination) int { return cmp.Compare(a.Name, b.Name) })
	return Outbox{all}, err
}

// OutboxHeadings name the columns of Destination.Cells.
var OutboxHeadings = []string{"DESTINATION", "UNSENT", "OLDEST", "DEAD", "TRIES (24H)", "FAILED", "MEAN", "SLOWEST"}

// Cells is the destination as a row of a table.
func (d Destination) Cells() []string {
	oldest := "-"
	if d.Depth > 0 {
		oldest = text.Span(time.Duration(d.OldestAge) * time.Second)
	}
	return []string{
		d.Name, fmt.Sprint(d.Depth), oldest, fmt.Sprint(d.Dead), fmt.Sprint(d.Tries),
		percent(d.FailureRate), fmt.Sprint(d.MeanLatency, " ms"), fmt.Sprint(d.MaxLatency, " ms"),
	}
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// Text writes a table.
func (o Outbox) Text(p *Page) {
	if len(o.Destinations) == 0 {
		p.Line("The outbox has nothing unsent, and nothing was tried in the last day.")
		return
	}
	p.Row(slices.Clone(OutboxHeadings)...)
	for _, d := range o.Destinations {
		p.Row(d.Cells()...)
	}
	if slices.ContainsFunc(o.Destinations, func(d Destination) bool { return d.Dead > 0 }) {
		p.Line("To list the dead letters: %s", p.command("outbox --dead"))
	}
}

// DeadLetters is the result of outbox --dead.
type DeadLetters struct {
	Letters []ledger.Letter `json:"dead_letters"`
}

// ReadDeadLetters lists every dead letter, oldest first for each destination.
func ReadDeadLetters(ctx context.Context, l *ledger.Ledger) (DeadLetters, error) {
	dead := DeadLetters{[]ledger.Letter{}}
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

// Text writes a table, and the cure.
func (d DeadLetters) Text(p *Page) {
	if len(d.Letters) == 0 {
		p.Line("No dead letters.")
		return
	}
	p.Row("ID", "DESTINATION", "GUID", "EVENT", "CREATED", "LAST TRY")
	for _, letter := range d.Letters {
		p.Row(fmt.Sprint(letter.ID), letter.Destination, cmp.Or(letter.GUID, "-"), letter.Event, letter.CreatedAt.String(), letter.LastError)
	}
	p.Line("%s. Once the destination can take them: %s", text.Count(len(d.Letters), "dead letter"), p.command("outbox retry --dead"))
}
