package outbox_test

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

var histories = flag.Int("histories", 15, "how many seeded histories the property test plays")

// atOnce allows for polling, and for the requests that were ahead in the line.
const atOnce = 2 * time.Second

// history is a destination that refuses some events, and has one outage in which it refuses all.
type history struct {
	Refusal, Outage       int
	Concurrency, Replicas int
	Before, During, After []burst
}

// burst is some events, and the time until the next.
type burst struct {
	Refused, Wanted int
	Restart         bool
	Pause           time.Duration
}

var anyBurst = rapid.Custom(func(t *rapid.T) burst {
	return burst{
		Refused: rapid.SampledFrom([]int{4, 0, 1, 10}).Draw(t, "refused"),
		Wanted:  rapid.IntRange(0, 2).Draw(t, "wanted"),
		Restart: rapid.IntRange(0, 3).Draw(t, "restart") == 3,
		Pause:   rapid.SampledFrom([]time.Duration{atOnce, 7 * time.Second, 35 * time.Second}).Draw(t, "pause"),
	}
})

var anyHistory = rapid.Custom(func(t *rapid.T) history {
	return history{
		Refusal:     rapid.SampledFrom([]int{403, 500, 502, 504, 400, 401, 404, 422}).Draw(t, "refusal"),
		Outage:      rapid.SampledFrom([]int{500, 503, 401, unreachable, 502, 429}).Draw(t, "outage"),
		Concurrency: rapid.SampledFrom([]int{16, 1, 3}).Draw(t, "concurrency"),
		Replicas:    rapid.IntRange(1, 2).Draw(t, "replicas"),
		Before:      rapid.SliceOfN(anyBurst, 2, 5).Draw(t, "before"),
		During:      rapid.SliceOfN(anyBurst, 1, 3).Draw(t, "during"),
		After:       rapid.SliceOfN(anyBurst, 1, 3).Draw(t, "after"),
	}
})

func TestOtherEventsFailuresDelayNoWantedEvent(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := anyHistory.Example(seed)
			testworld.Run(t, func(w *testworld.World) {
				p := &player{World: w, history: h, app: &app{refusal: h.Refusal}}
				p.play()
			})
			if t.Failed() {
				t.Logf("%+v", h)
			}
		})
	}
}

// The waits are long, so that an event which is left to its schedule is seen to be late.
var longSchedule = []time.Duration{10 * time.Second, time.Hour}

type player struct {
	*testworld.World
	history
	app    *app
	stops  []func()
	bursts int
	guids  []string // oldest first
}

func (p *player) play() {
	p.startRelays()
	defer p.stopRelays()
	p.send(p.Before, true)
	p.checkTriesOfRefused()

	holdsBack := slices.Contains([]int{unreachable, http.StatusTooManyRequests, http.StatusServiceUnavailable}, p.Outage)
	p.app.setOutage(p.Outage)
	p.send(p.During, !holdsBack)
	p.send([]burst{{Wanted: 1, Pause: atOnce}}, !holdsBack)
	failingSince := time.Now()
	p.Wait(65 * time.Second)
	p.checkProbes(failingSince)

	p.app.setOutage(0)
	if holdsBack {
		p.Wait(30 * time.Second) // until the next probe
	}
	p.send([]burst{{Wanted: 1, Pause: 2 * atOnce}}, true)
	p.checkAllWantedWereTakenOnce()
	p.send(p.After, true)
	p.checkAllWantedWereTakenOnce()
}

func (p *player) startRelays() {
	for range p.Replicas {
		p.stops = append(p.stops, p.app.relayTo(p.World, p.Concurrency, longSchedule...))
	}
}

func (p *player) stopRelays() {
	for _, stop := range p.stops {
		stop()
	}
	p.stops = nil
}

// send plays bursts, and can check that each of their events is tried at once.
func (p *player) send(bursts []burst, wantAtOnce bool) {
	for _, b := range bursts {
		if b.Restart {
			p.stopRelays()
			p.startRelays()
		}
		p.bursts++
		guids := receive(p.World, fmt.Sprint("refused", p.bursts, "-"), b.Refused, "app")
		guids = append(guids, receive(p.World, fmt.Sprint("wanted", p.bursts, "-"), b.Wanted, "app")...)
		p.guids = append(p.guids, guids...)
		p.Wait(atOnce)
		for _, guid := range guids {
			if wantAtOnce && len(p.app.triesOf(guid)) == 0 {
				p.T.Errorf("%s was not tried at once", guid)
			}
		}
		p.Wait(b.Pause - atOnce)
	}
}

// checkTriesOfRefused holds while no event that had failed has got through. It leaves out the oldest, which is the probe.
func (p *player) checkTriesOfRefused() {
	refused := slices.DeleteFunc(slices.Clone(p.guids), func(guid string) bool { return !isRefused(guid) })
	for _, guid := range refused[min(1, len(refused)):] {
		tries := p.app.triesOf(guid)
		scheduled := 1
		if len(tries) > 0 && time.Since(tries[0].at) >= longSchedule[0]*9/10 {
			scheduled = 2
		}
		want.Between(p.T, "tries of "+guid, len(tries), 1, 2*scheduled)
	}
}

func (p *player) checkProbes(since time.Time) {
	taken := p.app.taken()
	oldest := p.guids[slices.IndexFunc(p.guids, func(guid string) bool { return !slices.Contains(taken, guid) })]
	for _, try := range append(p.app.triesOf(oldest), request{at: time.Now()}) {
		if try.at.After(since) {
			want.Between(p.T, "time between probes", try.at.Sub(since), 0, 30*time.Second)
			since = try.at
		}
	}
}

func (p *player) checkAllWantedWereTakenOnce() {
	wanted := slices.DeleteFunc(slices.Clone(p.guids), isRefused)
	want.Equal(p.T, "taken", slices.Sorted(slices.Values(p.app.taken())), slices.Sorted(slices.Values(wanted)))
}
