package report_test

import (
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAPayloadCannotSteerATerminal(t *testing.T) {
	var out strings.Builder
	want.NoError(t, report.WritePayload(&out, []byte("{\r\n\t\"é\": \"\x1b[2J \u009b \u202e \x7f \x9b\"}\n")))
	want.Equal(t, "printed", out.String(), "{\n\t"+`"é": "\u001b[2J \u009b \u202e \u007f `+"\ufffd\"}\n")
}
