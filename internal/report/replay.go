package report

import (
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Replay is the result of replay.
type Replay struct {
	To         string     `json:"to"`
	DryRun     bool       `json:"dry_run"`
	Deliveries []Replayed `json:"deliveries"`
	Replayed   int        `json:"replayed"`
	Failed     int        `json:"failed"`
	Unsent     int        `json:"unsent"`
	Unsaved    int        `json:"unsaved"`
}

// Replayed is what became of one delivery.
type Replayed struct {
	GUID    string         `json:"guid"`
	Hook    HookRef        `json:"hook"`
	Time    ledger.Time    `json:"time"`
	Event   string         `json:"event"`
	Outcome replay.Outcome `json:"outcome"`
	Code    int            `json:"status_code"`
	Error   string         `json:"error"`
}

// SummarizeReplay describes a replay to a URL.
func SummarizeReplay(items []replay.Item, to string, dryRun bool) Replay {
	r, counts := Replay{To: text.URL(to), DryRun: dryRun, Deliveries: []Replayed{}}, map[replay.Outcome]int{}
	for _, item := range items {
		d := item.Delivery
		row := Replayed{d.GUID, RefOf(item.Hook), d.FirstAt, d.Name(), item.Outcome, item.Result.Code, ""}
		if item.Result.Err != nil {
			row.Error = item.Result.Err.Error()
		}
		r.Deliveries = append(r.Deliveries, row)
		counts[item.Outcome]++
	}
	r.Replayed, r.Failed, r.Unsent, r.Unsaved = counts[replay.Replayed], counts[replay.Failed], counts[replay.Unsent], counts[replay.Unsaved]
	return r
}

// Text writes a line for each delivery, and the counts.
func (r Replay) Text(p *Page) {
	words := map[replay.Outcome]string{
		replay.Replayed: "replayed", replay.Failed: "failed: ", replay.Unsent: "not sent",
		replay.Unsaved: "its payload is not saved", replay.Settled: "already settled, so not sent",
	}
	if r.DryRun {
		words[replay.Unsent] = "would be sent"
	}
	for _, d := range r.Deliveries {
		p.Row(d.GUID, d.Time.String(), d.Hook.String(), d.Event, words[d.Outcome]+d.Error)
	}
	if r.DryRun {
		p.Line("Dry run: %s would be sent to %s; %d not saved.", text.Count(r.Unsent, "payload"), r.To, r.Unsaved)
	} else {
		p.Line("%d replayed to %s, %d failed, %d not sent, %d not saved.", r.Replayed, r.To, r.Failed, r.Unsent, r.Unsaved)
	}
}
