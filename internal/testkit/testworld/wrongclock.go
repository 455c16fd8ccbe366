package testworld

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// otherMachine runs work on a fake clock of its own. A fake clock cannot be put back,
// and one cannot be started inside another, so the work is handed to a goroutine outside the test's.
type otherMachine struct {
	work chan func(*testing.T)
	done chan struct{}
}

func startOtherMachine(t *testing.T) otherMachine {
	m := otherMachine{work: make(chan func(*testing.T)), done: make(chan struct{})}
	go func() {
		defer close(m.done) // also when the work ends the test
		for work := range m.work {
			synctest.Test(t, work)
			m.done <- struct{}{}
		}
	}()
	return m
}

func (m otherMachine) run(work func(*testing.T)) {
	m.work <- work
	<-m.done
}

func (m otherMachine) stop() { close(m.work) }

// TryWithWrongClock is Try on a machine whose clock is ahead of GitHub's, or with a negative amount behind it.
func (w *World) TryWithWrongClock(ahead time.Duration, changes ...func(*reconciler.Options)) reconciler.Report {
	w.T.Helper()
	began := time.Now()
	var (
		report reconciler.Report
		took   time.Duration
	)
	w.other.run(func(t *testing.T) {
		time.Sleep(began.Add(ahead).Round(0).Sub(time.Now().Round(0)))
		there := &World{T: t, Config: w.Config, Options: w.Options, Token: w.Token}
		there.Config.Transport = wrongClockTransport{world: w, ahead: ahead}
		var err error
		there.Ledger, err = ledger.Open(t.Context(), w.Location)
		there.Must(err)
		defer there.Ledger.Close()
		beganThere := time.Now()
		report = there.Try(t.Context(), changes...)
		took = time.Since(beganThere)
	})
	w.Wait(took)
	return report
}

// wrongClockTransport tells the fake GitHub the right time.
type wrongClockTransport struct {
	world *World
	ahead time.Duration
}

func (t wrongClockTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.world.now.Store(time.Now().Add(-t.ahead).UnixNano())
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
}
