package report_test

import (
	"testing"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
)

func TestTheHeadlineDoesNotSayOKWhileADestinationIsDown(t *testing.T) {
	headlineWith := func(h view.DestinationHealth) string {
		return report.Status{Hooks: []view.HookStatus{{Health: view.HealthOK}}, Outbox: []view.Destination{{Name: "bot", Health: h}}}.Headline()
	}
	want.Text(t, headlineWith(view.DestinationHealth{State: view.DestinationOK}), "1 hook: 1 ok.")
	for state, start := range map[view.DestinationState]string{
		view.DestinationDown:   "Destination bot is down. 1 hook",
		view.DestinationPaused: "Destination bot is down and paused. 1 hook",
	} {
		headline := headlineWith(view.DestinationHealth{State: state, IsDown: true})
		want.Text(t, headline, start)
		want.NoText(t, headline, " ok")
	}
}

func TestTheHeadlineNamesTheDeadLettersOfADestinationThatWorksAgain(t *testing.T) {
	recovered := view.Destination{Name: "bot", Dead: 11, Health: view.DestinationHealth{State: view.DestinationOK}}
	status := report.Status{Hooks: []view.HookStatus{{Health: view.HealthOK}}, Outbox: []view.Destination{recovered}}
	want.Text(t, status.Headline(), "Destination bot has 11 dead letters. 1 hook")
}
