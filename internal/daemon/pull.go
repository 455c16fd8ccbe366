package daemon

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/ledger"
)

// routeOfPulled says which destinations get what a run pulls. A process with no outbox goes by its file, and by what serve has recorded.
// Any run may need it, since one by hand pulls wherever the hook's own runs do.
func (r *Runner) routeOfPulled(ctx context.Context, receiver *config.Receiver) (func(ledger.Event) []string, error) {
	if latest := r.latest.Load(); latest != nil && latest.serve != nil {
		return func(event ledger.Event) []string { return r.latest.Load().serve.Route(event) }, nil
	}
	records, err := r.Ledger.ServedDestinationFilters(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	filters := map[string]config.DestinationFilter{}
	for name, record := range records {
		if filters[name], err = config.ParseFilterRecord(record); err != nil {
			return nil, err
		}
	}
	maps.Copy(filters, receiver.Destinations)
	return func(event ledger.Event) []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(filters)), func(name string) bool { return !filters[name].Wants(event) })
	}, nil
}

func (r *Runner) nudgeOutbox() {
	if relay := r.relay.Load(); relay != nil {
		relay.Nudge()
	}
}

// Listen is Run for one receiver that pulls, with no listener.
func (p *Process) Listen(ctx context.Context) error {
	if err := p.registerDestinations(ctx); err != nil {
		return err
	}
	p.latest.Store(&settings{receivers: p.Receivers, serve: p.Serve})
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p.startOutbox(ctx, &background)
	return p.repeat(ctx, ctx, p.Receivers[0], p.RunEnded)
}
