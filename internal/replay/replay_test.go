package replay_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func planGaps(w *testworld.World) []replay.Item {
	open, err := view.ReadGaps(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
	w.Must(err)
	var deliveries []ledger.Delivery
	for _, gap := range slices.Backward(open.Gaps) {
		deliveries = append(deliveries, gap.Delivery)
	}
	hooks, err := w.Ledger.Hooks(w.T.Context())
	w.Must(err)
	return replay.Plan(hooks, deliveries)
}

func replayGaps(w *testworld.World) error {
	replayer := replay.Replayer{Ledger: w.Ledger, Sender: httpsend.Sender{Transport: w}, To: w.Sink.URL, Secret: fakegithub.Secret, Judge: judgeWithGitHub(w)}
	return replayer.Send(w.T.Context(), planGaps(w))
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
		want.Between(w.T, "detail calls, for the subject and an hour later for the payload", w.GitHub.Calls().Details, 2*len(guids)-4, 2*len(guids))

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

// expired returns the GUIDs of n deliveries that only a replay can bring back.
func expired(w *testworld.World, n int) []string {
	guids := w.Emit(n, fakegithub.Down)
	w.Passes(40*time.Hour, 80*time.Hour, nil)
	return guids
}

func TestRefusedPayloadsHoldUpNoOthers(t *testing.T) {
	for _, code := range []int{400, 401, 403, 404, 422, 500} {
		testworld.Run(t, func(w *testworld.World) {
			guids := expired(w, 25)
			refused, wanted := guids[:22], guids[22:]
			w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
				if slices.Contains(refused, a.GUID) {
					return fakegithub.Reply{Code: code}
				}
				return fakegithub.Take
			})
			before := len(w.Sink.Arrivals())
			w.Must(replayGaps(w))
			want.Equal(w.T, "sent after "+strconv.Itoa(code), sentSince(w, before), slices.Concat(refused, wanted[:1], refused, wanted[1:]))
		})
	}
}

func sentSince(w *testworld.World, before int) (guids []string) {
	for _, arrival := range w.Sink.Arrivals()[before:] {
		guids = append(guids, arrival.GUID)
	}
	return guids
}

func TestWhatFailedInAShortOutageGoesBeforeTheRest(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		guids := expired(w, 5)
		before := len(w.Sink.Arrivals())
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			if len(w.Sink.Arrivals()) <= before+2 {
				return fakegithub.Reject
			}
			return fakegithub.Take
		})
		w.Must(replayGaps(w))
		want.Equal(w.T, "sent", sentSince(w, before), slices.Concat(guids[:3], guids[:2], guids[3:]))
		want.Equal(w.T, "held", w.Sink.Count(), 5)
	})
}

func TestJenkinsAcceptsAReplayedForm(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Form = true })
		w.Sink.CheckAsJenkins()
		w.Sink.Always(fakegithub.Down)
		w.Hook.Emit(fakegithub.Event{Payload: `{"message":"* fix ~/x, 100%2A + (é) 'a' !_-."}`})
		w.Passes(40*time.Hour, 80*time.Hour, nil)
		w.Sink.Always(fakegithub.Take)
		w.Must(replayGaps(w))
		want.Equal(w.T, "held", w.Sink.Count(), 1)
	})
}

func TestOnlyAHookWithASecretNeedsOne(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		headers := make(chan http.Header, 1)
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header }))
		defer receiver.Close()
		testworld.On(t, location, func(w *testworld.World) {
			expired(w, 1)
			w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Secret = "" })
			expired(w, 1)
			items := planGaps(w)
			signed, unsigned := items[:1], items[1:]
			needed, err := replay.NeedsSecret(w.T.Context(), w.Ledger, signed)
			w.Must(err)
			want.Equal(w.T, "needed for the signed one", needed, true)
			needed, err = replay.NeedsSecret(w.T.Context(), w.Ledger, unsigned)
			w.Must(err)
			want.Equal(w.T, "needed for the unsigned one", needed, false)

			replayer := replay.Replayer{Ledger: w.Ledger, Sender: httpsend.Sender{Transport: w}, To: receiver.URL, Judge: judgeWithGitHub(w)}
			w.Must(replayer.Send(w.T.Context(), unsigned))
			want.Equal(w.T, "outcome", unsigned[0].Outcome, replay.Replayed)
			header := <-headers
			want.Equal(w.T, "signatures", header.Get("X-Hub-Signature-256")+header.Get("X-Hub-Signature"), "")
		})
	})
}
