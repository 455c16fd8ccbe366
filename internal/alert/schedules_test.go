package alert_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
)

func TestTheFailureOfASlowScheduleIsResolvedByAnotherOnlyOnceItStopsComing(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		for _, told := range [][]string{nil, {"unreadable firing"}, nil} {
			p.become("", "mistyped")
			p.expect(3*time.Hour, told...)
			p.become("", "api")
			p.expect(3 * time.Hour)
		}
		p.expect(10*time.Hour, "unreadable resolved")
	})
}
