package alert

import (
	"context"
	"fmt"

	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// downSubject starts the subject of a destination_down alert.
const downSubject = "sending to "

// RaiseForServe fires and resolves the alerts about destinations. It leaves named receivers' channels to those receivers.
// It judges by the ledger alone, so replicas agree even while their settings differ.
func RaiseForServe(ctx context.Context, l *ledger.Ledger, channels []string, now ledger.Time) error {
	if len(channels) == 0 {
		return nil
	}
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return err
	}
	dead, err := deadLetters(ctx, l, backlogs, "")
	if err != nil {
		return err
	}
	down, err := destinationsDown(ctx, l, backlogs, now)
	if err != nil {
		return err
	}
	r := round{conditions: append(dead, down...), channels: channels, now: now, isServe: true}
	return l.ChangeAlerts(ctx, r.decide)
}

// destinationsDown returns a condition for each destination that has taken nothing for its down-after.
func destinationsDown(ctx context.Context, l *ledger.Ledger, backlogs []ledger.Backlog, now ledger.Time) ([]condition, error) {
	healthOf, err := view.HealthOfDestinations(ctx, l, backlogs, now)
	if err != nil {
		return nil, err
	}
	var conditions []condition
	for _, backlog := range backlogs {
		name := backlog.Destination
		h := healthOf[name]
		if !h.IsDown || channel.IsAlert(name) {
			continue
		}
		// A pause starts no incident and ends none. After it, the destination gets another try before anybody is paged.
		isConfirmed := h.LastErrorAt >= h.DownAt || h.HeldUntil > 0
		c := condition{
			kind:        DestinationDown,
			subject:     downSubject + name,
			name:        name,
			since:       h.FailingSince,
			mayFire:     h.PausedSince == 0 && isConfirmed,
			destination: h,
		}
		c.digest.Count = backlog.Depth + backlog.Dead
		c.digest.Saved = c.digest.Count
		conditions = append(conditions, c)
	}
	return conditions, nil
}

// deadLetters returns a condition for each of a named receiver's own channels that has dead letters.
// With no name, it does so for every other destination.
func deadLetters(ctx context.Context, l *ledger.Ledger, backlogs []ledger.Backlog, receiver string) ([]condition, error) {
	var conditions []condition
	for _, backlog := range backlogs {
		if backlog.Dead == 0 || channel.ReceiverOf(backlog.Destination) != receiver {
			continue
		}
		c, err := deadLettersOf(ctx, l, backlog)
		if err != nil {
			return nil, fmt.Errorf("read the dead letters: %w", err)
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

func deadLettersOf(ctx context.Context, l *ledger.Ledger, backlog ledger.Backlog) (condition, error) {
	name := backlog.Destination
	c := condition{kind: DeadLetters, subject: "destination " + name, name: name, mayFire: true}
	for letters, err := range l.DeadLetters(ctx, name) {
		if err != nil {
			return c, err
		}
		for _, letter := range letters {
			c.digest.Merge(digestOf(letter))
		}
		break // the first batch is sample enough
	}
	c.digest.Count = backlog.Dead
	c.digest.Saved = backlog.Dead
	if channel.IsAlert(name) {
		// Its dead letters are told only once, because each message about them could become another.
		return c, nil
	}
	var err error
	c.since, err = sqldb.First[ledger.Time](sqldb.Of(l).Read(ctx), `
		SELECT COALESCE(max(tried_at), 0) FROM hookmend_outbox WHERE state = 'dead' AND destination = ?`, name)
	return c, err
}
