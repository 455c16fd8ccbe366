package source

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// overlap is how far each listing reaches back into the last one, since GitHub's lists can lag.
const overlap = time.Hour

// Memory is how far one source has listed one repository. It is stored as JSON between passes.
type Memory struct {
	// Listed is the time that the last complete listing and those before it cover.
	Listed ledger.Range `json:"listed"`
	// From is the earliest time that Pages and Runs vouch for.
	From ledger.Time `json:"from"`
	// Pages has the pages of each list that have been dealt with, by the list's path.
	Pages map[string][]pageMark `json:"pages"`

	Runs    map[int64]runMark `json:"runs,omitempty"`
	SweptAt ledger.Time       `json:"swept_at,omitzero"` // when the list of runs was last searched for re-runs
}

// pageMark is all that is needed of a page that GitHub says is unchanged.
type pageMark struct {
	ETag   string      `json:"etag"`
	Next   string      `json:"next,omitempty"`
	Oldest ledger.Time `json:"oldest"`
}

// Listing is one source's look at one repository.
type Listing struct {
	Repository
	// From is the earliest time of interest.
	From   ledger.Time
	Now    ledger.Time
	Memory *Memory
	// Store is given facts as they are found. It may be given one again.
	Store func([]ledger.Fact) error

	found []ledger.Fact
}

// List finds what has happened since the last listing. After an error, the memory still shows what need not be done again.
func (s *Source) List(ctx context.Context, l *Listing) error {
	if l.Memory.Pages == nil || l.From < l.Memory.From {
		*l.Memory = Memory{Pages: map[string][]pageMark{}}
	}
	l.Memory.From = l.From
	if err := s.list(ctx, l); err != nil {
		return err
	}
	if l.Memory.Listed.To < l.From {
		l.Memory.Listed.From = l.From
	}
	l.Memory.Listed.To = l.Now
	return nil
}

// since is how far down a list must be read.
func (l *Listing) since() ledger.Time { return max(l.From, l.Memory.Listed.To.Add(-overlap)) }

// add completes a fact. thing is the end of its subject, such as "#42".
func (l *Listing) add(thing string, f ledger.Fact) {
	f.NotBefore = min(cmp.Or(f.NotBefore, f.At), f.At)
	f.Subject = subject.Join(l.Name, thing)
	f.Key = subject.MatchKey(f.Facts)
	if f.NotBefore < l.From || f.Key == "" {
		return
	}
	f.RepositoryID = l.ID
	f.Repository = l.Name
	f.InstallationID = l.InstallationID
	f.URL = text.Clean(f.URL)
	f.Actor = text.Clean(f.Actor)
	f.Status = cmp.Or(f.Status, ledger.FactWaiting)
	f.GUID = guidOf(f)
	l.found = append(l.found, f)
}

func (l *Listing) flush() error {
	found := l.found
	l.found = nil
	if len(found) == 0 {
		return nil
	}
	return l.Store(found)
}

// walk reads a list from its first page, and skips the pages that have not changed.
type walk[Page any] struct {
	path string
	// visit deals with a page, and returns the time of its oldest row.
	visit func(Page) (oldest ledger.Time, err error)
	// enough says whether to stop after a number of pages.
	enough func(pages int, oldest ledger.Time) bool
}

func (w walk[Page]) run(ctx context.Context, l *Listing) error {
	path := w.path
	for number := 0; ; number++ {
		marks := l.Memory.Pages[w.path]
		if number == len(marks) {
			marks = append(marks, pageMark{})
		}
		var page Page
		document, err := Get(ctx, l.API, l.path("%s", path), marks[number].ETag, &page)
		if err != nil {
			return err
		}
		if !document.Unchanged {
			oldest, err := w.visit(page)
			if err := errors.Join(err, l.flush()); err != nil {
				return err
			}
			marks[number] = pageMark{ETag: document.ETag, Next: document.Next, Oldest: oldest}
			l.Memory.Pages[w.path] = marks
		}
		mark := marks[number]
		if mark.Next == "" || w.enough(number+1, mark.Oldest) {
			return nil
		}
		next := w.path + "&" + mark.Next
		if next == path {
			return errors.New("GitHub's next page does not advance; the next pass tries again")
		}
		path = next
	}
}

// eachRecent visits the rows of a list that is newest first, as far back as the listing needs. visit returns its row's time in that order.
func eachRecent[Row any](ctx context.Context, l *Listing, path string, visit func(Row) (ledger.Time, error)) error {
	return walk[[]Row]{
		path: path,
		visit: func(rows []Row) (oldest ledger.Time, err error) {
			for _, row := range rows {
				oldest, err = visit(row)
				if err != nil {
					return 0, err
				}
			}
			return oldest, nil
		},
		enough: func(_ int, oldest ledger.Time) bool { return oldest < l.since() },
	}.run(ctx, l)
}

// account is a user or a bot in a list. GitHub has null for one that is deleted.
type account struct {
	Login string `json:"login"`
}

func seconds(t ledger.Time) int64 { return t.UTC().Unix() }
