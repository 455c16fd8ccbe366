package verifyapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// obstacle is an error in this package's own words, so it is safe to print.
type obstacle string

func (o obstacle) Error() string { return string(o) }

const (
	errNoCallsLeft obstacle = "the check has used up its calls"
	errWrongShape  obstacle = "the answer's JSON has the wrong shape"
)

// reader makes the reads of one check, and keeps them within MostCalls.
type reader struct {
	credentials   *ghapi.Credentials
	window, grace time.Duration

	hook   ghapi.Hook
	client *ghapi.Client // the one that may read the hook
	// pushes remembers the payloads that have been read, by the id of their row.
	pushes map[int64]push
}

func (r *reader) mayRead() error {
	if r.credentials.Calls() >= MostCalls {
		return errNoCallsLeft
	}
	return nil
}

// age goes by GitHub's clock, so that a wrong clock here changes no verdict.
func (r *reader) age(at time.Time) time.Duration { return time.Since(at) + r.client.Usage().Skew }

func (r *reader) logPage(ctx context.Context, cursor, etag string) (ghapi.Page, error) {
	if err := r.mayRead(); err != nil {
		return ghapi.Page{}, err
	}
	return r.client.Attempts(ctx, r.hook, cursor, etag)
}

// get reads a path as a T. next is the query parameters of the following page, if there is one.
func get[T any](ctx context.Context, r *reader, client *ghapi.Client, path string) (result T, next string, err error) {
	if err := r.mayRead(); err != nil {
		return result, "", err
	}
	document, err := client.Get(ctx, path, "")
	if err != nil {
		return result, "", err
	}
	if json.Unmarshal(document.JSON, &result) != nil {
		return result, "", errWrongShape
	}
	return result, document.Next, nil
}

// why describes an error by its type alone, since its text can hold a host, a name or GitHub's own message.
func why(err error) string {
	if own, isOwn := errors.AsType[obstacle](err); isOwn {
		return string(own)
	}
	if refusal, isRefusal := errors.AsType[*ghapi.Error](err); isRefusal {
		return describeStatus(refusal.Status)
	}
	limit, isLimit := errors.AsType[*ghapi.LimitError](err)
	switch {
	case errors.Is(err, ghapi.ErrHiddenFromOAuthApp):
		return ghapi.ErrHiddenFromOAuthApp.Error()
	case isLimit && limit.Reserve:
		return "the quota is down to --reserve"
	case isLimit:
		return "GitHub's rate limit was reached"
	case errors.Is(err, context.DeadlineExceeded):
		return "the check ran out of its " + text.Span(timeLimit)
	case errors.Is(err, context.Canceled):
		return "the check was interrupted"
	}
	return "there was no answer, or none that hookmend can use; check --api-url, the network and any proxy"
}

func describeStatus(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "GitHub answered 401, so it does not take the credential"
	case http.StatusForbidden, http.StatusNotFound:
		return fmt.Sprintf("GitHub answered %d, so a name is wrong or the credential lacks a permission", status)
	}
	return fmt.Sprintf("GitHub answered %d", status)
}

// roughly writes an age to the hour or the minute, which is all that a verdict needs.
func roughly(age time.Duration) string {
	if age >= time.Hour {
		return text.Span(age.Round(time.Hour))
	}
	return text.Span(age.Round(time.Minute))
}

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
	owner, _, err := usage.ParseRepository("repo", repositories[0])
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
