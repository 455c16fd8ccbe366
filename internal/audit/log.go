package audit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	// mostPagesAgain bounds what one audit reads again of a part of the log that passes have covered.
	mostPagesAgain = 200
	// searchedByPasses is the age from which passes have searched a part of the log for late rows.
	searchedByPasses = 14 * time.Hour
)

// logReader reads a hook's log afresh, from its newest row downwards, as far as the audit comes to need it.
// A row can appear late, below those that a pass has read.
type logReader struct {
	mu      sync.Mutex
	pages   int
	cursor  string
	reaches ledger.Time
	ended   bool
	// stored has the deliveries that were new to the ledger, whose earlier attempts are then new as well.
	stored map[string]bool

	// largePayloadTurn keeps one payload of up to 25 MB in memory at a time.
	largePayloadTurn sync.Mutex
}

// readLogFrom reports whether the ledger now has every row that GitHub's log shows from a time on.
func (h *hookAudit) readLogFrom(ctx context.Context, from ledger.Time) (bool, error) {
	r := &h.log
	r.mu.Lock()
	defer r.mu.Unlock()
	covered := h.hook.Reading.Coverage
	passesHaveRead := covered.To > 0 && covered.From <= from && !h.pass.DryRun
	for !r.ended && (r.pages == 0 || r.reaches >= from) {
		if passesHaveRead && r.pages >= mostPagesAgain {
			return h.now.Sub(from) >= searchedByPasses, nil
		}
		if err := h.readNextPage(ctx); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (h *hookAudit) readNextPage(ctx context.Context) error {
	r := &h.log
	client, err := h.logClientIfQuotaAllows(ctx)
	if err != nil {
		return err
	}
	page, err := client.Attempts(ctx, h.hook.OnGitHub(), r.cursor, "")
	if err != nil {
		return err
	}
	if page.Next != "" && page.Next == r.cursor {
		return errors.New("read the log: GitHub's next page does not advance; the next pass tries again")
	}
	if err := h.storeNewRows(page.Attempts); err != nil {
		return err
	}
	r.pages++
	r.cursor = page.Next
	r.ended = page.Next == ""
	if len(page.Attempts) > 0 {
		r.reaches = ledger.At(page.Attempts[len(page.Attempts)-1].At)
	}
	return nil
}

func (h *hookAudit) logClientIfQuotaAllows(ctx context.Context) (*ghapi.Client, error) {
	client, err := h.credentials.For(ctx, h.hook.OnGitHub().Owner)
	if err != nil {
		return nil, err
	}
	return client, source.API{Client: client, Yields: h.yields}.Spare()
}

// storeNewRows hands them to the reconciler, so that the next pass redelivers any that failed.
func (h *hookAudit) storeNewRows(attempts []ghapi.Attempt) error {
	var guids []string
	for _, a := range attempts {
		guids = append(guids, a.GUID)
	}
	known, err := h.ledger.HookDeliveries(h.ledgerCtx, h.hook.ID, guids)
	if err != nil {
		return err
	}
	attempts = slices.DeleteFunc(attempts, func(a ghapi.Attempt) bool {
		return !h.log.stored[a.GUID] && slices.ContainsFunc(known, func(d ledger.Delivery) bool { return d.GUID == a.GUID })
	})
	if len(attempts) == 0 {
		return nil
	}
	if h.log.stored == nil {
		h.log.stored = map[string]bool{}
	}
	for _, a := range attempts {
		h.log.stored[a.GUID] = true
	}
	return reconciler.StoreAttempts(h.ledgerCtx, h.ledger, h.credentials, h.hook, attempts)
}

// fetchPayload returns what a row's payload says. found is false if GitHub does not give it, for now or for good.
func (h *hookAudit) fetchPayload(ctx context.Context, event string, row delivery) (payload subject.Facts, found bool, err error) {
	if h.now.Sub(row.At) >= h.policy.Window {
		return payload, false, nil
	}
	client, err := h.logClientIfQuotaAllows(ctx)
	if err != nil {
		return payload, false, err
	}
	fetched, err := client.SmallPayload(ctx, h.hook.OnGitHub(), row.AttemptID)
	if errors.Is(err, ghapi.ErrLargePayload) {
		h.log.largePayloadTurn.Lock()
		defer h.log.largePayloadTurn.Unlock()
		fetched, err = client.Payload(ctx, h.hook.OnGitHub(), row.AttemptID)
	}
	if reasonToStop(ctx, err) != "" {
		return payload, false, err
	}
	return subject.Of(event, fetched.JSON), err == nil, nil
}
