package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// refuseSharedHooks returns a usage error if a receiver that has never run selects a hook that another selects too,
// or if receivers whose hooks deliver to different URLs have one replay-to.
//
// Receivers that have both run are not checked for shared hooks. That would cost calls at every start, and a hook
// that someone adds on GitHub must not keep the process from starting. Such a hook goes to whichever
// receiver reads it first, and the other's run fails with both names.
func (r *Runner) refuseSharedHooks(ctx context.Context, receivers config.Receivers) error {
	if len(receivers) < 2 {
		return nil
	}
	earlier, err := r.Ledger.ReceiverRuns(ctx)
	if err != nil {
		return err
	}
	isNew := func(receiver *config.Receiver) bool {
		return !slices.ContainsFunc(earlier, func(run ledger.ReceiverRun) bool { return run.Name == receiver.Name() && run.EndedAt > 0 })
	}
	var selections []Selection
	for _, receiver := range receivers {
		mayConflict := func(other *config.Receiver) bool {
			mayShareNewHook := (isNew(receiver) || isNew(other)) && config.MayShareHook(receiver, other)
			return other != receiver && (mayShareNewHook || shareReplayURL(receiver, other))
		}
		if !slices.ContainsFunc(receivers, mayConflict) {
			continue
		}
		// Any failure is left for the receiver's own run to report.
		if credentials, err := r.credentialsOf(receiver); err == nil {
			found, _, _ := reconciler.Find(ctx, r.Ledger, credentials, receiver.Options.Scope)
			selections = append(selections, Selection{Receiver: receiver, Hooks: found})
		}
	}
	return usage.Mark(errors.Join(Conflicts(selections)...))
}

// Selection is the hooks that GitHub lists for a receiver.
type Selection struct {
	Receiver *config.Receiver
	Hooks    []reconciler.Found
}

// Conflicts returns an error for each two receivers that share hooks, or that wrongly share a replay-to.
func Conflicts(selections []Selection) []error {
	type identity struct {
		api  string
		kind ledger.HookKind
		id   int64
	}
	var conflicts []error
	firstToSelect := map[identity]*config.Receiver{}
	for i, second := range selections {
		shared := map[*config.Receiver][]string{}
		for _, found := range second.Hooks {
			hook := identity{api: found.Hook.API, kind: found.Hook.Kind, id: found.Hook.GitHubID}
			first := cmp.Or(firstToSelect[hook], second.Receiver)
			firstToSelect[hook] = first
			shared[first] = append(shared[first], found.Hook.String())
		}
		for _, first := range selections[:i] {
			if hooks := shared[first.Receiver]; hooks != nil {
				conflicts = append(conflicts, fmt.Errorf(
					"%s: receivers %s and %s both select %s, and a hook belongs to one receiver: tell them apart with hook-url, hook or skip-repo",
					second.Receiver.Line, first.Receiver.Name(), second.Receiver.Name(), text.Some(hooks, 3)))
			}
		}
	}
	for i, second := range selections {
		if j := slices.IndexFunc(selections[:i], second.replaysToAnother); j >= 0 {
			conflicts = append(conflicts, fmt.Errorf(
				"%s: receivers %s and %s have the same replay-to, but their hooks deliver to different URLs: give each its own, or choose one with --receiver",
				second.Receiver.Line, selections[j].Receiver.Name(), second.Receiver.Name()))
		}
	}
	return conflicts
}

// replaysToAnother reports whether one application would be handed another's gaps, which would then count as recovered.
func (s Selection) replaysToAnother(other Selection) bool {
	sharesURL := func(own reconciler.Found) bool {
		return slices.ContainsFunc(other.Hooks, func(found reconciler.Found) bool { return found.Hook.URL == own.Hook.URL })
	}
	return shareReplayURL(s.Receiver, other.Receiver) && len(s.Hooks) > 0 && len(other.Hooks) > 0 && !slices.ContainsFunc(s.Hooks, sharesURL)
}

func shareReplayURL(a, b *config.Receiver) bool {
	return a.Replay.URL != "" && a.Replay.URL == b.Replay.URL
}
