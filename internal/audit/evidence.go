package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// rowsOfLog returns the rows of one kind that no fact has, oldest first, with what is known of their payloads.
// Those up to pairedUntil that a fact is only paired with are included.
func (v *visit) rowsOfLog(k ledger.FactKind, during ledger.Range, pairedUntil ledger.Time) ([]delivery, error) {
	rows, err := v.ledger.UnmatchedRows(v.ledgerCtx, k, during, pairedUntil)
	if err != nil {
		return nil, err
	}
	for _, l := range slices.Compact([]*ledger.Ledger{v.origin, v.ledger}) {
		entries, err := l.IndexEntries(v.ledgerCtx, ledger.PossibleGUIDs(rows))
		if err != nil {
			return nil, err
		}
		for i := range rows {
			if entry, isRead := entries[rows[i].GUID]; isRead {
				rows[i].IsRead, rows[i].Facts = true, entry.Facts
			}
		}
	}
	isOfAnother := func(d delivery) bool { return d.IsRead && d.RepositoryID == 0 && !v.hasName(d.Repository) }
	return slices.DeleteFunc(rows, isOfAnother), nil
}

func (v *visit) names() []string {
	return append([]string{v.repository.Name}, v.repository.FormerNames...)
}

func (v *visit) hasName(name string) bool {
	isSame := func(own string) bool { return strings.EqualFold(own, name) }
	return v.hook.Kind == ledger.RepositoryHook || slices.ContainsFunc(v.names(), isSame)
}

// subjectKeys returns the keys of some facts' subjects, under each name that the repository has had.
func (v *visit) subjectKeys(open ...ledger.Fact) []string {
	var keys []string
	for _, f := range open {
		thing := strings.TrimPrefix(string(f.Subject), f.Subject.Repository())
		for _, name := range v.names() {
			keys = append(keys, subject.Join(name, thing).Key())
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// deliveriesOfSubjects returns the hook's deliveries about the same subjects as some facts, if their payloads are known
// and no fact has matched them. The inbox has them even where the log does not.
func (v *visit) deliveriesOfSubjects(open []ledger.Fact) ([]delivery, error) {
	found, err := v.origin.DeliveriesAbout(v.ledgerCtx, v.hook, open[0].Kind(), v.subjectKeys(open...), earliestOf(open).Add(-latestDelivery))
	if err != nil {
		return nil, err
	}
	return v.ledger.WithoutMatched(v.ledgerCtx, v.hook.ID, found)
}

func earliestOf(open []ledger.Fact) ledger.Time {
	return slices.MinFunc(open, func(a, b ledger.Fact) int { return cmp.Compare(a.NotBefore, b.NotBefore) }).NotBefore
}

const (
	// mostPagesAgain bounds what one audit reads again of a part of the log that passes have covered.
	mostPagesAgain = 200
	// latestRow is how late the audit allows for a row to appear, where it leaves the reading to passes.
	latestRow = 6 * time.Hour
	// searchedByPasses is the age from which they have searched for such rows, if they do not read the whole window daily.
	searchedByPasses = 14 * time.Hour
)

// logReader reads a hook's log afresh, from its newest row downwards, as far as the audit comes to need it.
// A row can appear late, below those that a pass has read.
type logReader struct {
	mu      sync.Mutex
	pages   int
	cursor  string
	reaches ledger.Time
	ended   bool
	// stored has the deliveries that were new to the ledger, whose earlier attempts are then new as well.
	stored map[string]bool

	// largePayloadTurn keeps one payload of up to 25 MB in memory at a time.
	largePayloadTurn sync.Mutex
}

// readLogFrom reports whether the ledger now has every row that GitHub's log shows from a time on.
func (h *hookAudit) readLogFrom(ctx context.Context, from ledger.Time) (bool, error) {
	r := &h.log
	r.mu.Lock()
	defer r.mu.Unlock()
	covered := h.hook.Reading.Coverage
	passesHaveRead := covered.To > 0 && covered.From <= from && !h.pass.DryRun
	for !r.ended && (r.pages == 0 || r.reaches >= from) {
		if passesHaveRead && r.pages >= mostPagesAgain {
			return h.passesHaveSearched(from), nil
		}
		if err := h.readNextPage(ctx); err != nil {
			return false, err
		}
	}
	return true, nil
}

// passesHaveSearched reports whether passes have read the log at a time again, late enough to find the rows that were slow to appear.
func (h *hookAudit) passesHaveSearched(at ledger.Time) bool {
	if reread := h.hook.Reading.Reread; reread.KeepsUp(h.now) {
		return reread.WholeAt.Sub(at) >= latestRow
	}
	return h.now.Sub(at) >= searchedByPasses
}

func (h *hookAudit) readNextPage(ctx context.Context) error {
	r := &h.log
	client, err := h.logClientIfQuotaAllows(ctx)
	if err != nil {
		return err
	}
	page, err := client.Attempts(ctx, h.hook.OnGitHub(), r.cursor, "")
	if err != nil {
		return err
	}
	if page.Next != "" && page.Next == r.cursor {
		return errors.New("read the log: GitHub's next page does not advance; the next pass tries again")
	}
	if err := h.storeNewRows(page.Attempts); err != nil {
		return err
	}
	r.pages++
	r.cursor = page.Next
	r.ended = page.Next == ""
	if len(page.Attempts) > 0 {
		r.reaches = ledger.At(page.Attempts[len(page.Attempts)-1].At)
	}
	return nil
}

func (h *hookAudit) logClientIfQuotaAllows(ctx context.Context) (*ghapi.Client, error) {
	client, err := h.credentials.For(ctx, h.hook.OnGitHub().Owner)
	if err != nil {
		return nil, err
	}
	return client, source.API{Client: client, Yields: h.yields}.Spare()
}

// storeNewRows hands them to the reconciler, so that the next pass redelivers any that failed.
func (h *hookAudit) storeNewRows(attempts []ghapi.Attempt) error {
	var guids []string
	for _, a := range attempts {
		guids = append(guids, a.GUID)
	}
	known, err := h.ledger.HookDeliveries(h.ledgerCtx, h.hook.ID, guids)
	if err != nil {
		return err
	}
	attempts = slices.DeleteFunc(attempts, func(a ghapi.Attempt) bool {
		return !h.log.stored[a.GUID] && slices.ContainsFunc(known, func(d ledger.Delivery) bool { return d.GUID == a.GUID })
	})
	if len(attempts) == 0 {
		return nil
	}
	if h.log.stored == nil {
		h.log.stored = map[string]bool{}
	}
	for _, a := range attempts {
		h.log.stored[a.GUID] = true
	}
	return reconciler.StoreAttempts(h.ledgerCtx, h.ledger, h.credentials, h.hook, attempts)
}

// fetchPayload returns what a row's payload says. found is false if GitHub does not give it, for now or for good.
func (h *hookAudit) fetchPayload(ctx context.Context, event string, row delivery) (payload subject.Facts, found bool, err error) {
	if h.now.Sub(row.At) >= h.policy.Window {
		return payload, false, nil
	}
	client, err := h.logClientIfQuotaAllows(ctx)
	if err != nil {
		return payload, false, err
	}
	fetched, err := client.SmallPayload(ctx, h.hook.OnGitHub(), row.AttemptID)
	if errors.Is(err, ghapi.ErrLargePayload) {
		h.log.largePayloadTurn.Lock()
		defer h.log.largePayloadTurn.Unlock()
		fetched, err = client.Payload(ctx, h.hook.OnGitHub(), row.AttemptID)
	}
	if reasonToStop(ctx, err) != "" {
		return payload, false, err
	}
	return subject.Of(event, fetched.JSON), err == nil, nil
}
