package events

import (
	"context"

	"github.com/hookmend/hookmend/internal/inbox/twins"
	"github.com/hookmend/hookmend/ledger"
)

// streamTwins knows which events of a stream's current load announce the same thing as an earlier event.
//
// A followed stream leaves out such an event only if it has shown the earlier one itself.
// Any other reader may never have seen the earlier one, so it gets the later one, with the earlier one's GUID.
type streamTwins struct {
	reader Reader
	filter Filter
	after  int64 // the cursor at which the stream began
	follow bool

	// Both maps are keyed by the id of the later event.
	earlier  map[int64]twins.Stored
	isRepeat map[int64]bool
}

func (t *streamTwins) load(ctx context.Context, events []ledger.Event) (err error) {
	t.isRepeat = map[int64]bool{}
	t.earlier, err = twins.Earlier(ctx, t.reader.Ledger, events)
	if err != nil || !t.follow {
		return err
	}
	for id, first := range t.earlier {
		t.isRepeat[id], err = t.hasShown(ctx, first.ID)
		if err != nil {
			return err
		}
	}
	return nil
}

// hasShown applies the filter again, because a rebuilt payload can differ from its original in a field that the filter reads.
func (t *streamTwins) hasShown(ctx context.Context, id int64) (bool, error) {
	if id <= t.after {
		return false, nil
	}
	whole, err := t.reader.Ledger.WholeEvents(ctx, []int64{id})
	if len(whole) == 0 {
		return false, err
	}
	return Covers(t.reader.Grant, whole[0].Repository) && t.filter.Matches(whole[0]), nil
}
