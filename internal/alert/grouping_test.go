package alert

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestAHookJoinsOnlyAnIncidentWithItsCauseThatBeganNearIt(t *testing.T) {
	minute := func(n int) ledger.Time { return ledger.Time(0).Add(time.Duration(n) * time.Minute) }
	index := indexByCause([]*ledger.Alert{
		{Cause: "401", Incident: "late", NewsAt: minute(500)},
		{Cause: "401", Incident: "early", NewsAt: minute(100)},
		{Cause: "401", NewsAt: minute(300)}, // not told yet
		{Cause: "404", Incident: "other", NewsAt: minute(300)},
	})
	index.add(&ledger.Alert{Cause: "401", Incident: "early", NewsAt: minute(120)})
	for began, wanted := range map[int]string{69: "none", 70: "early", 150: "early", 151: "none", 300: "none", 470: "late", 530: "late", 531: "none"} {
		c := &condition{cause: "401", since: minute(began)}
		c.policy.DownAfter = 30 * time.Minute
		joined := "none"
		if sibling := index.beganWith(c); sibling != nil {
			joined = sibling.Incident
		}
		want.Equal(t, "what a hook joins at "+c.since.String(), joined, wanted)
	}
}
