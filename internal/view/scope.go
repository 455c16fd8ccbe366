package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

// Scope narrows a request to some hooks. The zero value is every hook in the ledger.
type Scope struct {
	Receivers []string // names of receivers
	HookIDs   []int64  // GitHub's ids

	within *Selection // nil to read the hooks afresh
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

// Selection is what a Scope comes to in one ledger. In a large fleet, reading the hooks costs more than most questions do,
// so a caller with many questions keeps its Selection. Nothing may change one, and so it is safe to share.
type Selection struct {
	Ledger *ledger.Ledger
	Scope  Scope
	Hooks  []ledger.Hook

	receivers []ledger.ReceiverRun
	// These give the index in Hooks of each id in the ledger, and of each id on GitHub.
	places, gitHubPlaces map[int64]int
	// hasNamedReceivers is about the whole ledger.
	hasNamedReceivers bool
}

// SelectAll reads every hook and named receiver.
func SelectAll(ctx context.Context, l *ledger.Ledger) (Selection, error) {
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return Selection{}, err
	}
	receivers, err := l.ReceiverRuns(ctx)
	return Selection{Ledger: l, receivers: receivers, hasNamedReceivers: len(receivers) > 0}.with(hooks), err
}

// Resolve refuses a name or an id that the ledger lacks, since "no gaps" for a mistyped one would be false comfort.
func (s Scope) Resolve(ctx context.Context, l *ledger.Ledger) (chosen Selection, err error) {
	if s.within != nil {
		chosen = *s.within
	} else if chosen, err = SelectAll(ctx, l); err != nil {
		return chosen, err
	}
	chosen.Scope = s
	if err := chosen.keepReceivers(s.Receivers); err != nil {
		return chosen, err
	}
	err = chosen.keepHooks(s.HookIDs)
	return chosen, err
}

// ScopeOf returns the scope of these hooks, by GitHub's ids, or with none of all that are chosen. Using it reads no hook again.
func (s Selection) ScopeOf(hookIDs ...int64) Scope { return Scope{HookIDs: hookIDs, within: &s} }

// with returns a selection of other hooks of the same ledger.
func (s Selection) with(hooks []ledger.Hook) Selection {
	s.Hooks = hooks
	s.places = make(map[int64]int, len(hooks))
	s.gitHubPlaces = make(map[int64]int, len(hooks))
	for i, hook := range hooks {
		s.places[hook.ID] = i
		s.gitHubPlaces[hook.GitHubID] = i
	}
	return s
}

func (s *Selection) keep(isWanted func(*ledger.Hook) bool) {
	wanted := s.hooksThat(isWanted)
	hooks := make([]ledger.Hook, len(wanted))
	for i, hook := range wanted {
		hooks[i] = *hook
	}
	*s = s.with(hooks)
}

// ForgottenReceivers names those of the chosen receivers that are no longer wanted.
func (s Selection) ForgottenReceivers() (names []string) {
	for _, receiver := range s.receivers {
		if receiver.ForgottenAt > 0 {
			names = append(names, receiver.Name)
		}
	}
	return names
}

// leavesOutAsForgotten reports whether a hook was forgotten, and the scope names neither it nor a receiver that was forgotten with it.
func (s Selection) leavesOutAsForgotten(h *ledger.Hook) bool {
	if h.ForgottenAt == 0 || len(s.Scope.HookIDs) > 0 {
		return false
	}
	return len(s.Scope.Receivers) == 0 || !slices.Contains(s.ForgottenReceivers(), h.Receiver)
}

// WithoutForgotten is for questions about what is owed. Those about history take in forgotten hooks too.
func (s Selection) WithoutForgotten() Selection {
	whole := s
	s.keep(func(h *ledger.Hook) bool { return !whole.leavesOutAsForgotten(h) })
	return s
}

// has reports whether the hook with this id in the ledger is chosen.
func (s Selection) has(hookID int64) bool {
	_, isChosen := s.places[hookID]
	return isChosen
}

// HasOnGitHub reports whether the hook with this id on GitHub is chosen.
func (s Selection) HasOnGitHub(id int64) bool {
	_, isChosen := s.gitHubPlaces[id]
	return isChosen
}

// Hook finds a hook by its id in the ledger. It returns the zero Hook for one that is not chosen, or has been pruned.
func (s Selection) Hook(id int64) ledger.Hook {
	if !s.has(id) {
		return ledger.Hook{}
	}
	return s.Hooks[s.places[id]]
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
			return usage.Errorf("--receiver: no receiver %s has run on the ledger %s; it has: %s",
				text.Typed(name), s.Ledger, cmp.Or(strings.Join(known, ", "), "none"))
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
		if s.HasOnGitHub(id) {
			continue
		}
		if len(s.Scope.Receivers) > 0 {
			return fmt.Errorf("hook %d does not belong to %s: see hookmend status", id, strings.Join(s.Scope.Receivers, " or "))
		}
		return UnknownIDError{ID: fmt.Sprint("hook ", id), ledger: s.Ledger}
	}
	return nil
}

// RefOf names a hook, with all that Suggest needs.
func (s Selection) RefOf(hook ledger.Hook) HookRef {
	ref := RefOf(hook)
	ref.besideReceivers = s.hasNamedReceivers
	return ref
}

// FindDeliveries returns the chosen hooks' deliveries with these GUIDs.
func (s Selection) FindDeliveries(ctx context.Context, guids []string) ([]ledger.Delivery, error) {
	deliveries, err := s.Ledger.Deliveries(ctx, guids)
	return slices.DeleteFunc(deliveries, func(d ledger.Delivery) bool { return !s.has(d.HookID) }), err
}

// CheckGUIDs refuses a GUID that names neither a fact nor a delivery of the chosen hooks.
func (s Selection) CheckGUIDs(ctx context.Context, guids []string) error {
	_, others, err := s.SplitOffFacts(ctx, guids)
	if err != nil {
		return err
	}
	deliveries, err := s.FindDeliveries(ctx, others)
	if err != nil {
		return err
	}
	found := map[string]bool{}
	for _, delivery := range deliveries {
		found[delivery.GUID] = true
	}
	for _, guid := range others {
		if !found[guid] {
			return s.UnknownIDError(guid)
		}
	}
	return nil
}

// UnknownIDError is the error for an id that none of the chosen hooks has.
func (s Selection) UnknownIDError(id string) error {
	if s.Scope.Narrows() {
		return fmt.Errorf("%s is not in the ledger %s for %s: check it, or run reconcile to read the log", id, s.Ledger, s.Scope)
	}
	return UnknownIDError{ID: id, ledger: s.Ledger}
}

// only returns the selection of just these hooks.
func (s Selection) only(hooks []*Hook) Selection {
	records := make([]ledger.Hook, len(hooks))
	for i, h := range hooks {
		records[i] = *h.Record
	}
	return s.with(records)
}

// hooksThat points at those of the chosen hooks that are wanted.
func (s Selection) hooksThat(isWanted func(*ledger.Hook) bool) []*ledger.Hook {
	wanted := make([]*ledger.Hook, 0, len(s.Hooks))
	for i := range s.Hooks {
		if isWanted(&s.Hooks[i]) {
			wanted = append(wanted, &s.Hooks[i])
		}
	}
	return wanted
}
