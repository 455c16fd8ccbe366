package alert_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// replaceHookAfter makes a run after each of the waits, and then deletes the hook and adds it again.
func (p *pager) replaceHookAfter(waits []time.Duration) {
	p.expect(0)
	for _, wait := range waits {
		p.expect(wait)
	}
	p.GitHub.Set(func(*fakegithub.Settings) { p.Hook.Owner.Hooks = nil })
	p.GitHub.AddHook("acme/api", p.Sink.URL)
}

func (p *pager) wantQuietForFourDays() {
	p.T.Helper()
	for range 8 {
		want.Equal(p.T, "problems", p.problems(), "")
		p.expect(12 * time.Hour)
	}
}

func TestAHookThatIsReplacedOnAHealthyScheduleLeavesNoProblem(t *testing.T) {
	const day = 24 * time.Hour
	for name, schedule := range map[string]struct {
		earlier []time.Duration
		period  time.Duration
	}{
		"every five minutes":      {earlier: []time.Duration{5 * time.Minute}, period: 5 * time.Minute},
		"hourly, after one pass":  {period: time.Hour},
		"daily":                   {earlier: []time.Duration{day}, period: day},
		"six hours and a restart": {earlier: []time.Duration{6 * time.Hour, 6 * time.Hour, time.Minute}, period: 6 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			paging(t, testdb.SQLite(t), func(p *pager) {
				p.replaceHookAfter(schedule.earlier)
				p.expect(schedule.period)
				p.wantQuietForFourDays()
			})
		})
	}
}

func TestWhatMissedPassesLeftUnreadIsAGapAsSoonAsItsHookIsGone(t *testing.T) {
	const period = 5 * time.Minute
	for name, schedule := range map[string]struct {
		earlier []time.Duration
		lapse   time.Duration
	}{
		"two days, after one pass": {lapse: 48 * time.Hour},
		"an hour":                  {earlier: []time.Duration{period}, lapse: time.Hour},
		"a second lapse":           {earlier: []time.Duration{period, period, 48 * time.Hour}, lapse: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			paging(t, testdb.SQLite(t), func(p *pager) {
				p.replaceHookAfter(schedule.earlier)
				want.Equal(p.T, "blind gaps", p.expect(schedule.lapse, "gap firing")[0].BlindGaps, 1)
				want.Text(p.T, p.problems(), "1 open gap")
				p.expect(time.Hour)
				p.Must(p.Ledger.Dismiss(p.T.Context(), ledger.Dismissal{Before: ledger.Now()}, ledger.Now()))
				p.expect(period, "gap resolved")
				p.wantQuietForFourDays()
			})
		})
	}
}
