package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

// Scope narrows a request to some hooks. The zero value is every hook in the ledger.
type Scope struct {
	Receivers []string // names of receivers
	HookIDs   []int64  // GitHub's ids

	directory *Directory // nil to read the hooks afresh
}

// Narrows reports whether the scope may leave hooks out.
func (s Scope) Narrows() bool { return len(s.Receivers) > 0 || len(s.HookIDs) > 0 }

// String words the scope as the flags that give it.
func (s Scope) String() string {
	var flags []string
	for _, name := range s.Receivers {
		flags = append(flags, "--receiver "+strings.TrimSpace(name))
	}
	for _, id := range s.HookIDs {
		flags = append(flags, fmt.Sprint("--hook ", id))
	}
	return strings.Join(flags, " ")
}

// Selection is what a Scope comes to in one ledger.
type Selection struct {
	ledger    *ledger.Ledger
	scope     Scope
	directory *Directory
	hooks     []ledger.Hook // may be the directory's own list
	places    map[int64]int // the index in hooks of each id in the ledger
	receivers []ledger.ReceiverRun
}

// Resolve refuses a name or an id that the ledger lacks, since "no gaps" for a mistyped one would be false comfort.
func (s Scope) Resolve(ctx context.Context, l *ledger.Ledger) (Selection, error) {
	directory := s.directory
	if directory == nil {
		var err error
		directory, err = ReadDirectory(ctx, l)
		if err != nil {
			return Selection{}, err
		}
	}
	chosen := Selection{ledger: l, scope: s, directory: directory, hooks: directory.hooks, places: directory.byID, receivers: directory.receivers}
	if err := chosen.keepReceivers(s.Receivers); err != nil {
		return Selection{}, err
	}
	if err := chosen.keepHooks(s.HookIDs); err != nil {
		return Selection{}, err
	}
	return chosen, nil
}

func (s *Selection) choose(hooks []ledger.Hook) {
	s.hooks = hooks
	s.places = make(map[int64]int, len(hooks))
	for i, hook := range hooks {
		s.places[hook.ID] = i
	}
}

func (s *Selection) keep(isWanted func(*ledger.Hook) bool) { s.choose(filterHooks(s.hooks, isWanted)) }

// has reports whether the hook with this id in the ledger is chosen.
func (s Selection) has(hookID int64) bool {
	_, isChosen := s.places[hookID]
	return isChosen
}

func (s *Selection) keepReceivers(names []string) error {
	if len(names) == 0 {
		return nil
	}
	var known []string
	for _, receiver := range s.receivers {
		known = append(known, receiver.Name)
	}
	wanted := map[string]bool{}
	for _, name := range names {
		name = strings.TrimSpace(name)
		if !slices.Contains(known, name) {
			return usage.Errorf("--receiver: no receiver %.63q has run on the ledger %s; it has: %s",
				name, s.ledger, cmp.Or(strings.Join(known, ", "), "none"))
		}
		wanted[name] = true
	}
	s.receivers = slices.DeleteFunc(slices.Clone(s.receivers), func(r ledger.ReceiverRun) bool { return !wanted[r.Name] })
	s.keep(func(h *ledger.Hook) bool { return wanted[h.Receiver] })
	return nil
}

func (s *Selection) keepHooks(ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	s.keep(func(h *ledger.Hook) bool { return slices.Contains(ids, h.GitHubID) })
	for _, id := range ids {
		if slices.ContainsFunc(s.hooks, func(h ledger.Hook) bool { return h.GitHubID == id }) {
			continue
		}
		if len(s.scope.Receivers) > 0 {
			return fmt.Errorf("hook %d does not belong to %s: see hookmend status", id, strings.Join(s.scope.Receivers, " or "))
		}
		return unknownIDError(fmt.Sprint("hook ", id), s.ledger)
	}
	return nil
}

// RefOf names a hook, with all that Suggest needs.
func (s Selection) RefOf(hook ledger.Hook) HookRef { return s.directory.Ref(hook) }

// FindDeliveries returns the chosen hooks' deliveries with these GUIDs.
func (s Selection) FindDeliveries(ctx context.Context, guids []string) ([]ledger.Delivery, error) {
	deliveries, err := s.ledger.Deliveries(ctx, guids)
	return slices.DeleteFunc(deliveries, func(d ledger.Delivery) bool { return !s.has(d.HookID) }), err
}

// Deliveries is FindDeliveries, except that a GUID without one is an error.
func (s Selection) Deliveries(ctx context.Context, guids []string) ([]ledger.Delivery, error) {
	deliveries, err := s.FindDeliveries(ctx, guids)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, delivery := range deliveries {
		found[delivery.GUID] = true
	}
	for _, guid := range guids {
		if !found[guid] {
			return nil, s.UnknownIDError(guid)
		}
	}
	return deliveries, nil
}

// UnknownIDError is the error for an id that none of the chosen hooks has.
func (s Selection) UnknownIDError(id string) error {
	if s.scope.Narrows() {
		return fmt.Errorf("%s is not in the ledger %s for %s: check it, or run reconcile to read the log", id, s.ledger, s.scope)
	}
	return unknownIDError(id, s.ledger)
}

// Ledger is the ledger that the selection was made in.
func (s Selection) Ledger() *ledger.Ledger { return s.ledger }

// Hooks returns the chosen hooks. The caller must not change the list.
func (s Selection) Hooks() []ledger.Hook { return s.hooks }

// Scope is what was asked for.
func (s Selection) Scope() Scope { return s.scope }

// Directory is a ledger's hooks and named receivers. In a large fleet, reading them costs more than most questions do,
// so a caller with many questions reads them once. It never changes, and is safe to share.
type Directory struct {
	hooks     []ledger.Hook
	receivers []ledger.ReceiverRun
	// These give the index in hooks of each id in the ledger, and of each id on GitHub.
	byID, byGitHubID map[int64]int
}

// ReadDirectory reads every hook and named receiver.
func ReadDirectory(ctx context.Context, l *ledger.Ledger) (*Directory, error) {
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return nil, err
	}
	receivers, err := l.ReceiverRuns(ctx)
	if err != nil {
		return nil, err
	}
	d := &Directory{hooks: hooks, receivers: receivers, byID: map[int64]int{}, byGitHubID: map[int64]int{}}
	for i, hook := range hooks {
		d.byID[hook.ID] = i
		d.byGitHubID[hook.GitHubID] = i
	}
	return d, nil
}

// Scope returns the scope of these hooks, by GitHub's ids, or with none of all hooks. Using it reads no hook again.
func (d *Directory) Scope(hookIDs ...int64) Scope { return Scope{HookIDs: hookIDs, directory: d} }

// Hook finds a hook by its id in the ledger.
func (d *Directory) Hook(id int64) (hook ledger.Hook, found bool) { return d.lookUp(d.byID, id) }

// HookOnGitHub finds a hook by GitHub's id.
func (d *Directory) HookOnGitHub(id int64) (hook ledger.Hook, found bool) {
	return d.lookUp(d.byGitHubID, id)
}

func (d *Directory) lookUp(places map[int64]int, id int64) (ledger.Hook, bool) {
	i, found := places[id]
	if !found {
		return ledger.Hook{}, false
	}
	return d.hooks[i], true
}

// Ref names a hook, with all that Suggest needs.
func (d *Directory) Ref(hook ledger.Hook) HookRef {
	ref := RefOf(hook)
	ref.besideReceivers = len(d.receivers) > 0
	return ref
}

// Select returns the Selection of just these hooks.
func (d *Directory) Select(l *ledger.Ledger, hooks []*Hook) Selection {
	chosen := Selection{ledger: l, directory: d, receivers: d.receivers}
	records := make([]ledger.Hook, len(hooks))
	for i, h := range hooks {
		records[i] = *h.Record
	}
	chosen.choose(records)
	return chosen
}

// filterHooks returns a new list of the hooks that are wanted.
func filterHooks(hooks []ledger.Hook, isWanted func(*ledger.Hook) bool) []ledger.Hook {
	var places []int // a hook is large, so the list is made once, at its full size
	for i := range hooks {
		if isWanted(&hooks[i]) {
			places = append(places, i)
		}
	}
	wanted := make([]ledger.Hook, len(places))
	for i, place := range places {
		wanted[i] = hooks[place]
	}
	return wanted
}
