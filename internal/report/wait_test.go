package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
)

func manyChecks(n int, conclusion string) wait.Result {
	result := wait.Result{Form: wait.ForChecks, Subject: "acme/api", Outcome: wait.Pending, Commit: "abcdef012345"}
	for i := range n {
		result.Checks = append(result.Checks, wait.Check{Name: fmt.Sprint("\x1b[31mjob\n", i), Conclusion: conclusion, URL: strings.Repeat("u", 70)})
	}
	return result
}

func TestALiveListFitsTheTerminalAndErasesItself(t *testing.T) {
	var terminal strings.Builder
	list := report.LiveList{Terminal: &terminal, Size: func() (int, int) { return 60, 5 }}
	list.Show(manyChecks(30, "success"))
	want.Equal(t, "lines", strings.Count(terminal.String(), "\n"), 4)
	want.Text(t, terminal.String(), "checks of acme/api at abcdef0 (30 passed)", "success  [31mjob 1 ", "u…\n", "and 28 more")
	want.NoText(t, terminal.String(), "\x1b[31m")

	terminal.Reset()
	list.Clear()
	list.Clear()
	want.Equal(t, "what erases it", terminal.String(), "\x1b[4F\x1b[J")
}

func TestAResultStaysShortHoweverManyChecksFail(t *testing.T) {
	var out strings.Builder
	want.NoError(t, report.Write(&out, report.Wait{Result: manyChecks(500, "failure")}, false, &report.Page{}))
	want.Between(t, "bytes", out.Len(), 1, 2500)
	want.Text(t, out.String(), "(500 failed)", "and 480 more")
}
