package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Found is a hook in scope, with the client that may work on it.
type Found struct {
	Hook   ledger.Hook
	GitHub ghapi.Hook
	Client *ghapi.Client
}

// Find lists the hooks in scope afresh, and registers nothing. Of the report, Failures and Notes are set.
func Find(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, scope Scope) ([]Found, Report, error) {
	f := &finder{ledger: l, credentials: credentials, scope: scope, refresh: true}
	err := f.find(ctx)
	report := Report{Notes: f.notes}
	for _, failure := range f.failures {
		report.Failures = append(report.Failures, failure.Failure)
	}
	return f.found, report, err
}

// finder turns a scope into hooks.
type finder struct {
	ledger      *ledger.Ledger
	credentials *ghapi.Credentials
	scope       Scope
	refresh     bool // trust no listing without asking GitHub
	cue         Cue  // if given, other owners are not asked for their hooks
	// knownHooks reads the ledger's hooks once, and only for a run that needs them.
	knownHooks func() ([]ledger.Hook, error)

	mu       sync.Mutex
	found    []Found
	failures []findFailure
	notes    []string
	// passedOver has the GitHub ids of the hooks that exist beside an owner's usual one.
	passedOver map[int64]bool
}

// findFailure hides the hooks of a whole target, or those of one of its owners.
type findFailure struct {
	Failure
	hides target
}

var (
	// ErrNoHook is the failure of a scope that selects nothing.
	ErrNoHook   = errors.New("no hook matches: check the names, --hook and --hook-url against Settings > Webhooks on GitHub")
	errNeedsApp = errors.New("the App's hook and its installations need the App's credentials; a token cannot see them")
)

// find returns an error if the scope is wrong. What GitHub would not list is left in failures.
func (f *finder) find(ctx context.Context) error {
	if err := f.scope.Validate(); err != nil {
		return err
	}
	f.passedOver = map[int64]bool{}
	f.knownHooks = sync.OnceValues(func() ([]ledger.Hook, error) { return f.ledger.Hooks(context.WithoutCancel(ctx)) })
	if err := f.credentials.Identify(ctx); err != nil {
		for _, t := range f.targets() {
			f.failed(t, err)
		}
		return nil
	}
	if f.scope.needsApp() && f.credentials.AppID() == 0 {
		return errNeedsApp
	}
	f.findAll(ctx)
	f.sortResults()
	return f.choiceErrorOfNewScope()
}

func (f *finder) targets() []target { return f.scope.targets(f.credentials.AppID()) }

func (f *finder) findAll(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(hooksAtOnce)
	start := func(subject target, find func() error) {
		if f.cue.leavesOutOwner(subject.owner) {
			return
		}
		group.Go(func() error {
			f.failed(subject, find())
			return nil
		})
	}
	for _, t := range f.targets() {
		if !t.fleet {
			start(t, func() error { return f.findNamed(ctx, t) })
			continue
		}
		err := f.visitFleet(ctx, t, func(client *ghapi.Client, repository ghapi.Owner) {
			start(target{owner: repository}, func() error {
				hooks, err := f.hooks(ctx, client, repository, f.refresh)
				if isNotFound(err) && ghapi.IsAdvisoryFork(repository.Repository) {
					return nil
				}
				f.add(t, client, hooks)
				return err
			})
		})
		f.failed(t, err)
	}
	_ = group.Wait() // errors are in failures
}

// sortResults puts the results in a steady order, with each hook once.
func (f *finder) sortResults() {
	slices.SortFunc(f.found, func(a, b Found) int {
		return cmp.Or(cmp.Compare(a.Hook.Name, b.Hook.Name), cmp.Compare(a.Hook.GitHubID, b.Hook.GitHubID), cmp.Compare(a.Hook.FoundBy, b.Hook.FoundBy))
	})
	f.found = slices.CompactFunc(f.found, func(a, b Found) bool { return sameHook(a.Hook, b.Hook) })
	slices.SortFunc(f.failures, func(a, b findFailure) int { return cmp.Compare(a.Subject, b.Subject) })
	slices.Sort(f.notes)
	if len(f.found)+len(f.failures) == 0 {
		f.failures, f.notes = []findFailure{{Failure: Failure{Err: ErrNoHook}}}, nil
	}
}

// choiceErrorOfNewScope returns a *ChoiceError if the scope has never worked on this ledger: it is then a mistake, and nothing is sent.
// Otherwise such an error stays a failure of one owner, and the other owners' hooks are still reconciled.
func (f *finder) choiceErrorOfNewScope() error {
	for _, failure := range f.failures {
		choice, isChoice := errors.AsType[*ChoiceError](failure.Err)
		if !isChoice {
			continue
		}
		known, err := f.knownHooks()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(known, f.inScope) {
			return nil
		}
		return choice
	}
	return nil
}

// findNamed always asks GitHub: whoever names a repository may just have changed its hooks.
// Only a cue to pull does not, since one can come every few seconds.
func (f *finder) findNamed(ctx context.Context, t target) error {
	client, err := f.credentials.For(ctx, t.owner)
	if err != nil {
		return err
	}
	hooks, err := f.hooks(ctx, client, t.owner, !f.cue.IsPull())
	if err != nil {
		return err
	}
	if len(hooks) > 0 && !f.scope.chooses() && !f.scope.AllHooks {
		usual, err := f.usualHook(ctx, client, t, hooks)
		if err != nil {
			return err
		}
		hooks = []ghapi.Hook{usual}
	}
	added := f.add(t, client, hooks)
	if added == 0 {
		f.note(t.String() + " has no hook that matches")
	}
	return nil
}

func (f *finder) hooks(ctx context.Context, client *ghapi.Client, owner ghapi.Owner, refresh bool) ([]ghapi.Hook, error) {
	hooks, err := listing[ghapi.Hook]{
		ledger:  f.ledger,
		client:  client,
		name:    "hooks of " + target{owner: owner, appID: f.credentials.AppID()}.String(),
		refresh: refresh,
		fetch: func(page int, etag string) (ghapi.List[ghapi.Hook], error) {
			return client.Hooks(ctx, owner, page, etag)
		},
	}.all(ctx)
	return hooks.Items, err
}

// add records those of the hooks that the scope selects, and returns how many that is.
func (f *finder) add(t target, client *ghapi.Client, hooks []ghapi.Hook) (added int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range hooks {
		hook := ledgerHook(t, client, h)
		if f.scope.selects(hook) {
			f.found = append(f.found, Found{Hook: hook, GitHub: h, Client: client})
			added++
		}
	}
	return added
}

func ledgerHook(t target, client *ghapi.Client, h ghapi.Hook) ledger.Hook {
	hook := ledger.Hook{
		API: client.API(), Kind: ledger.RepositoryHook, GitHubID: h.ID, Name: h.Owner.String(),
		URL: h.URL, ContentType: h.ContentType, FoundBy: t.String(),
	}
	if h.Owner.Account == "" {
		hook.Kind, hook.GitHubID = ledger.AppHook, t.appID
	} else if h.Owner.Repository == "" {
		hook.Kind = ledger.OrganizationHook
	}
	return hook
}

func (f *finder) note(note string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notes = append(f.notes, note)
}

func (f *finder) failed(t target, err error) {
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.failures = append(f.failures, findFailure{Failure: Failure{Subject: t.String(), Err: err}, hides: t})
	}
}

// inScope reports whether a known hook is one that this run should find.
func (f *finder) inScope(hook ledger.Hook) bool {
	if hook.API != f.credentials.Own().API() || !f.scope.selects(hook) || f.scope.skipsName(hook.Name) {
		return false
	}
	return slices.ContainsFunc(f.targets(), func(t target) bool { return t.includes(hook) })
}

// missed reports whether a known hook is in scope and yet was not found. With no cause, it is gone.
func (f *finder) missed(hook ledger.Hook) (missed bool, cause error) {
	found := slices.ContainsFunc(f.found, func(found Found) bool { return sameHook(found.Hook, hook) })
	if found || f.passedOver[hook.GitHubID] || !f.inScope(hook) {
		return false, nil
	}
	if i := slices.IndexFunc(f.failures, func(failure findFailure) bool { return failure.hides.includes(hook) }); i >= 0 {
		return true, f.failures[i].Err
	}
	return true, nil
}

// selected reports whether a known hook was found, or would have been if it had not been deleted.
func (f *finder) selected(hook ledger.Hook) bool {
	if missed, cause := f.missed(hook); missed {
		return cause == nil
	}
	return slices.ContainsFunc(f.found, func(found Found) bool { return sameHook(found.Hook, hook) })
}

// isGone tells a hook that was deleted since it was listed from one that the credential may not read: both answer 404.
func (f *finder) isGone(ctx context.Context, client *ghapi.Client, hook ghapi.Hook, readErr error) bool {
	if !isNotFound(readErr) {
		return false
	}
	hooks, err := f.hooks(ctx, client, hook.Owner, true)
	return err == nil && !slices.ContainsFunc(hooks, func(h ghapi.Hook) bool { return h.ID == hook.ID })
}

func isNotFound(err error) bool {
	refused, ok := errors.AsType[*ghapi.Error](err)
	return ok && refused.Status == http.StatusNotFound
}

// usualHook picks among an owner's hooks for a scope that chooses none. It takes the only one
// or, once somebody has added others, the one that earlier runs took. Failing that it returns a *ChoiceError.
func (f *finder) usualHook(ctx context.Context, client *ghapi.Client, t target, hooks []ghapi.Hook) (ghapi.Hook, error) {
	ctx = context.WithoutCancel(ctx)
	key := listingKey(client, "usual hook of "+t.String())
	remembered, err := f.ledger.Listing(ctx, key)
	if err != nil {
		return ghapi.Hook{}, err
	}
	usual := hooks[0]
	if len(hooks) > 1 {
		usual, err = f.earlierChoice(client, t, hooks, remembered.Result)
		if err != nil {
			return usual, err
		}
		f.passOverOthers(usual, hooks)
	}
	id := strconv.FormatInt(usual.ID, 10)
	if remembered.Result == id && !isStale(remembered) {
		return usual, nil
	}
	return usual, f.ledger.SaveListing(ctx, ledger.Listing{Name: key, Result: id, CheckedAt: ledger.Now()})
}

// earlierChoice returns the only one of hooks that the ledger knows. If it knows several,
// as it does after somebody has reconciled the new one by hand, rememberedID decides.
func (f *finder) earlierChoice(client *ghapi.Client, t target, hooks []ghapi.Hook, rememberedID string) (ghapi.Hook, error) {
	known, err := f.knownHooks()
	if err != nil {
		return ghapi.Hook{}, err
	}
	var candidates []ghapi.Hook
	for _, hook := range hooks {
		row := ledgerHook(t, client, hook)
		if !slices.ContainsFunc(known, func(k ledger.Hook) bool { return sameHook(k, row) }) {
			continue
		}
		if strconv.FormatInt(hook.ID, 10) == rememberedID {
			return hook, nil
		}
		candidates = append(candidates, hook)
	}
	if len(candidates) != 1 {
		return ghapi.Hook{}, &ChoiceError{Owner: hooks[0].Owner, Hooks: hooks}
	}
	return candidates[0], nil
}

// passOverOthers notes each of the other hooks, and keeps any that the ledger knows from being taken for gone.
func (f *finder) passOverOthers(usual ghapi.Hook, hooks []ghapi.Hook) {
	const note = "%s also has hook %d (%s), which is not reconciled: give --hook %d to keep it so, or --all-hooks"
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, other := range hooks {
		if other.ID != usual.ID {
			f.passedOver[other.ID] = true
			f.notes = append(f.notes, fmt.Sprintf(note, usual.Owner, other.ID, text.MaskURL(other.URL), usual.ID))
		}
	}
}
