package alert_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func (p *pager) newLedgerWatch() *alert.LedgerWatch {
	return &alert.LedgerWatch{Name: "ledger.db", Markers: p.Ledger.Markers(), Sender: httpsend.Sender{Transport: p.World}, StaysUp: true}
}

// wantStatuses checks the messages that the webhook has had since the last call.
func (p *pager) wantStatuses(what string, wanted ...string) {
	p.T.Helper()
	var got []string
	for _, body := range p.take("/webhook") {
		got = append(got, gjson.Get(body, "status").Str)
	}
	want.Equal(p.T, what, got, wanted)
}

func TestALedgerThatComesAndGoesCausesNoStorm(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		failing, healthy := p.newLedgerWatch(), p.newLedgerWatch()
		check := func(length time.Duration, fault error) {
			for end := time.Now().Add(length); time.Now().Before(end); p.Wait(5 * time.Second) {
				_ = failing.TellOfWrites(p.T.Context(), []alert.Channels{p.channels, p.channels}, fault, ledger.Now())
				_ = healthy.TellOfWrites(p.T.Context(), []alert.Channels{p.channels}, nil, ledger.Now())
			}
		}
		refused := errors.New("connection refused")
		check(20*time.Second, refused)
		check(time.Minute, nil)
		p.wantStatuses("a failover")

		p.answer(503)
		check(10*time.Minute, refused)
		p.wantStatuses("an outage", "firing")
		want.Error(p.T, p.Ledger.KnownWriteFault(ledger.Now()), "could not write")
		check(time.Minute, nil)
		p.wantStatuses("its end", "resolved")
		p.Must(p.Ledger.KnownWriteFault(ledger.Now()))

		for range 10 {
			check(time.Minute, refused)
			check(time.Minute, nil)
		}
		check(time.Hour, nil)
		p.wantStatuses("ten relapses", "firing", "resolved", "firing", "resolved")
	})
}

func TestADiskThatWillFillWithinAWeekIsToldOfOnce(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		const megabyte = 1_000_000
		check := func(freeOfThousand int64) {
			disk, err := p.Ledger.MeasureDisk(p.T.Context(), ledger.Now())
			p.Must(err)
			disk.Free, disk.Total = freeOfThousand*megabyte/10, 100*megabyte
			p.Must(p.newLedgerWatch().TellOfDisk(p.T.Context(), []alert.Channels{p.channels}, disk, ledger.Now()))
		}
		check(50)
		p.wantStatuses("nearly full, with a ledger that does not grow")
		for day := range 4 {
			p.Wait(24 * time.Hour)
			testdb.Exec(p.T, p.Location, fmt.Sprintf("CREATE TABLE filler%d AS SELECT zeroblob(%d) AS content", day, 2*megabyte))
			check(120)
		}
		p.wantStatuses("growing, with over a tenth free")
		for _, free := range []int64{99, 101, 99, 50} {
			check(free)
		}
		p.wantStatuses("growing, with under a tenth free", "firing")
		check(500)
		p.wantStatuses("enlarged", "resolved")
	})
}
