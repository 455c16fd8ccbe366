package metrics

import (
	"cmp"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
)

// mostReceivers bounds the receiver label. The rest are counted together as otherReceivers.
const (
	mostReceivers  = 50
	otherReceivers = "(other)"
)

// removedAfter is how long a receiver may go without a run before it is taken to have left its file.
// The rule HookmendReceiverNotSucceeding has the same limit.
const removedAfter = 72 * time.Hour

// addReceivers adds series for each named receiver. A ledger without any gets none.
func (s *Snapshot) addReceivers(receivers []ledger.ReceiverRun, sums health.Sums, now ledger.Time) {
	shown := min(len(receivers), mostReceivers)
	for _, run := range receivers[:shown] {
		s.addReceiver(run, sums[run.Name], now)
	}
	others := receivers[shown:]
	if len(others) == 0 {
		return
	}
	var sum health.Sum
	for _, run := range others {
		sum.Add(sums[run.Name])
	}
	run := longestWithoutSuccess(others, now)
	run.Name = otherReceivers
	s.addReceiver(run, sum, now)
}

// longestWithoutSuccess picks the run that is most worth an alert. A removed receiver must not hide one that is failing.
func longestWithoutSuccess(receivers []ledger.ReceiverRun, now ledger.Time) ledger.ReceiverRun {
	removed := func(run ledger.ReceiverRun) bool { return run.EndedAt > 0 && now.Sub(run.EndedAt) > removedAfter }
	current := slices.DeleteFunc(slices.Clone(receivers), removed)
	if len(current) == 0 {
		return receivers[0]
	}
	return slices.MinFunc(current, func(a, b ledger.ReceiverRun) int { return cmp.Compare(a.SucceededAt, b.SucceededAt) })
}

func (s *Snapshot) addReceiver(run ledger.ReceiverRun, sum health.Sum, now ledger.Time) {
	gauge := func(name, help string, value float64) {
		s.gauge("receiver_"+name, help, value, label{name: "receiver", value: run.Name})
	}
	gauge("last_success_timestamp_seconds", "When a run of the receiver last ended without errors; 0 before the first.", run.SucceededAt.Sub(0).Seconds())
	gauge("last_run_timestamp_seconds", "When a run of the receiver last ended; 0 before the first.", run.EndedAt.Sub(0).Seconds())
	gauge("hooks_down", "The receiver's hooks that are down.", float64(sum.Down))
	gauge("pending_deliveries", "The receiver's pending deliveries.", float64(sum.Pending))
	gauge("earliest_expiry_seconds", "Time until the receiver's first pending delivery expires; +Inf with none.", secondsToExpiry(sum, now))
	gauge("open_gaps", "The receiver's open gaps.", float64(sum.Gaps))
}
