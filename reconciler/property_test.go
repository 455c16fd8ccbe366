package reconciler_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/fakegithub"
	"github.com/hookmend/hookmend/internal/testdb"
	"github.com/hookmend/hookmend/internal/testworld"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

var histories = flag.Int("histories", 25, "how many seeded histories the property test plays")

// stretch is a part of a history: some events, some time, and perhaps a pass.
type stretch struct {
	Receiver string
	Events   int
	Poison   bool
	Late     time.Duration
	Crowd    bool // pages of good deliveries bury the events
	Length   time.Duration
	Pass     string
}

type history struct {
	Receipts, WholeSeconds, ListsExpired, Never304 bool
	Lag                                            time.Duration
	Stretches                                      []stretch
}

var anyHistory = rapid.Custom(func(t *rapid.T) history {
	return history{
		Receipts: rapid.Bool().Draw(t, "receipts"), WholeSeconds: rapid.Bool().Draw(t, "seconds"),
		ListsExpired: rapid.Bool().Draw(t, "lists"), Never304: rapid.Bool().Draw(t, "304"),
		Lag: rapid.SampledFrom([]time.Duration{0, 3 * time.Second, 3 * time.Minute}).Draw(t, "lag"),
		Stretches: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) stretch {
			return stretch{
				Receiver: rapid.SampledFrom([]string{"down", "up", "flaky", "swallows", "slow"}).Draw(t, "receiver"),
				Events:   rapid.SampledFrom([]int{3, 1, 0, 8, 40}).Draw(t, "events"),
				Poison:   rapid.IntRange(0, 4).Draw(t, "poison") == 4,
				Late:     rapid.SampledFrom([]time.Duration{0, 0, 2 * time.Minute, 50 * time.Minute}).Draw(t, "late"),
				Crowd:    rapid.Bool().Draw(t, "crowd"),
				Length:   rapid.SampledFrom([]time.Duration{5 * time.Minute, time.Hour, time.Second, 9 * time.Hour, 30 * time.Hour}).Draw(t, "length"),
				Pass:     rapid.SampledFrom([]string{"whole", "twice", "missed", "crash before POST", "crash after POST", "cut short"}).Draw(t, "pass"),
			}
		}), 8, 20).Draw(t, "stretches"),
	}
})

// TestThePromise holds that every logged delivery reaches the receiver or is named in a gap,
// that nothing is sent after it has got through, and that requests stay bounded.
func TestThePromise(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			h := anyHistory.Example(seed)
			testworld.Run(t, func(w *world) {
				p := &player{world: w, history: h, dice: rand.New(rand.NewPCG(uint64(seed), 0)), through: map[string]bool{}}
				p.play()
			})
			if t.Failed() {
				t.Logf("%+v", h)
			}
		})
	}
}

type emitted struct {
	guid   string
	at     ledger.Time
	poison bool
}

type player struct {
	*world
	history
	dice    *rand.Rand
	emitted []emitted

	mu       sync.Mutex
	receiver string
	through  map[string]bool
	repeats  []string
}

func (p *player) play() {
	p.GitHub.Set(func(s *fakegithub.Settings) {
		s.Lag, s.WholeSeconds, s.ListsExpired, s.Never304 = p.Lag, p.WholeSeconds, p.ListsExpired, p.Never304
	})
	p.Options.MaxRedeliveries, p.Options.RescueAfter, p.Options.Keep = 3, reconciler.Never, reconciler.Never
	if p.Receipts {
		p.Options.ReceiptSource, p.Options.AllowMissing = p.Sink, true
	}
	p.Sink.Answer(p.reply)
	p.Pass()
	for _, s := range p.Stretches {
		p.playStretch(s)
	}
	for range 8 {
		p.playStretch(stretch{Receiver: "up", Events: 1, Length: 62 * time.Minute, Pass: "whole"})
	}
	p.check()
}

func (p *player) playStretch(s stretch) {
	p.mu.Lock()
	p.receiver = s.Receiver
	p.mu.Unlock()
	for i := range s.Events {
		event := fakegithub.Event{Late: s.Late}
		if s.Poison && i == 0 {
			event.Name = "poison"
		}
		p.emitted = append(p.emitted, emitted{p.Hook.Emit(event), ledger.Now(), event.Name != ""})
		p.Wait(300 * time.Millisecond)
	}
	p.Wait(s.Length)
	if s.Crowd && !p.Receipts {
		p.Seed(p.Hook, 210, http.StatusOK, s.Length)
	}
	switch s.Pass {
	case "whole":
		p.Pass()
	case "twice":
		p.Pass()
		p.Pass()
	case "cut short":
		p.Pass(func(o *options) { o.Timeout = 2500 * time.Millisecond })
	case "crash before POST", "crash after POST":
		p.crash(s.Pass == "crash after POST")
	}
}

// crash leaves the ledger as a killed process does: a request with no answer, nothing written after it, and the lease still held.
func (p *player) crash(afterPost bool) {
	var once sync.Once
	steal := fmt.Sprintf("UPDATE hookmend_hooks SET lease_holder = 'dead', lease_until = %d", ledger.Now().Add(ledger.LeasePeriod))
	db := testdb.Open(p.T, p.Location)
	defer db.Close()
	posted, stolen := make(chan struct{}), make(chan struct{})
	p.Config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodPost {
			return p.RoundTrip(r)
		}
		once.Do(func() { close(posted); <-stolen })
		if afterPost {
			if resp, err := p.RoundTrip(r); err == nil {
				_ = resp.Body.Close()
			}
		}
		lost := httptest.NewRecorder()
		lost.WriteHeader(http.StatusBadGateway)
		return lost.Result(), nil
	})
	ended := make(chan struct{})
	go func() { defer close(ended); p.Try(p.T.Context()) }()
	select {
	case <-posted:
		_, err := db.Exec(steal)
		p.Must(err)
		close(stolen)
	case <-ended:
	}
	<-ended
	p.Config.Transport = p.world
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (p *player) reply(a fakegithub.Arrival) fakegithub.Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.through[a.GUID] {
		p.repeats = append(p.repeats, a.GUID)
	}
	switch {
	case p.receiver == "down", p.receiver == "flaky" && p.dice.IntN(2) == 0:
		return fakegithub.Down
	case a.Header.Get("X-GitHub-Event") == "poison":
		return fakegithub.Reject
	case p.receiver == "swallows" && p.Receipts:
		return fakegithub.Swallow
	case p.receiver == "slow":
		return fakegithub.Slow
	}
	p.through[a.GUID] = true
	return fakegithub.Take
}

func (p *player) check() {
	last := p.Pass()
	gaps := map[string]ledger.GapKind{}
	_, err := reconciler.Survey(p.T.Context(), p.Ledger, last.Hook, ledger.Now(), func(e reconciler.Entry) { gaps[e.GUID] = e.GapKind() })
	p.Must(err)
	for _, e := range p.emitted {
		blind := slices.ContainsFunc(last.Blind, func(g ledger.BlindGap) bool { return g.From <= e.at && e.at <= g.To })
		if p.Sink.Took(e.guid) == 0 && gaps[e.guid] == "" && !blind {
			p.T.Errorf("%s of %s neither arrived nor is in a gap; blind: %v", e.guid, e.at, last.Blind)
		}
		// One request a pass, and for poison no more than the cap on top of what outages excuse.
		if most := len(p.Stretches) + p.Options.MaxRedeliveries + 1; p.Hook.Requests(e.guid) > most {
			p.T.Errorf("%s was requested %d times; want at most %d", e.guid, p.Hook.Requests(e.guid), most)
		}
	}
	if len(p.repeats) > 0 {
		p.T.Errorf("sent again after they got through: %v", p.repeats)
	}
}
