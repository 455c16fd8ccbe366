package verifyapi

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
)

// rounds is how often a comparison is tried, since a new delivery or another user of the credential can spoil one.
const rounds = 3

func (r *reader) checkNotModified(ctx context.Context) observation {
	before, err := r.logPage(ctx, "", "")
	if err != nil {
		return hinderedBy(err)
	}
	for range rounds {
		if before.ETag == "" {
			return doesNotHold("the first page came with no ETag")
		}
		after, err := r.logPage(ctx, "", before.ETag)
		switch {
		case err != nil:
			return hinderedBy(err)
		case after.Unchanged:
			return holds("the first page, asked for again, answered 304")
		case slices.EqualFunc(before.Attempts, after.Attempts, isSameRow):
			return doesNotHold("the first page, asked for again, answered 200 with the same rows")
		}
		before = after
	}
	return notObserved("the log changed between every two reads; try a quieter hook")
}

func isSameRow(a, b ghapi.Attempt) bool { return a.ID == b.ID && a.Code == b.Code }

// checkNotModifiedIsFree compares the quota that two full answers state, with 304s between them.
// A 304's own headers prove nothing, since they could be absent or repeat an older figure.
func (r *reader) checkNotModifiedIsFree(ctx context.Context, notModified observation) observation {
	const conditionalReads = 2
	if notModified.verdict != Holds {
		return notObserved("no 304 was seen")
	}
	if r.client.Usage().Limit == 0 {
		return notObserved("GitHub states no quota for this credential")
	}
	charged := 0
	for range rounds {
		cost, allUnchanged, err := r.costOfReads(ctx, conditionalReads)
		switch {
		case err != nil:
			return hinderedBy(err)
		case allUnchanged && cost == 1:
			return holds("%d answers of 304 and one of 200 took 1 from the quota", conditionalReads)
		case allUnchanged && cost == conditionalReads+1:
			charged++
		}
	}
	if charged == rounds {
		return doesNotHold("%d answers of 304 and one of 200 took %d from the quota, %d times over", conditionalReads, conditionalReads+1, rounds)
	}
	return notObserved("the log or the quota moved for other reasons; try a quieter hook, or a credential that nothing else uses")
}

// costOfReads returns how far the quota falls over some conditional reads and one full read.
func (r *reader) costOfReads(ctx context.Context, conditionalReads int) (cost int, allUnchanged bool, err error) {
	first, err := r.logPage(ctx, "", "")
	if err != nil {
		return 0, false, err
	}
	remaining := r.client.Usage().Remaining
	for range conditionalReads {
		page, err := r.logPage(ctx, "", first.ETag)
		if err != nil || !page.Unchanged {
			return 0, false, err
		}
	}
	_, err = r.logPage(ctx, "", "")
	return remaining - r.client.Usage().Remaining, true, err
}
