// Package replay sends payloads straight to a receiver: those that passes have saved, and those that the inbox holds.
package replay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// largePayload is the size in bytes above which a payload's copies are worth freeing at once.
const largePayload = 1 << 20

// Replayer sends to the one URL that the operator gave, whatever a hook or a payload says.
type Replayer struct {
	Ledger *ledger.Ledger
	Sender httpsend.Sender
	To     string
	Secret string // empty to send unsigned
	// StopsAtRefusal is for a receiver that should take everything, such as the inbox.
	// A 409 still stops nothing, since the inbox says it of one GUID alone.
	StopsAtRefusal bool
	// Judge is asked about each item that has a payload, just before it is sent.
	Judge *Judge
}

// NeedsSecret reports whether GitHub signed any of the Unsent items, which shows that its hook has a secret.
func NeedsSecret(ctx context.Context, l *ledger.Ledger, items []Item) (bool, error) {
	for _, item := range items {
		if item.Outcome != Unsent || item.Gap != nil {
			continue
		}
		if item.isFromInbox() {
			return true, nil // the inbox takes nothing unsigned
		}
		headers, err := l.PayloadHeaders(ctx, item.Delivery.ID)
		if err != nil {
			return false, err
		}
		if signature.IsSigned(http.Header(headers)) {
			return true, nil
		}
	}
	return false, nil
}

var errInterrupted = errors.New("interrupted; run it again for the rest")

// Send sends the Unsent items, oldest first, and records their outcomes in place. The error says why it stopped early.
//
// A refusal stops nothing. Only trying the rest can tell a receiver that is down
// from one that refuses these payloads, and skipping ahead would break the order.
func (r Replayer) Send(ctx context.Context, items []Item) error {
	var failed []*Item // since the last success
	for i := range items {
		item := &items[i]
		if item.Outcome != Unsent {
			continue
		}
		if err := r.send(ctx, item); err != nil {
			return err
		}
		switch {
		case item.Outcome == Replayed:
			if err := r.sendAgain(ctx, failed); err != nil {
				return err
			}
			failed = nil
		case item.Outcome != Failed, item.IsUnbuilt:
		case r.StopsAtRefusal && item.Result.Code == http.StatusConflict:
		case r.StopsAtRefusal:
			return item.Result.Err
		default:
			failed = append(failed, item)
			if isDown(failed) {
				return fmt.Errorf("stopped after %d failures in a row (%w): check --to and the receiver, then run it again", len(failed), item.Result.Err)
			}
		}
	}
	return nil
}

func isDown(failed []*Item) bool {
	answers := make([]answer.Answer, len(failed))
	for i, item := range failed {
		answers[i] = item.Result.Answer
	}
	return answer.ShowOutage(answers)
}

func (item *Item) kind() answer.Kind { return answer.Classify(item.Result.Answer, nil) }

// sendAgain gives the items that failed while nothing got through one more try, before anything newer goes.
// It leaves out those that timed out, since the receiver may have acted on them.
func (r Replayer) sendAgain(ctx context.Context, failed []*Item) error {
	for _, item := range failed {
		if item.kind() == answer.TimedOut {
			continue
		}
		item.goesBefore = "" // that may have gone by now
		if err := r.send(ctx, item); err != nil {
			return err
		}
	}
	return nil
}

// send does not start after ctx has ended, but finishes and records what it has started.
func (r Replayer) send(ctx context.Context, item *Item) error {
	if ctx.Err() != nil {
		return errInterrupted
	}
	if item.Gap != nil {
		return r.sendRebuilt(ctx, item)
	}
	err := r.lookAgain(ctx, item)
	if ctx.Err() != nil {
		return errInterrupted
	}
	if err != nil || item.Outcome != Unsent {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	payload, err := item.payload(ctx, r.Ledger)
	if err != nil {
		return err
	}
	if payload.Body == nil {
		item.Outcome = Unsaved
		return nil
	}
	if len(payload.Body) > largePayload {
		// Left to itself, the collector would let the copies pile up to twice what is in use.
		debug.FreeOSMemory()
		defer debug.FreeOSMemory()
	}
	if !r.post(ctx, item, payload) || !item.IsOwed() {
		return nil
	}
	return r.Ledger.SettleByReplay(ctx, item.Delivery, ledger.Now())
}

// post sends a payload, and reports whether the receiver took it.
func (r Replayer) post(ctx context.Context, item *Item, payload ledger.Payload) bool {
	item.Result = r.Sender.Send(ctx, http.MethodPost, r.To, r.compose(*item, payload))
	item.Outcome = Replayed
	if item.Result.Err != nil {
		item.Outcome = Failed
	}
	return item.Outcome == Replayed
}

// lookAgain leaves an item Unsent only if it is still wanted. Since the plan was made, it may have settled, or a later event may have arrived.
func (r Replayer) lookAgain(ctx context.Context, item *Item) error {
	item.Outcome, item.Result = Unsent, httpsend.Result{}
	if item.IsOwed() {
		current, err := r.Ledger.HookDeliveries(ctx, item.Hook.ID, []string{item.Delivery.GUID})
		if err != nil {
			return err
		}
		if len(current) == 0 || current[0].SettledAt > 0 {
			item.Outcome = Settled
			return nil
		}
		item.Delivery = current[0]
	}
	judged := []Item{*item}
	err := r.Judge.Withhold(ctx, judged)
	*item = judged[0]
	return err
}

func (r Replayer) compose(item Item, payload ledger.Payload) httpsend.Message {
	header, body := payload.AsSent(item.Hook, item.Delivery)
	if r.Secret != "" {
		signature.Sign(header, r.Secret, body)
	}
	return httpsend.Message{Header: header, Body: body, PrivateAnswer: true}
}

// Func returns the replay that a pass makes by itself. The pass decides what to send and records the outcome.
func (r Replayer) Func() reconciler.ReplayFunc {
	return func(ctx context.Context, hook ledger.Hook, d ledger.Delivery, payload ledger.Payload) (int, error) {
		if r.Secret == "" && signature.IsSigned(http.Header(payload.Headers)) {
			return 0, reconciler.ErrNoSecret
		}
		result := r.Sender.Send(ctx, http.MethodPost, r.To, r.compose(Item{Hook: hook, Delivery: d}, payload))
		if result.TimedOut {
			return 0, fmt.Errorf("%w: %w", result.Err, context.DeadlineExceeded)
		}
		return result.Code, result.Err
	}
}

// Gap is an unlogged gap. It has no payload until its turn comes, so that what is sent is what GitHub shows at that moment.
type Gap interface {
	Subject() subject.Subject
	Rebuild(context.Context) (Rebuilt, error)
	// Close records that the receiver has taken the rebuilt event.
	Close() error
}

// Rebuilt has a payload if its outcome is Unsent. Otherwise it says why nothing is to be sent.
// With a payload, LaterGUID and Reason say that it is stale, or why it may be.
type Rebuilt struct {
	Outcome   Outcome
	Payload   ledger.Payload
	LaterGUID string
	Reason    string
}

// Take gives the item the outcome of rebuilding it.
func (item *Item) Take(rebuilt Rebuilt) {
	item.Outcome = rebuilt.Outcome
	item.LaterGUID = rebuilt.LaterGUID
	item.Reason = rebuilt.Reason
}

// sendRebuilt lets one event that GitHub will not show hold up no other.
func (r Replayer) sendRebuilt(ctx context.Context, item *Item) error {
	rebuilt, err := item.Gap.Rebuild(ctx)
	_, isRefusal := errors.AsType[*ghapi.Error](err)
	switch {
	case isRefusal && !errors.Is(err, ghapi.ErrNotSent):
		item.Outcome = Failed
		item.Result = httpsend.Result{Err: err}
		item.IsUnbuilt = true
		return nil
	case err != nil:
		return err
	}
	item.Take(rebuilt)
	if item.Outcome != Unsent {
		return nil
	}
	if !r.post(context.WithoutCancel(ctx), item, rebuilt.Payload) {
		return nil
	}
	return item.Gap.Close()
}
