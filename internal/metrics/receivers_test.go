package metrics

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
)

func TestReceiversPastTheLimitShareOneLabelThatShowsTheirWorstRun(t *testing.T) {
	now := ledger.Time(0).Add(100 * time.Hour)
	var receivers []ledger.ReceiverRun
	sums := health.Sums{}
	for i := range mostReceivers + 10 {
		name := fmt.Sprint("r", i)
		receivers = append(receivers, ledger.ReceiverRun{Name: name, EndedAt: now, SucceededAt: now})
		sums[name] = health.Sum{Gaps: 1}
	}
	receivers = append(receivers, ledger.ReceiverRun{Name: "removed", EndedAt: 1000, SucceededAt: 1000}, ledger.ReceiverRun{Name: "failing", EndedAt: now, SucceededAt: 5000})

	var snapshot Snapshot
	snapshot.addReceivers(receivers, sums, now)
	file := filepath.Join(t.TempDir(), "metrics")
	want.NoError(t, snapshot.WriteFile(file))
	written, err := os.ReadFile(file)
	want.NoError(t, err)

	want.Equal(t, "series", strings.Count(string(written), "hookmend_receiver_open_gaps{"), mostReceivers+1)
	want.Text(t, string(written), `open_gaps{receiver="(other)"} 10`+"\n", `last_success_timestamp_seconds{receiver="(other)"} 5`+"\n")
}
