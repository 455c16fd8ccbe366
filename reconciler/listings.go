package reconciler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// discoveryLasts is how long a listing is used without asking GitHub.
const discoveryLasts = time.Hour

// repositories visits each repository of a fleet. One installation's failure hides no other's.
func (f *finder) repositories(ctx context.Context, t target, visit func(*ghapi.Client, ghapi.Owner)) error {
	list := func(name string, client *ghapi.Client, err error) error {
		if err != nil {
			return err
		}
		repositories, err := listAll(ctx, f, client, "repositories of "+name, f.refresh, func(page int, etag string) (ghapi.List[ghapi.Owner], error) {
			return client.Repositories(ctx, t.owner.Account, page, etag)
		})
		for _, repository := range repositories {
			visit(client, repository)
		}
		return err
	}
	if t.owner.Account != "" {
		client, err := f.credentials.For(ctx, t.owner)
		return list(t.owner.Account, client, err)
	}
	name := fmt.Sprintf("installations of app %d/%d", t.appID, f.credentials.InstallationID())
	installations, err := listAll(ctx, f, f.credentials.Own(), name, f.refresh, func(page int, etag string) (ghapi.List[int64], error) {
		return f.credentials.Installations(ctx, page, etag)
	})
	for _, id := range installations {
		client, clientErr := f.credentials.Installation(id)
		err = cmp.Or(err, list(fmt.Sprintf("installation %d", id), client, clientErr))
	}
	return err
}

func (f *finder) hooks(ctx context.Context, client *ghapi.Client, owner ghapi.Owner, refresh bool) ([]ghapi.Hook, error) {
	name := "hooks of " + target{owner: owner, appID: f.credentials.AppID()}.String()
	return listAll(ctx, f, client, name, refresh, func(page int, etag string) (ghapi.List[ghapi.Hook], error) {
		return client.Hooks(ctx, owner, page, etag)
	})
}

type fetchPage[T any] func(page int, etag string) (ghapi.List[T], error)

// listAll reads a list through the ledger's listings. Each page has its own, since a 304 vouches for one page alone.
func listAll[T any](ctx context.Context, f *finder, client *ghapi.Client, name string, refresh bool, fetch fetchPage[T]) (items []T, err error) {
	ctx = context.WithoutCancel(ctx)
	for page := 1; page > 0; {
		key := strings.ToLower(fmt.Sprintf("%s %s page %d", client.API(), name, page))
		kept, err := f.ledger.Listing(ctx, key)
		if err != nil {
			return items, err
		}
		var list ghapi.List[T]
		if kept.Name != "" && json.Unmarshal([]byte(kept.Result), &list) != nil {
			kept = ledger.Listing{}
		}
		// When the quota is low, reading the hooks that we know matters more than finding new ones.
		if stale := ledger.Now().Sub(kept.CheckedAt) >= discoveryLasts; kept.Name == "" || refresh || stale && !client.Usage().Low {
			kept.Name = key
			if list, err = revalidate(ctx, f.ledger, kept, list, page, fetch); err != nil {
				return items, err
			}
		}
		if items = append(items, list.Items...); list.NextPage != 0 && list.NextPage <= page {
			return items, errors.New("GitHub's next page of the " + name + " does not advance")
		}
		page = list.NextPage
	}
	return items, nil
}

func revalidate[T any](ctx context.Context, l *ledger.Ledger, kept ledger.Listing, list ghapi.List[T], page int, fetch fetchPage[T]) (ghapi.List[T], error) {
	// A full last page stays the same when a page is added after it, so its ETag proves too little.
	etag := kept.ETag
	if list.NextPage == 0 && len(list.Items) >= 100 {
		etag = ""
	}
	fetched, err := fetch(page, etag)
	if err != nil {
		return list, err
	} else if !fetched.Unchanged {
		list = fetched
	}
	result, err := json.Marshal(list)
	now := ledger.Now()
	if err != nil || string(result) == kept.Result && fetched.ETag == kept.ETag && now.Sub(kept.CheckedAt) < discoveryLasts {
		return list, err
	}
	return list, l.SaveListing(ctx, ledger.Listing{Name: kept.Name, ETag: fetched.ETag, Result: string(result), CheckedAt: now})
}
