package reconciler

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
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

	mu       sync.Mutex
	found    []Found
	failures []findFailure
	notes    []string
}

// findFailure hides the hooks of a whole target, or those of one of its owners.
type findFailure struct {
	Failure
	hides target
}

var errNoHook = errors.New("no hook matches: check the names, --hook and --hook-url against Settings > Webhooks on GitHub")

func (f *finder) find(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(hooksAtOnce)
	for _, t := range f.scope.targets(f.credentials.AppID()) {
		if !t.fleet {
			group.Go(func() error { return f.findNamed(ctx, t) })
			continue
		}
		f.failed(t, f.repositories(ctx, t, func(client *ghapi.Client, repository ghapi.Owner) {
			group.Go(func() error {
				hooks, err := f.hooks(ctx, client, repository, f.refresh)
				f.failed(target{owner: repository}, err)
				f.add(t, client, hooks)
				return nil
			})
		}))
	}
	if err := group.Wait(); err != nil {
		return err
	}
	slices.SortFunc(f.found, func(a, b Found) int {
		return cmp.Or(cmp.Compare(a.Hook.Name, b.Hook.Name), cmp.Compare(a.Hook.GitHubID, b.Hook.GitHubID), cmp.Compare(a.Hook.FoundBy, b.Hook.FoundBy))
	})
	f.found = slices.CompactFunc(f.found, func(a, b Found) bool { return sameHook(a.Hook, b.Hook) })
	slices.SortFunc(f.failures, func(a, b findFailure) int { return cmp.Compare(a.Subject, b.Subject) })
	slices.Sort(f.notes)
	if len(f.found)+len(f.failures) == 0 {
		f.failures, f.notes = []findFailure{{Failure: Failure{Err: errNoHook}}}, nil
	}
	return nil
}

// findNamed always asks GitHub: whoever names a repository may just have changed its hooks.
func (f *finder) findNamed(ctx context.Context, t target) error {
	client, err := f.credentials.For(ctx, t.owner)
	var hooks []ghapi.Hook
	if err == nil {
		hooks, err = f.hooks(ctx, client, t.owner, true)
	}
	switch {
	case err != nil:
		f.failed(t, err)
	case len(hooks) > 1 && !f.scope.chooses() && !f.scope.AllHooks:
		return &ChoiceError{Owner: hooks[0].Owner, Hooks: hooks}
	case f.add(t, client, hooks) == 0:
		f.mu.Lock()
		defer f.mu.Unlock()
		f.notes = append(f.notes, t.String()+" has no hook that matches")
	}
	return nil
}

func (f *finder) add(t target, client *ghapi.Client, hooks []ghapi.Hook) (added int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range hooks {
		hook := ledger.Hook{
			API: client.API(), Kind: ledger.RepositoryHook, GitHubID: h.ID, Name: h.Owner.String(),
			URL: h.URL, ContentType: h.ContentType, FoundBy: t.String(),
		}
		if h.Owner.Account == "" {
			hook.Kind, hook.GitHubID = ledger.AppHook, t.appID
		} else if h.Owner.Repository == "" {
			hook.Kind = ledger.OrganizationHook
		}
		if f.scope.selects(hook) {
			f.found = append(f.found, Found{hook, h, client})
			added++
		}
	}
	return added
}

func (f *finder) failed(t target, err error) {
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.failures = append(f.failures, findFailure{Failure{t.String(), err}, t})
	}
}

// missed reports whether a known hook is in scope and yet was not found. With no cause, it is gone.
func (f *finder) missed(hook ledger.Hook) (missed bool, cause error) {
	if hook.API != f.credentials.Own().API() || !f.scope.selects(hook) ||
		slices.ContainsFunc(f.found, func(found Found) bool { return sameHook(found.Hook, hook) }) ||
		!slices.ContainsFunc(f.scope.targets(f.credentials.AppID()), func(t target) bool { return t.includes(hook) }) {
		return false, nil
	}
	if i := slices.IndexFunc(f.failures, func(failure findFailure) bool { return failure.hides.includes(hook) }); i >= 0 {
		return true, f.failures[i].Err
	}
	return true, nil
}

// isGone tells a hook that was deleted since it was listed from one that the credential may not read: both answer 404.
func (f *finder) isGone(ctx context.Context, client *ghapi.Client, hook ghapi.Hook, readErr error) bool {
	if refused, ok := errors.AsType[*ghapi.Error](readErr); !ok || refused.Status != http.StatusNotFound {
		return false
	}
	hooks, err := f.hooks(ctx, client, hook.Owner, true)
	return err == nil && !slices.ContainsFunc(hooks, func(h ghapi.Hook) bool { return h.ID == hook.ID })
}
