package reconciler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	rescuesAtOnce = 4
	// rescueTriesPastWindow is how often GitHub is asked for a payload that it has most likely dropped.
	rescueTriesPastWindow = 1
)

// worthSaving reports whether a delivery's payload should be fetched now.
// After a failure the next pass tries again, and later ones back off.
func (p *pass) worthSaving(e Entry, now ledger.Time) bool {
	after := p.run.options.RescueAfter
	switch {
	case after == Never, e.Saved, e.Cause == "", now.Sub(e.FirstAt) < after:
		return false
	case e.State == Dismissed, e.State == Skipped, e.OKAt > 0 && !e.Missing && p.receipts.err != nil:
		return false
	case e.State == Expired:
		return e.RescueTries < rescueTriesPastWindow
	}
	return e.RescueTries < 2 || now.Sub(e.RescueAt) >= grow(p.rules.Backoff, e.RescueTries-1)
}

type rescue struct {
	pass *pass
	Entry
}

// rescue spends what is left of a credential's time and quota on saving payloads, nearest expiry first.
// It leaves the last of the quota to the next pass's reading and requests.
func (r *run) rescue(ctx context.Context, passes []*pass) {
	rescues := r.planRescues(passes)
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(rescuesAtOnce)
	for i, next := range rescues {
		if ctx.Err() != nil || next.pass.client.Usage().Low {
			break
		}
		r.progress.show("saving payloads", i, len(rescues))
		group.Go(func() error {
			saved, err := next.save(ctx)
			mu.Lock()
			defer mu.Unlock()
			if saved {
				next.pass.report.Rescued++
			}
			next.pass.fail(err)
			return nil
		})
	}
	_ = group.Wait() // errors go to each pass
}

func (r *run) planRescues(passes []*pass) (rescues []rescue) {
	now := ledger.Now()
	// What has expired goes last: GitHub has most likely dropped it.
	order := func(e rescue) ledger.Time {
		if e.State == Expired {
			return now.Add(e.pass.rules.Window)
		}
		return e.ExpiresAt
	}
	trim := func() {
		slices.SortStableFunc(rescues, func(a, b rescue) int { return cmp.Compare(order(a), order(b)) })
		rescues = rescues[:min(len(rescues), queueSize)]
	}
	for _, p := range where(passes, func(p *pass) bool { return p.rescues > 0 && !p.halted && p.client != nil }) {
		_, err := p.survey(now, func(e Entry) {
			if p.worthSaving(e, now) {
				if rescues = append(rescues, rescue{p, e}); len(rescues) > 2*queueSize {
					trim()
				}
			}
		})
		p.fail(err)
	}
	trim()
	return rescues
}

func (r rescue) save(ctx context.Context) (saved bool, err error) {
	p := r.pass
	payload, err := p.client.Payload(ctx, p.github, r.AttemptID)
	if ctx.Err() != nil || errors.Is(err, ghapi.ErrNotSent) {
		return false, nil
	} else if err != nil {
		p.log.Warn("payload not saved", "guid", r.GUID, "error", err)
		return false, p.run.ledger.NoteFailedRescue(p.run.lasting, r.ID, ledger.Now())
	}
	err = p.run.ledger.SavePayload(p.run.lasting, ledger.Payload{
		DeliveryID: r.ID, Headers: ledger.WebhookHeaders(payload.Headers), Body: payload.JSON,
		Repository: text.Clean(gjson.GetBytes(payload.JSON, "repository.full_name").String()),
	})
	return err == nil, err
}
