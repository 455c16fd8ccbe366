package events

import (
	"context"
	"iter"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// largeLoadBudget is the memory that all readers share for loads of more than twice loadSize.
const largeLoadBudget = 32 << 20

var largeLoads = semaphore.NewWeighted(largeLoadBudget)

// scan goes through the visible events in order. It asks needsPayload about each, and gives visit, in loads, those for which the answer is true.
// Each query has ended before its rows are visited, so a slow visit keeps no transaction open.
type scan struct {
	reader Reader
	filter Filter
	// repositories, if there are any, are the only ones whose events need be read.
	repositories []string
	needsPayload func(ledger.Event) bool
	visit        func(ctx context.Context, load []ledger.Event) error

	// cursor moves past each load that is finished, so going on after a ledger error skips and repeats nothing.
	cursor int64
	// skippedOld is true once the cursor has jumped past the events from before filter.Since.
	skippedOld bool
}

// readToNewest reads what the ledger has now.
func (s *scan) readToNewest(ctx context.Context) error {
	newest, err := s.reader.Ledger.LastEventID(ctx)
	if err != nil {
		return err
	}
	return s.readLedger(ctx, newest)
}

// readNext waits for the follower's next poll. It costs no query unless an event is wanted, or the scan has fallen behind.
func (s *scan) readNext(ctx context.Context, follower *Follower) error {
	recent, err := follower.next(ctx)
	if err != nil {
		return err
	}
	if s.cursor < recent.after {
		return s.readLedger(ctx, recent.newest)
	}
	if err := s.readBatch(ctx, recent.since(s.cursor)); err != nil {
		return err
	}
	s.cursor = max(s.cursor, recent.newest)
	return nil
}

func (s *scan) readLedger(ctx context.Context, upTo int64) error {
	if upTo <= s.cursor {
		return nil
	}
	batches, err := s.batches(ctx, upTo)
	if err != nil {
		return err
	}
	for batch, err := range batches {
		if err != nil {
			return err
		}
		if err := s.readBatch(ctx, batch); err != nil {
			return err
		}
		// Finding where Since begins reads an index entry for each later event, so that waits until it saves work.
		isOld := len(batch) == ledger.EventsPerBatch && batch[len(batch)-1].ReceivedAt < s.filter.Since
		if isOld && !s.skippedOld {
			return s.skipOldAndRead(ctx, upTo)
		}
	}
	s.cursor = upTo
	return nil
}

func (s *scan) skipOldAndRead(ctx context.Context, upTo int64) error {
	before, err := s.reader.Ledger.EventIDBefore(ctx, s.filter.Since)
	if err != nil {
		return err
	}
	s.cursor = max(s.cursor, before)
	s.skippedOld = true
	return s.readLedger(ctx, upTo)
}

// batches reads by repository where it can.
func (s *scan) batches(ctx context.Context, upTo int64) (batches iter.Seq2[[]ledger.Event, error], err error) {
	l, names := s.reader.Ledger, s.repositories
	if len(names) == 0 && s.reader.Grant.Owner {
		return l.Events(ctx, s.cursor, upTo), nil
	}
	if len(names) == 0 {
		names, err = l.GrantedRepositories(ctx, s.reader.Grant)
	}
	return l.EventsOfRepositories(ctx, names, s.cursor, upTo), err
}

// readBatch visits the wanted events of a batch that starts at the cursor.
func (s *scan) readBatch(ctx context.Context, batch []ledger.Event) error {
	if len(batch) == 0 {
		return nil
	}
	lastID := batch[len(batch)-1].ID
	var wanted []ledger.Event
	for _, e := range batch {
		if s.reader.Grant.Covers(e.Repository) && s.needsPayload(e) {
			wanted = append(wanted, e)
		}
	}
	wanted, err := s.withoutOtherSubjects(ctx, wanted)
	if err != nil {
		return err
	}
	for load := range Loads(wanted, func(e ledger.Event) (id, size int64) { return e.ID, e.Size }) {
		if err := s.load(ctx, load.IDs, load.Size); err != nil {
			return err
		}
		s.cursor = load.IDs[len(load.IDs)-1]
	}
	s.cursor = lastID
	return nil
}

// withoutOtherSubjects saves loading the bodies that the index of subjects rules out.
// An event that is not in the index stays, and its payload decides.
func (s *scan) withoutOtherSubjects(ctx context.Context, events []ledger.Event) ([]ledger.Event, error) {
	if !s.filter.hasSubject() {
		return events, nil
	}
	guids := make([]string, len(events))
	for i, e := range events {
		guids[i] = e.GUID
	}
	entries, err := s.reader.Ledger.IndexEntries(ctx, guids)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(events, func(e ledger.Event) bool {
		entry, isIndexed := entries[e.GUID]
		return (isIndexed || !subject.CanHaveOne(e.Event)) && !s.filter.matchesSubject(entry.Facts)
	}), nil
}

// load visits some events, whose bodies have size bytes together.
func (s *scan) load(ctx context.Context, ids []int64, size int64) error {
	if size <= 2*loadSize {
		return s.visitBodies(ctx, ids)
	}
	loadWithinBudget := func() error {
		share := min(size, largeLoadBudget)
		if err := largeLoads.Acquire(ctx, share); err != nil {
			return err
		}
		defer largeLoads.Release(share)
		return s.visitBodies(ctx, ids)
	}
	if s.reader.AroundLargeLoad == nil {
		return loadWithinBudget()
	}
	return s.reader.AroundLargeLoad(ctx, size, loadWithinBudget)
}

func (s *scan) visitBodies(ctx context.Context, ids []int64) error {
	whole, err := s.reader.Ledger.WholeEvents(ctx, ids)
	if err != nil {
		return err
	}
	return s.visit(ctx, whole)
}

// loadSize is about how many bytes of bodies a reader loads at a time.
const loadSize = 256 << 10

// Load is some events whose bodies are few and small enough to be read in one query.
type Load[Row any] struct {
	Rows []Row
	IDs  []int64
	Size int64 // of their bodies together
}

// Loads splits rows about events into loads, in order. describe returns the id of a row's event, and the size of its body.
func Loads[Row any](rows []Row, describe func(Row) (id, size int64)) iter.Seq[Load[Row]] {
	return func(yield func(Load[Row]) bool) {
		for rest := rows; len(rest) > 0; {
			var load Load[Row]
			for _, row := range rest {
				id, size := describe(row)
				load.IDs = append(load.IDs, id)
				load.Size += size
				if load.Size >= loadSize || len(load.IDs) == ledger.EventsPerBatch {
					break
				}
			}
			load.Rows = rest[:len(load.IDs)]
			rest = rest[len(load.IDs):]
			if !yield(load) {
				return
			}
		}
	}
}
