package report_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestResults(t *testing.T) {
	t.Setenv("GITHUB_TOKEN", "HUSH")
	document := json.RawMessage(`{"id": 3800000000000000001, "body": "a\r\n\tb\u001b[2J", "labels": ["x", "<y>"]}`)
	for typed, printed := range map[string]string{
		".id":                                "3800000000000000001\n",
		"select(.id == 3800000000000000000)": "",
		".labels[]":                          "x\n<y>\n",
		"{labels}":                           `{"labels":["x","<y>"]}` + "\n",
		".body":                              "a\n\tb\uFFFD[2J\n",
		".body | tojson":                     `"a\r\n\tb\u001b[2J"` + "\n",
		"1, halt, 2":                         "1\n",
		"env, $ENV.GITHUB_TOKEN":             "{}\nnull\n",
	} {
		var expression report.JQ
		want.NoError(t, expression.Set(typed))
		var out strings.Builder
		want.NoError(t, expression.Print(t.Context(), &out, document))
		want.Equal(t, typed, out.String(), printed)
	}
}

func TestMistakesShowWhenTheFlagIsSet(t *testing.T) {
	for _, typed := range []string{"", ".a |", "nosuch(1)", "$nosuch", "input", `import "a" as $a; $a`} {
		want.Error(t, new(report.JQ).Set(typed))
	}
}
