package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/ledger"
)

// Replay turns facts into the items of a replay by hand.
type Replay struct {
	Ledger     *ledger.Ledger
	Superseded replay.WhenSuperseded
	// CredentialsOf is not called in a dry run.
	CredentialsOf func(ledger.Hook) (*ghapi.Credentials, error)
	DryRun        bool
}

// Items returns an item for each of a hook's facts. A dry run's have the outcomes that the ledger alone shows.
// needsSecret is set if some are to be sent, and the hook signs its deliveries.
func (r Replay) Items(ctx context.Context, hook ledger.Hook, chosen []ledger.Fact) (items []replay.Item, needsSecret bool, err error) {
	a := &auditor{Options: Options{After: DefaultAfter, Superseded: r.Superseded}, ledger: r.Ledger, origin: r.Ledger, now: ledger.Now()}
	h, err := a.newHookAudit(ctx, hook)
	if err != nil {
		return nil, false, err
	}
	shared := newRebuilder(h)
	for _, f := range chosen {
		item := shared.itemOf(f)
		known, err := r.knownOutcome(h, f)
		if err != nil {
			return nil, false, err
		}
		item.Take(known)
		items = append(items, item)
	}
	if r.DryRun || !slices.ContainsFunc(items, func(item replay.Item) bool { return item.Outcome == replay.Unsent }) {
		return items, false, nil
	}
	return items, h.memory.HasSecret, r.connect(ctx, h)
}

func (r Replay) knownOutcome(h *hookAudit, f ledger.Fact) (replay.Rebuilt, error) {
	switch {
	case f.Status == ledger.FactSuperseded && r.Superseded != replay.SendSuperseded:
		return replay.Rebuilt{Outcome: replay.Superseded, LaterGUID: f.OtherGUID}, nil
	case f.Status == ledger.FactOutdated:
		return withheldBy(f.Obstacle), nil
	case !canBeSent(f):
		return replay.Rebuilt{Outcome: replay.Settled}, nil
	case f.Obstacle == ledger.ObstacleOvertaken && r.Superseded == replay.SendSuperseded:
		return replay.Rebuilt{Outcome: replay.Unsent}, nil
	case f.Obstacle != "" && (r.DryRun || !f.Obstacle.EndsGap()):
		return withheldBy(f.Obstacle), nil
	case !r.DryRun:
		return replay.Rebuilt{Outcome: replay.Unsent}, nil
	}
	later, err := h.visitOf(f).laterEvent(f)
	if later != "" {
		return replay.Rebuilt{Outcome: replay.Superseded, LaterGUID: later}, err
	}
	return replay.Rebuilt{Outcome: replay.Unsent}, err
}

func (r Replay) connect(ctx context.Context, h *hookAudit) (err error) {
	h.credentials, err = r.CredentialsOf(h.hook)
	switch {
	case err != nil:
		return fmt.Errorf("rebuilding reads from GitHub: %w", err)
	case h.credentials.Own().API() != h.hook.API:
		// The ledger never chooses where a credential goes.
		return fmt.Errorf("%s is on another GitHub: give --api-url %s, and a credential for it", h.hook, text.Quote(h.hook.API))
	}
	if err := h.credentials.Identify(ctx); err != nil {
		return err
	}
	if h.hook.Kind == ledger.AppHook && h.credentials.AppID() != h.hook.GitHubID {
		return fmt.Errorf("rebuilding for the %s needs that App's --app-id and private key", h.hook)
	}
	return nil
}
