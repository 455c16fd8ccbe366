package alert_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// refuseSome emits twelve events, two minutes apart, with a run after every third. The receiver never takes the first few.
func (p *pager) refuseSome(refusedOfTwelve int) {
	for i := range 12 {
		event := fakegithub.Event{Name: "issues.opened"}
		if i < refusedOfTwelve {
			event.Name = "status"
		}
		p.Hook.Emit(event)
		p.Wait(2 * time.Minute)
		if i%3 == 2 {
			p.Must(p.run(0))
		}
	}
}

func refuseStatuses(a fakegithub.Arrival) fakegithub.Reply {
	if a.Header.Get("X-GitHub-Event") == "status" {
		return fakegithub.Reject
	}
	return fakegithub.Take
}

func TestAHookIsDownWhileMostDeliveriesFail(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		paging(t, location, func(p *pager) {
			p.Sink.Answer(refuseStatuses)
			for range 5 {
				p.refuseSome(11)
			}
			down := p.expect(0, "down firing")[0]
			want.Text(p.T, down.Text, "down since 2026-03-10 12:00:00 UTC")
			p.Sink.Always(fakegithub.Take)
			p.Options.RetryNow = true
			p.expect(time.Minute, "down resolved")
		})
	})
}

func TestAHookIsNotDownWhileMostDeliveriesGetThrough(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Sink.Answer(refuseStatuses)
		for range 5 {
			p.refuseSome(4)
		}
		p.expect(0)
	})
}

func TestAQuietHookThatMostlyFailsIsOneIncident(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Sink.Answer(refuseStatuses)
		for i := range 28 {
			event := fakegithub.Event{Name: "status"}
			if i%4 == 3 {
				event.Name = "issues.opened"
			}
			p.Hook.Emit(event)
			for range 4 {
				p.Must(p.run(5 * time.Minute))
				if isBacklogOverTen := i >= 15; isBacklogOverTen {
					want.Text(p.T, p.problems(), "is down")
				}
			}
		}
		p.wantStatuses("while the backlog grows", "firing")
		p.Sink.Always(fakegithub.Take)
		p.Options.RetryNow = true
		p.expect(time.Minute, "down resolved")
	})
}

func TestADownAlertEndsOnceItsBacklogHasStoppedGrowing(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Sink.Answer(refuseStatuses)
		p.Hook.Emit(fakegithub.Event{Name: "status"})
		p.expect(time.Hour, "down firing")
		p.Hook.Emit(fakegithub.Event{Name: "issues.opened"})
		p.expect(time.Hour)
		p.expect(time.Hour, "down resolved")
	})
}
