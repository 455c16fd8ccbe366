package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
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
