package verifyapi

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// chooseHook finds the one hook that the options name. Unlike a run, it needs no ledger and discovers no repositories.
func (r *reader) chooseHook(ctx context.Context, options reconciler.Options, repositories []string) error {
	owners, err := ownersToList(options.Scope, repositories)
	if err != nil {
		return err
	}
	if err := r.credentials.Identify(ctx); err != nil {
		return errors.New("the App could not be looked up: " + why(err))
	}
	matches := 0
	for _, owner := range owners {
		client, hooks, err := r.listHooks(ctx, owner)
		if err != nil {
			return errors.New("the hooks could not be listed: " + why(err))
		}
		for _, hook := range hooks {
			if r.isChosen(options, hook) {
				r.hook, r.client = hook, client
				matches++
			}
		}
	}
	switch matches {
	case 0:
		return usage.Errorf("--verify-api reads one hook, and none matches: check the names, --hook and --hook-url against Settings > Webhooks on GitHub")
	case 1:
		return nil
	}
	return usage.Errorf("--verify-api reads one hook, and %d match: choose one with --hook ID; doctor without --verify-api lists them", matches)
}

func ownersToList(scope reconciler.Scope, repositories []string) ([]ghapi.Owner, error) {
	if len(scope.OrganizationRepos) == 0 && !scope.InstalledRepos {
		return scope.Owners, nil
	}
	if len(repositories) != 1 {
		return nil, usage.Errorf("--verify-api reads one hook, and does not search many repositories: name one with --repo OWNER/NAME")
	}
	owner, _, err := config.ParseRepository("repo", repositories[0])
	if err != nil {
		return nil, ErrSettings
	}
	return []ghapi.Owner{owner}, nil
}

func (r *reader) listHooks(ctx context.Context, owner ghapi.Owner) (client *ghapi.Client, hooks []ghapi.Hook, err error) {
	if err := r.mayRead(); err != nil {
		return nil, nil, err
	}
	client, err = r.credentials.For(ctx, owner)
	if err != nil {
		return nil, nil, err
	}
	for page := 1; page != 0; {
		if err := r.mayRead(); err != nil {
			return nil, nil, err
		}
		list, err := client.Hooks(ctx, owner, page, "")
		if err != nil {
			return nil, nil, err
		}
		hooks = append(hooks, list.Items...)
		page = list.NextPage
	}
	return client, hooks, nil
}

// isChosen applies --hook and --hook-url, and then the flags that narrow a receiver of the file.
func (r *reader) isChosen(options reconciler.Options, hook ghapi.Hook) bool {
	row := ledger.Hook{API: r.credentials.Own().API(), Kind: ledger.RepositoryHook, GitHubID: hook.ID, Name: hook.Owner.String(), URL: hook.URL}
	switch {
	case hook.Owner.Account == "":
		row.Kind, row.GitHubID = ledger.AppHook, r.credentials.AppID()
	case hook.Owner.Repository == "":
		row.Kind = ledger.OrganizationHook
	}
	scope := options.Scope
	takesAny := len(scope.HookIDs)+len(scope.HookURLs) == 0 || row.Kind == ledger.AppHook
	hasURL := slices.ContainsFunc(scope.HookURLs, func(prefix *url.URL) bool { return text.IsUnderURL(hook.URL, prefix) })
	isInScope := takesAny || hasURL || slices.Contains(scope.HookIDs, hook.ID)
	return isInScope && (options.Only == nil || options.Only(row))
}
