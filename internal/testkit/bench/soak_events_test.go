package bench

import (
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// ledgerEvent is a row of the inbox.
type ledgerEvent struct {
	id   int
	guid string
}

// ledgerEvents returns what the inbox holds, in the order in which it took it.
func (s *soak) ledgerEvents() (events []ledgerEvent) {
	rows, err := testdb.Open(s, s.cluster.URL("soak")).Query(`SELECT id, guid FROM hookmend_events ORDER BY id`)
	want.NoError(s, err)
	defer rows.Close()
	for rows.Next() {
		var event ledgerEvent
		want.NoError(s, rows.Scan(&event.id, &event.guid))
		events = append(events, event)
	}
	want.NoError(s, rows.Err())
	return events
}

func (s *soak) count(rows string) int {
	return testdb.Count(s, s.cluster.URL("soak"), `SELECT count(*) FROM `+rows)
}

// allowTimeFor waits up to two minutes for something. The checks that follow say what is wrong if it never came.
func allowTimeFor(holds func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !holds() && time.Now().Before(deadline); {
		time.Sleep(250 * time.Millisecond)
	}
}

// checkEvents wants every event in the ledger once, and at both destinations in the order of its subject.
func (s *soak) checkEvents() {
	sent, app, picky := len(s.traffic.subjects), s.destinations.app, s.destinations.picky
	allowTimeFor(func() bool { return app.Count() == sent && s.count(`hookmend_outbox WHERE state = 'unsent'`) == 0 })
	s.note("%d events in %s; the outbox was empty %s after that", sent, *soakFor, time.Since(s.timeAt(100)).Round(time.Second))

	ids, redelivered, requests := map[string]int{}, 0, 0
	events := s.ledgerEvents()
	for _, event := range events {
		ids[event.guid] = event.id
		redelivered += min(s.hook.Requests(event.guid), 1)
		requests += s.hook.Requests(event.guid)
	}
	s.require("missing from the ledger", "events", s.countSent(func(guid string) bool { return ids[guid] == 0 }), atMost(0))
	s.require("in the ledger twice", "events", float64(len(events)-len(ids)), atMost(0))
	s.require("recovered by redelivery", "events", float64(redelivered), atLeast(1))
	s.note("redelivery requests: %d", requests)
	s.require("answered 503 while app was down", "requests", float64(s.destinations.refusedWhileDown.Load()), atLeast(1))
	s.require("missing at app", "events", s.countSent(func(guid string) bool { return app.Took(guid) == 0 }), atMost(0))
	s.require("out of order at app", "requests", s.countOutOfOrder(app, ids), atMost(0))
	s.require("out of order at picky", "requests", s.countOutOfOrder(picky, ids), atMost(0))
	s.checkDeadLetters()
	s.note("taken more than once: %g events at app, %g at picky",
		s.countSent(func(guid string) bool { return app.Took(guid) > 1 }), s.countSent(func(guid string) bool { return picky.Took(guid) > 1 }))
	want.Equal(s, "gaps", s.command("gaps"), "No open gaps.\n")
}

// checkDeadLetters wants a dead letter for each event that picky lacks, and all of them to arrive when they are retried.
func (s *soak) checkDeadLetters() {
	picky := s.destinations.picky
	isMissing := func(guid string) bool { return picky.Took(guid) == 0 }
	s.require("missing at picky, which would have taken them", "events",
		s.countSent(func(guid string) bool { return isMissing(guid) && !isRefusedByPicky(guid) }), atMost(0))
	refused := s.countSent(isMissing)
	s.require("refused by picky", "events", refused, atLeast(1))
	want.Equal(s, "dead letters", float64(s.count(`hookmend_outbox WHERE state = 'dead'`)), refused)

	s.destinations.pickyIsMended.Store(true)
	s.command("outbox", "retry", "--dead")
	allowTimeFor(func() bool { return s.countSent(isMissing) == 0 })
	s.require("missing at picky after outbox retry", "events", s.countSent(isMissing), atMost(0))
}

func (s *soak) countSent(matches func(guid string) bool) (count float64) {
	for guid := range s.traffic.subjects {
		if matches(guid) {
			count++
		}
	}
	return count
}

// countOutOfOrder counts the requests, taken or not, that came after one for a later event of the same subject.
// Later means later into the inbox. Events from before order: subject was turned on have no such promise.
func (s *soak) countOutOfOrder(destination *fakegithub.Sink, ids map[string]int) (count float64) {
	latest := map[string]int{}
	for _, arrival := range destination.Arrivals() {
		id, subject := ids[arrival.GUID], s.traffic.subjects[arrival.GUID]
		if id < latest[subject] {
			count++
		}
		latest[subject] = max(latest[subject], id)
	}
	return count
}
