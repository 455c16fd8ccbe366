package replay_test

import (
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/fakegithub"
	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testdb"
	"github.com/hookmend/hookmend/internal/testworld"
	"github.com/hookmend/hookmend/internal/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func replayGaps(w *testworld.World) error {
	open, err := report.ReadGaps(w.T.Context(), w.Ledger, ledger.Now())
	w.Must(err)
	var deliveries []ledger.Delivery
	for _, gap := range slices.Backward(open.Gaps) {
		deliveries = append(deliveries, gap.Delivery)
	}
	hooks, err := w.Ledger.Hooks(w.T.Context())
	w.Must(err)
	replayer := replay.Replayer{Ledger: w.Ledger, Sender: relay.Sender{Transport: w}, To: w.Sink.URL, Secret: fakegithub.Secret}
	return replayer.Send(w.T.Context(), replay.Plan(hooks, deliveries))
}

func TestAFiveDayOutageLosesNothing(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		var guids []string
		w.Passes(2*time.Hour, 5*24*time.Hour, func() { guids = append(guids, w.Emit(2, fakegithub.Down)...) })
		before := len(w.Sink.Arrivals())
		want.Error(w.T, replayGaps(w), "stopped after 3 failures in a row")
		want.Equal(w.T, "tries of a receiver that is down", len(w.Sink.Arrivals())-before, 3)

		w.Sink.Always(fakegithub.Take)
		back := w.Passes(time.Hour, time.Hour, nil)
		want.Between(w.T, "gaps", back.Gaps(), 46, 50)
		want.Equal(w.T, "redelivered", back.Recovered, len(guids)-back.Gaps())
		before = len(w.Sink.Arrivals())
		w.Must(replayGaps(w))
		for i, arrival := range w.Sink.Arrivals()[before:] {
			want.Equal(w.T, "order", arrival.GUID, guids[i])
		}
		after := w.Pass()
		want.Equal(w.T, "held, gaps, requested", []int{w.Sink.Count(), after.Gaps(), after.Requested}, []int{len(guids), 0, 0})
		want.Between(w.T, "detail calls", w.GitHub.Calls().Details, len(guids)-2, len(guids))

		w.Passes(48*time.Hour, 16*24*time.Hour, nil)
		want.Equal(w.T, "payloads after --keep", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_payloads"), 0)
	})
}

func TestAPayloadKeepsItsNumbersHeadersAndContentType(t *testing.T) {
	const payload = `{"id":3800000000000000001,"ratio":1.10,"text":"\u0000 & more"}`
	testworld.Each(t, func(w *testworld.World) {
		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Form = true })
		w.Sink.Always(fakegithub.Down)
		w.Hook.Emit(fakegithub.Event{Name: "issues.opened", Payload: payload})
		w.Passes(40*time.Hour, 80*time.Hour, nil)
		w.Sink.Always(fakegithub.Take)
		w.Must(replayGaps(w))
		arrivals := w.Sink.Arrivals()
		original, replayed := arrivals[0], arrivals[len(arrivals)-1]
		form, err := url.ParseQuery(string(replayed.Body))
		w.Must(err)
		want.Text(w.T, form.Get("payload"), `"id":3800000000000000001,"ratio":1.10,"text":"\u0000 `)
		for _, name := range []string{"Content-Type", "X-GitHub-Delivery", "X-GitHub-Event", "X-GitHub-Hook-ID", "X-GitHub-Hook-Installation-Target-ID"} {
			want.Equal(w.T, name, replayed.Header.Get(name), original.Header.Get(name))
		}
	})
}

func TestOneFailingDetailHoldsUpNoOther(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Sink.Always(fakegithub.Down)
		w.Seed(w.Hook, 10, 502, 50*time.Minute)
		want.Equal(w.T, "saved too early", w.Pass().Rescued, 0)
		w.Wait(time.Hour)
		w.Fault("GET /deliveries/"+strconv.Itoa(3_800_000_000_000_000_021), func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			fakegithub.Refuse(rw, http.StatusInternalServerError, "")
			return true
		})
		want.Equal(w.T, "saved with never", w.Pass(func(o *reconciler.Options) { o.RescueAfter, o.Limit = reconciler.Never, 1 }).Rescued, 0)
		want.Equal(w.T, "saved", w.Pass(func(o *reconciler.Options) { o.Limit = 1 }).Rescued, 9)
		w.Mend()
		want.Equal(w.T, "saved next time", w.Pass().Rescued, 1)
	})
}
