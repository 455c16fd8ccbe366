package view

import (
	"context"
	"fmt"

	"github.com/hookmend/hookmend/ledger"
)

// OutboxRows chooses rows of the outbox: every dead letter, or else the rows with these ids.
type OutboxRows struct {
	AllDead bool
	IDs     []int64
}

// Requeued is the result of Requeue.
type Requeued struct {
	Rows int `json:"requeued"`
}

// Dropped is the result of Drop.
type Dropped struct {
	Rows int `json:"dropped"`
}

// Requeue starts the rows' schedule of tries again.
func Requeue(ctx context.Context, l *ledger.Ledger, rows OutboxRows) (Requeued, error) {
	ids, err := rows.Resolve(ctx, l)
	if err != nil {
		return Requeued{}, err
	}
	count, err := l.Requeue(ctx, ids)
	return Requeued{Rows: count}, err
}

// Drop deletes the rows.
func Drop(ctx context.Context, l *ledger.Ledger, rows OutboxRows) (Dropped, error) {
	ids, err := rows.Resolve(ctx, l)
	if err != nil {
		return Dropped{}, err
	}
	return Dropped{Rows: len(ids)}, l.Drop(ctx, ids)
}

// Resolve returns the ids of the chosen rows. It checks every id, so that one mistake changes nothing.
func (r OutboxRows) Resolve(ctx context.Context, l *ledger.Ledger) ([]int64, error) {
	if r.AllDead {
		return deadLetterIDs(ctx, l)
	}
	for _, id := range r.IDs {
		letter, err := l.Letter(ctx, id)
		if err != nil {
			return nil, err
		}
		if letter.ID == 0 || letter.State == ledger.Sent {
			return nil, fmt.Errorf("the outbox has no row %d that is dead or unsent: see outbox --dead", id)
		}
	}
	return r.IDs, nil
}

func deadLetterIDs(ctx context.Context, l *ledger.Ledger) ([]int64, error) {
	dead, err := ReadDeadLetters(ctx, l)
	var ids []int64
	for _, letter := range dead.Letters {
		ids = append(ids, letter.ID)
	}
	return ids, err
}
