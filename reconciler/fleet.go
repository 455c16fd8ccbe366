package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

var (
	errNoneAdministered = errors.New("the token's user administers none of them, and hooks need the admin role: use an admin's token, or a GitHub App")
	errAllSkipped       = errors.New("--skip-repo leaves out every one of them")
)

// visitRepository is called for each repository of a fleet, with the client that may work on it.
type visitRepository func(*ghapi.Client, ghapi.Owner)

// visitFleet visits the repositories of an organization, or of the App's installations.
func (f *finder) visitFleet(ctx context.Context, t target, visit visitRepository) error {
	if t.owner.Account == "" {
		return f.visitInstallations(ctx, visit)
	}
	client, err := f.credentials.For(ctx, t.owner)
	if err != nil {
		return err
	}
	name := t.owner.Account
	if f.credentials.AppID() == 0 {
		name += ", with roles" // kept apart from an App's list, which has none
	}
	repositories, listErr := f.repositories(ctx, client, name, t.owner.Account)
	wanted := slices.DeleteFunc(slices.Clone(repositories.Items), f.scope.skips)
	usable, err := f.withoutUnadministered(t, wanted, repositories.NotAdministered)
	for _, repository := range usable {
		visit(client, repository)
	}
	switch {
	case listErr != nil || err != nil:
		return cmp.Or(listErr, err)
	case len(usable) == 0 && len(wanted) > 0:
		return errNoneAdministered
	case len(wanted) == 0 && len(repositories.Items) > 0:
		return errAllSkipped
	}
	return nil
}

// visitInstallations goes on after a failure, so that one installation hides no other.
func (f *finder) visitInstallations(ctx context.Context, visit visitRepository) error {
	installations, firstErr := listing[int64]{
		ledger:  f.ledger,
		client:  f.credentials.Own(),
		name:    fmt.Sprintf("installations of app %d/%d", f.credentials.AppID(), f.credentials.InstallationID()),
		refresh: f.refresh,
		fetch: func(page int, etag string) (ghapi.List[int64], error) {
			return f.credentials.Installations(ctx, page, etag)
		},
	}.all(ctx)
	for _, id := range installations.Items {
		client, err := f.credentials.Installation(id)
		if err != nil {
			return err
		}
		repositories, err := f.repositories(ctx, client, fmt.Sprintf("installation %d", id), "")
		firstErr = cmp.Or(firstErr, err)
		for _, repository := range slices.DeleteFunc(repositories.Items, f.scope.skips) {
			visit(client, repository)
		}
	}
	return firstErr
}

func (f *finder) repositories(ctx context.Context, client *ghapi.Client, name, organization string) (ghapi.List[ghapi.Owner], error) {
	return listing[ghapi.Owner]{
		ledger:  f.ledger,
		client:  client,
		name:    "repositories of " + name,
		refresh: f.refresh,
		fetch: func(page int, etag string) (ghapi.List[ghapi.Owner], error) {
			return client.Repositories(ctx, organization, page, etag)
		},
	}.all(ctx)
}

// withoutUnadministered leaves out the repositories whose hooks GitHub would refuse to list, and notes them.
// One with a known hook stays in, so that the refusal makes that hook unreadable.
func (f *finder) withoutUnadministered(t target, repositories, notAdministered []ghapi.Owner) (usable []ghapi.Owner, err error) {
	if len(notAdministered) == 0 {
		return repositories, nil
	}
	known, err := f.knownHooks()
	if err != nil {
		return nil, err
	}
	leaveOut := map[string]bool{}
	for _, repository := range notAdministered {
		leaveOut[strings.ToLower(repository.String())] = true
	}
	for _, hook := range known {
		if hook.Trouble != ledger.Gone && f.inScope(hook) {
			delete(leaveOut, strings.ToLower(hook.Name))
		}
	}
	var skipped []string
	for _, repository := range repositories {
		if leaveOut[strings.ToLower(repository.String())] {
			skipped = append(skipped, repository.String())
		} else {
			usable = append(usable, repository)
		}
	}
	if len(skipped) > 0 {
		f.note(fmt.Sprintf("skipped %d of %s, since hooks need the admin role and the token's user lacks it: %s", len(skipped), t, text.Some(skipped, 3)))
	}
	return usable, nil
}
