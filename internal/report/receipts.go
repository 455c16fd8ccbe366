package report

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hookmend/hookmend/ledger"
)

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
}

func readReceipts(ctx context.Context, l *ledger.Ledger, guid string) ([]Receipt, error) {
	receipts := []Receipt{}
	events, err := l.EventsOf(ctx, guid)
	for _, e := range events {
		letters, err := l.Forwards(ctx, e.ID)
		if err != nil {
			return nil, err
		}
		receipt := Receipt{e.HookID, e.Event, e.Action, e.ReceivedAt, []Forward{}}
		for _, letter := range letters {
			tries, err := l.Tries(ctx, letter.ID)
			if err != nil {
				return nil, err
			}
			receipt.Forwards = append(receipt.Forwards, Forward{letter, append([]ledger.Try{}, tries...)})
		}
		receipts = append(receipts, receipt)
	}
	return receipts, err
}

func (r Receipt) text(p *Page) {
	const shownTries = 15
	p.Line("")
	p.Line("Received from hook %d at %s: %s", r.HookID, r.ReceivedAt, ledger.Delivery{Event: r.Event, Action: r.Action}.Name())
	for _, f := range r.Forwards {
		switch {
		case f.State == ledger.Dead:
			p.field("forward", "to %s: a dead letter; %s", f.Destination, p.command(fmt.Sprint("outbox retry ", f.ID)))
		case f.DueAt > p.Now:
			p.field("forward", "to %s: unsent; due %s", f.Destination, p.when(f.DueAt))
		default:
			p.field("forward", "to %s: %s", f.Destination, f.State)
		}
		if earlier := len(f.Tries) - shownTries; earlier > 0 {
			p.Line("    %d earlier tries are in --json", earlier)
		}
		for _, try := range f.Tries[max(len(f.Tries)-shownTries, 0):] {
			p.Row("    "+try.At.String(), fmt.Sprint(try.Duration, " ms"), cmp.Or(try.Error, fmt.Sprint("answered ", try.Code)))
		}
	}
}
