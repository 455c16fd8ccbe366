package metrics

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func TestReceiversPastTheLimitShareOneLabelThatShowsTheirWorstRun(t *testing.T) {
	now := ledger.Time(0).Add(100 * time.Hour)
	var receivers []view.Receiver
	for i := range mostReceivers + 10 {
		receivers = append(receivers, view.Receiver{Name: fmt.Sprint("r", i), LastRun: now, LastSuccess: now, Totals: ledger.Totals{Gaps: 1}})
	}
	receivers = append(receivers, view.Receiver{Name: "removed", LastRun: 1000, LastSuccess: 1000}, view.Receiver{Name: "uneasy", LastRun: now, LastSuccess: 5000})

	var samples Samples
	samples.addReceivers(receivers, now)
	file := filepath.Join(t.TempDir(), "metrics")
	want.NoError(t, samples.WriteFile(file))
	written, err := os.ReadFile(file)
	want.NoError(t, err)

	want.Equal(t, "series", strings.Count(string(written), "hookmend_receiver_open_gaps{"), mostReceivers+1)
	want.Text(t, string(written), `open_gaps{receiver="(other)"} 10`+"\n", `last_success_timestamp_seconds{receiver="(other)"} 5`+"\n")
}
