package inbox

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestOnlyRecentFailuresInARowAreLasting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures StoreFailures
		refused := errors.New("permission denied for table hookmend_events")
		for _, err := range []error{refused, refused, nil, refused, refused} {
			failures.note(err)
			want.NoError(t, failures.Lasting())
		}
		failures.note(refused)
		want.Error(t, failures.Lasting(), "permission denied")
		time.Sleep(failureMemory + time.Second)
		want.NoError(t, failures.Lasting())
	})
}
