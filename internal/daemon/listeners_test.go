package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestCallersOfThePublicReadyzShareOneCheckASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checks int
		var ledgerErr error
		mux := http.NewServeMux()
		addPublicProbes(mux, func() error { return nil }, func() error {
			checks++
			return ledgerErr
		})
		ask := func() string {
			answer := httptest.NewRecorder()
			mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/readyz", nil))
			return fmt.Sprint(answer.Code, " ", answer.Body)
		}
		for range 100 {
			go func() { want.Equal(t, "the answer", ask(), "200 ready\n") }()
		}
		synctest.Wait()
		want.Equal(t, "checks", checks, 1)

		ledgerErr = errors.New("db.internal is full")
		time.Sleep(time.Second)
		want.Equal(t, "the answers a second later", ask()+ask(), "503 not ready\n503 not ready\n")
		want.Equal(t, "checks", checks, 2)
	})
}
