package answer_test

import (
	"testing"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestWhatARowOfTheLogMeans(t *testing.T) {
	everything := []answer.Status{"403", "500", "502", "503", "504", answer.Timeout}
	onlyCodes := everything[:5]
	for _, row := range []struct {
		code   int
		status string
		final  []answer.Status
		kind   answer.Kind
	}{
		{code: 204, status: "OK", final: everything, kind: answer.Taken},
		{code: 200, status: "something new", kind: answer.Unavailable},
		{code: 302, status: "Invalid HTTP Response: 302", kind: answer.Refused},
		{code: 403, status: "Invalid HTTP Response: 403", kind: answer.Refused},
		{code: 403, status: "Invalid HTTP Response: 403", final: onlyCodes, kind: answer.Final},
		{code: 429, status: "Invalid HTTP Response: 429", kind: answer.Unavailable},
		{code: 503, status: "Invalid HTTP Response: 503", kind: answer.Unavailable},
		{code: 502, status: "Invalid HTTP Response: 502", kind: answer.Refused},
		{code: 502, status: "Invalid HTTP Response: 502", final: onlyCodes, kind: answer.Final},
		{code: 502, status: "failed to connect to host", final: everything, kind: answer.Unavailable},
		{code: 500, status: "POST https://ci.example.com giving up after 1 attempt(s): EOF", final: everything, kind: answer.Unavailable},
		{code: 500, status: "POST https://timeout.example.com giving up after 1 attempt(s): EOF", final: everything, kind: answer.Unavailable},
		{code: 500, status: "POST https://ci.example.com giving up after 1 attempt(s): context deadline exceeded", kind: answer.TimedOut},
		{code: 504, status: "timed out", final: onlyCodes, kind: answer.TimedOut},
		{code: 504, status: "timed out", final: everything, kind: answer.Final},
		{code: 504, status: "Invalid HTTP Response: 504", final: []answer.Status{answer.Timeout}, kind: answer.Refused},
	} {
		want.Equal(t, row.status, answer.Classify(answer.FromLog(row.code, row.status), row.final), row.kind)
	}
}

func TestFinalStatusesAsTyped(t *testing.T) {
	for typed, wanted := range map[string]answer.Status{" 403": "403", "Timeout": answer.Timeout, "timed out": answer.Timeout} {
		status, err := answer.ParseStatus(typed)
		want.NoError(t, err)
		want.Equal(t, typed, status, wanted)
	}
	for _, typed := range []string{"", "200", "4xx", "600"} {
		_, err := answer.ParseStatus(typed)
		want.Error(t, err, "from 300 to 599")
	}
}

func TestHangingUpIsARefusal(t *testing.T) {
	want.Equal(t, "kind", answer.Classify(answer.Answer{HungUp: true}, nil), answer.Refused)
}
