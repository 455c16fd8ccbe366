package reconciler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// listingLifetime is how long a listing is used without asking GitHub.
	listingLifetime = time.Hour
	// maxPagesWithNothingNew is how many pages in a row may add nothing to a list before it is called endless.
	maxPagesWithNothingNew = 10
	fullPage               = 100
)

// listing reads a list of installations, repositories or hooks, and keeps it in the ledger.
// Each page is kept apart, since a 304 vouches for one page alone.
type listing[T comparable] struct {
	ledger  *ledger.Ledger
	client  *ghapi.Client
	name    string
	refresh bool // trust no kept page without asking GitHub
	fetch   func(page int, etag string) (ghapi.List[T], error)
}

// all joins the pages, with each item once. With an error, it returns what it read before.
func (l listing[T]) all(ctx context.Context) (whole ghapi.List[T], err error) {
	ctx = context.WithoutCancel(ctx)
	seen := map[T]bool{}
	pagesWithNothingNew := 0
	for number := 1; ; {
		page, update, err := l.page(ctx, number)
		if err != nil {
			return whole, err
		}
		pagesWithNothingNew++
		for _, item := range page.Items {
			if !seen[item] {
				seen[item] = true
				whole.Items = append(whole.Items, item)
				pagesWithNothingNew = 0
			}
		}
		whole.NotAdministered = append(whole.NotAdministered, page.NotAdministered...)
		last := page.NextPage == 0
		if !last && (page.NextPage <= number || pagesWithNothingNew >= maxPagesWithNothingNew) {
			return whole, fmt.Errorf("GitHub's next page of the %s does not advance; the next run tries again", l.name)
		}
		// A page that may be part of an endless list is not kept, or the fault would outlast its cause.
		if update.Name != "" && (last || pagesWithNothingNew == 0) {
			err = l.ledger.SaveListing(ctx, update)
		}
		if err != nil || last {
			return whole, err
		}
		number = page.NextPage
	}
}

// page returns one page, from the ledger if that is fresh enough. update is set if the ledger's copy is out of date.
func (l listing[T]) page(ctx context.Context, number int) (page ghapi.List[T], update ledger.Listing, err error) {
	key := listingKey(l.client, fmt.Sprintf("%s page %d", l.name, number))
	kept, err := l.ledger.Listing(ctx, key)
	if err != nil {
		return page, update, err
	}
	if json.Unmarshal([]byte(kept.Result), &page) != nil {
		kept = ledger.Listing{}
	}
	if kept.Name != "" && !l.mustCheck(kept, page) {
		return page, update, nil
	}
	// A full last page stays the same when a page is added after it, so its ETag proves too little.
	etag := kept.ETag
	if page.NextPage == 0 && len(page.Items) >= fullPage {
		etag = ""
	}
	fetched, err := l.fetch(number, etag)
	if err != nil {
		return page, update, err
	}
	if !fetched.Unchanged {
		page = fetched
	}
	result, err := json.Marshal(page)
	if string(result) != kept.Result || fetched.ETag != kept.ETag || isStale(kept) {
		update = ledger.Listing{Name: key, ETag: fetched.ETag, Result: string(result), CheckedAt: ledger.Now()}
	}
	return page, update, err
}

// mustCheck reports whether GitHub must be asked before a kept page is used.
func (l listing[T]) mustCheck(kept ledger.Listing, page ghapi.List[T]) bool {
	if l.refresh {
		return true
	}
	// When the quota is low, reading the hooks that we know matters more than finding new ones.
	if l.client.Usage().Low {
		return false
	}
	// The roles in a kept page may be those of another token.
	return isStale(kept) || len(page.NotAdministered) > 0
}

func isStale(kept ledger.Listing) bool { return ledger.Now().Sub(kept.CheckedAt) >= listingLifetime }

func listingKey(client *ghapi.Client, name string) string {
	return strings.ToLower(client.API() + " " + name)
}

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
		if !leaveOut[strings.ToLower(repository.String())] {
			usable = append(usable, repository)
		} else if !ghapi.IsAdvisoryFork(repository.Repository) {
			skipped = append(skipped, repository.String())
		}
	}
	if len(skipped) > 0 {
		f.note(fmt.Sprintf("skipped %d of %s, since hooks need the admin role and the token's user lacks it: %s", len(skipped), t, text.Some(skipped, 3)))
	}
	return usable, nil
}
