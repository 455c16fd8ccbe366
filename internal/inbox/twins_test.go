package inbox_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestOneOriginalIsWithheldAfterItsRebuiltTwin(t *testing.T) {
	eachReplica(t, func(r *replica) {
		twin := r.gap(queued("rebuilt"))
		r.post(twin, twin, queued("late"), queued("late"), queued("approved"))
		r.wantRows("app", "rebuilt unsent", "late sent as twin of rebuilt", "approved unsent")
		receipts, err := r.ledger.Receipts(r.Context(), "hook:7", []string{"late"})
		want.NoError(r, err)
		want.Equal(r, "receipts", receipts, []string{"late"})
	})
}

func TestARebuiltEventIsWithheldAfterItsOriginal(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.post(queued("first"), r.gap(queued("rebuilt")), queued("approved"))
		r.wantRows("app", "first unsent", "rebuilt sent as twin of first", "approved unsent")
	})
}

func TestTwinsInOneBatchArePairedInEitherOrder(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.storeBatch(r.gap(queued("a")), queued("b"), queued("c"), closed("d", 100), r.gap(closed("e", 100)))
		r.wantRows("app", "a unsent", "b sent as twin of a", "c unsent", "d unsent", "e sent as twin of d")
	})
}

func TestAnotherCloseOfTheSameIssueIsNoTwin(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.post(closed("earlier", 100), r.gap(closed("rebuilt", 200)), closed("later", 300), closed("original", 201))
		r.wantRows("app", "earlier unsent", "rebuilt unsent", "later unsent", "original sent as twin of rebuilt")
	})
}

func TestAnOriginalThatBelongsToAnotherFactIsNoTwin(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.gap(closed("matched", 100))
		r.exec(`UPDATE hookmend_facts SET status = 'matched', other_guid = 'first'`)
		r.post(closed("first", 100), r.gap(closed("second", 102)))
		r.post(closed("third", 500), r.gap(closed("twin", 500)), r.gap(closed("fourth", 502)))
		r.wantRows("app", "first unsent", "second unsent", "third unsent", "twin sent as twin of third", "fourth unsent")
	})
}

func TestTwinsShareTheirHookAndTheirRepositoryButNotItsName(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.post(queued("older-than-the-fact"))
		r.exec(`UPDATE hookmend_events SET received_at = 1`)
		otherHook := queued("other-hook")
		otherHook.hook = 8
		r.post(r.gap(queued("rebuilt")), otherHook, queued("same-name").replacing("42", "43"), queued("renamed").replacing("api", "web"))
		r.wantRows("app", "older-than-the-fact unsent", "rebuilt unsent", "other-hook unsent", "same-name unsent", "renamed sent as twin of rebuilt")
	})
}

func TestADestinationThatDoesNotGetTheTwinGetsTheOriginal(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.destinations = []string{"took", "dead", "dropped", "refused"}
		r.post(r.gap(queued("rebuilt")))
		r.exec(`UPDATE hookmend_outbox SET state = CASE WHEN destination = 'dead' THEN 'dead' ELSE 'sent' END`,
			`DELETE FROM hookmend_outbox WHERE destination = 'dropped'`,
			`UPDATE hookmend_outbox SET skip_reason = 'final', skipped_for = '-', skip_code = 410, skipped_at = 1 WHERE destination = 'refused'`)
		r.destinations = append(r.destinations, "added")
		r.post(queued("late"))
		r.wantRows("took", "rebuilt sent", "late sent as twin of rebuilt")
		r.wantRows("dead", "rebuilt dead", "late unsent")
		r.wantRows("dropped", "late unsent")
		r.wantRows("refused", "rebuilt sent as final of -", "late unsent")
		r.wantRows("added", "late unsent")
	})
}

func TestAHeaderThatTheAuditDoesNotVouchForHoldsNothingBack(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.gap(closed("about-something-else", 100))
		otherHook := r.gap(queued("other-hook"))
		otherHook.hook = 8
		r.gap(queued("sent-long-ago"))
		r.exec(`UPDATE hookmend_facts SET status = 'rebuilt' WHERE guid = 'sent-long-ago'`)
		r.post(queued("sent-long-ago").rebuilt(), queued("unlisted").rebuilt(), queued("about-something-else").rebuilt(), otherHook, queued("real"))
		r.wantRows("app", "sent-long-ago unsent", "unlisted unsent", "about-something-else unsent", "other-hook unsent", "real unsent")
		want.Equal(r, "markers", r.markers(), 0)
	})
}

func TestARebuiltEventIsRefusedIfAnotherEventHasItsGUID(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.post(closed("predictable", 100))
		want.Equal(r, "status", r.status(r.gap(queued("predictable"))), http.StatusConflict)
	})
}

func TestAReplicaThatWaitsForItsTurnSeesTheTwinThatWasCommittedMeanwhile(t *testing.T) {
	for _, first := range []string{"rebuilt", "original"} {
		t.Run(first, func(t *testing.T) {
			location := testdb.Postgres(t)
			one, other := startReplica(t, location), startReplica(t, location)
			earlier, later := one.gap(queued("rebuilt")), queued("original")
			if first == "original" {
				earlier, later = later, earlier
			}
			// The first replica takes its turn, and then cannot commit until the outbox is unlocked.
			blocker, err := testdb.Open(t, location).BeginTx(t.Context(), nil)
			want.NoError(t, err)
			_, err = blocker.ExecContext(t.Context(), `LOCK TABLE hookmend_outbox`)
			want.NoError(t, err)
			awaitWaiter := func(lock string) {
				want.Eventually(t, "a replica waits for a lock", func() bool {
					return testdb.Count(t, location, `SELECT count(*) FROM pg_stat_activity WHERE wait_event = '`+lock+`' AND datname = current_database()`) == 1
				})
			}
			var posting sync.WaitGroup
			statuses := make([]int, 2)
			posting.Go(func() { statuses[0] = one.status(earlier) })
			awaitWaiter("relation")
			posting.Go(func() { statuses[1] = other.status(later) })
			awaitWaiter("advisory")
			want.NoError(t, blocker.Rollback())
			posting.Wait()
			want.Equal(t, "statuses", statuses, []int{http.StatusAccepted, http.StatusAccepted})
			one.wantRows("app", earlier.guid+" unsent", later.guid+" sent as twin of "+earlier.guid)
		})
	}
}

func TestAMarkerIsPrunedWithItsEvent(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.destinations = nil
		r.post(r.gap(queued("old")), r.gap(closed("newest", 100)))
		soon := ledger.Now().Add(time.Hour)
		want.NoError(r, r.ledger.PruneEvents(r.Context(), soon, 0))
		want.Equal(r, "markers while the receipts stay", r.markers(), 2)
		want.NoError(r, r.ledger.PruneEvents(r.Context(), soon, soon))
		want.Equal(r, "markers", r.markers(), 1)
	})
}

func TestTheHeaderGoesWithAForwardAndWithAReplay(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.post(r.gap(queued("rebuilt")))
		stored, err := r.ledger.WholeEvents(r.Context(), []int64{1})
		want.NoError(r, err)
		message := outbox.Forward(outbox.Signing{Secrets: []string{"another secret"}, KeepsOriginal: true}, nil)(ledger.OutboxRow{ReceiptID: 1}, stored[0])
		want.Equal(r, "forwarded", message.Header.Get(ledger.RebuiltHeader), "true")
		payload, err := ledger.Copy{EventID: 1}.Read(r.Context(), r.ledger, r.hook)
		want.NoError(r, err)
		want.Equal(r, "replayed", payload.Headers[ledger.RebuiltHeader], []string{"true"})
	})
}

// stream returns what a reader is shown, up to the event called end.
func (r *replica) stream(filter events.Filter, after int64, follow bool) (shown []string) {
	ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	reader := events.Reader{Ledger: r.ledger, Grant: ledger.Token{Owner: true}}
	want.NoError(r, events.StreamAtMost(ctx, reader, 0, filter, after, follow, func(e events.Event) error {
		if e.GUID == "end" {
			return events.ErrLimitReached
		}
		shown = append(shown, fmt.Sprint(e.GUID, " ", e.Rebuilt, " ", e.TwinOf))
		return nil
	}))
	return shown
}

func TestAFollowerIsShownTheSecondTwinOnlyIfItWasNotShownTheFirst(t *testing.T) {
	eachReplica(t, func(r *replica) {
		bySender := func(w webhook) webhook { return w.replacing("{", `{"sender":{"login":"ghost"},`) }
		r.post(r.gap(bySender(queued("a"))), queued("b"), closed("c", 100), r.gap(closed("d", 100)), closed("end", 900))
		want.Equal(r, "listed", r.stream(events.Filter{}, 0, false), []string{"a true ", "b false a", "c false ", "d true c"})
		want.Equal(r, "followed", r.stream(events.Filter{}, 0, true), []string{"a true ", "c false "})
		want.Equal(r, "followed from between them", r.stream(events.Filter{}, 1, true), []string{"b false a", "c false "})
		filter := events.Filter{IgnoreSenders: []string{"ghost"}}
		want.Equal(r, "followed with a filter that leaves out the first", r.stream(filter, 0, true), []string{"b false a", "c false "})
	})
}
