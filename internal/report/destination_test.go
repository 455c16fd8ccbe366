package report_test

import (
	"testing"

	"github.com/hookmend/hookmend/internal/ops"
	"github.com/hookmend/hookmend/internal/ops/health"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestTheHeadlineDoesNotSayOKWhileADestinationIsDown(t *testing.T) {
	headlineWith := func(h ops.DestinationHealth) string {
		return report.Status{Hooks: []ops.HookStatus{{Health: health.OK}}, Outbox: []ops.Destination{{Name: "bot", Health: h}}}.Headline()
	}
	want.Text(t, headlineWith(ops.DestinationHealth{State: ops.DestinationOK}), "1 hook: 1 ok.")
	for state, start := range map[ops.DestinationState]string{
		ops.DestinationDown:   "Destination bot is down. 1 hook",
		ops.DestinationPaused: "Destination bot is down and paused. 1 hook",
	} {
		headline := headlineWith(ops.DestinationHealth{State: state, IsDown: true})
		want.Text(t, headline, start)
		want.NoText(t, headline, " ok")
	}
}

func TestTheHeadlineNamesTheDeadLettersOfADestinationThatWorksAgain(t *testing.T) {
	recovered := ops.Destination{Name: "bot", Dead: 11, Health: ops.DestinationHealth{State: ops.DestinationOK}}
	status := report.Status{Hooks: []ops.HookStatus{{Health: health.OK}}, Outbox: []ops.Destination{recovered}}
	want.Text(t, status.Headline(), "Destination bot has 11 dead letters. 1 hook")
}
