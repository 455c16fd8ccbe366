// Package replay sends saved payloads straight to a receiver, for deliveries that GitHub can no longer redeliver.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/webhook"
	"github.com/hookmend/hookmend/ledger"
)

// downAfter is how many deliveries in a row may find nobody there. A receiver that answers
// and refuses may be refusing only those, so it is given refusedAfter.
const (
	downAfter    = 3
	refusedAfter = 20
)

// Outcome is what became of a delivery.
type Outcome string

// The outcomes.
const (
	Replayed Outcome = "replayed"
	Failed   Outcome = "failed"
	Unsent   Outcome = "unsent" // in a dry run, or after an early stop
	Unsaved  Outcome = "unsaved"
	Settled  Outcome = "settled" // before this replay, so it is not sent again
)

// Item is one delivery of a replay.
type Item struct {
	Hook     ledger.Hook
	Delivery ledger.Delivery
	Outcome  Outcome
	Result   relay.Result
}

// Plan orders deliveries for sending, oldest first, and marks those that cannot or need not go.
func Plan(hooks []ledger.Hook, deliveries []ledger.Delivery) (items []Item) {
	slices.SortFunc(deliveries, func(a, b ledger.Delivery) int {
		return cmp.Or(cmp.Compare(a.FirstAt, b.FirstAt), cmp.Compare(a.FirstID, b.FirstID))
	})
	for _, d := range slices.Compact(deliveries) {
		i := slices.IndexFunc(hooks, func(h ledger.Hook) bool { return h.ID == d.HookID })
		switch {
		case i < 0:
		case d.SettledAt > 0:
			items = append(items, Item{Hook: hooks[i], Delivery: d, Outcome: Settled})
		case !d.Saved:
			items = append(items, Item{Hook: hooks[i], Delivery: d, Outcome: Unsaved})
		default:
			items = append(items, Item{Hook: hooks[i], Delivery: d, Outcome: Unsent})
		}
	}
	return items
}

// Replayer sends to the one URL that the operator gave, whatever a hook or a payload says.
type Replayer struct {
	Ledger     *ledger.Ledger
	Sender     relay.Sender
	To, Secret string
}

// Send sends the Unsent items and records their outcomes in place. The error says why it stopped early.
func (r Replayer) Send(ctx context.Context, items []Item) error {
	lasting, failures := context.WithoutCancel(ctx), 0
	for i := range items {
		item := &items[i]
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted; run it again for the rest")
		} else if item.Outcome != Unsent {
			continue
		} else if err := r.send(lasting, item); err != nil {
			return err
		}
		if failures++; item.Outcome != Failed {
			failures = 0
		}
		if failures >= refusedAfter || failures >= downAfter && plainlyDown(item.Result.Code) {
			return fmt.Errorf("stopped after %d failures in a row (%w): check --to, the secret and the receiver, then run it again", failures, item.Result.Err)
		}
	}
	return nil
}

// plainlyDown reports whether an answer is about the receiver, and not about one payload.
func plainlyDown(code int) bool {
	return !slices.Contains([]int{
		http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError,
	}, code)
}

func (r Replayer) send(ctx context.Context, item *Item) error {
	// A pass or another replay may have settled it since the plan was made.
	current, err := r.Ledger.HookDeliveries(ctx, item.Hook.ID, []string{item.Delivery.GUID})
	if err != nil {
		return err
	} else if len(current) == 0 || current[0].SettledAt > 0 {
		item.Outcome = Settled
		return nil
	}
	payload, err := r.Ledger.Payload(ctx, item.Delivery.ID)
	if err != nil {
		return err
	}
	if item.Result = r.Sender.Send(ctx, http.MethodPost, r.To, r.compose(*item, payload)); item.Result.Err != nil {
		item.Outcome = Failed
		return nil
	}
	item.Outcome = Replayed
	return r.Ledger.SettleByReplay(ctx, item.Delivery.ID, ledger.Now())
}

// compose starts from what the ledger knows, since GitHub may give a payload without its headers.
func (r Replayer) compose(item Item, payload ledger.Payload) relay.Message {
	header, id := http.Header{"User-Agent": {"GitHub-Hookshot/hookmend"}}, strconv.FormatInt(item.Hook.GitHubID, 10)
	header.Set("X-GitHub-Delivery", item.Delivery.GUID)
	header.Set("X-GitHub-Event", item.Delivery.Event)
	if item.Hook.Kind == ledger.AppHook {
		header.Set("X-GitHub-Hook-Installation-Target-Type", "integration")
		header.Set("X-GitHub-Hook-Installation-Target-ID", id)
	} else {
		header.Set("X-GitHub-Hook-ID", id)
	}
	maps.Copy(header, payload.Headers)
	body, contentType := webhook.Wrap(item.Hook.ContentType, payload.Body)
	header.Set("Content-Type", contentType)
	signature.Sign(header, r.Secret, body)
	return relay.Message{Header: header, Body: body}
}
