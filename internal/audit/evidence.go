package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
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
