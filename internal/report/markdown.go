package report

import (
	"strings"

	"github.com/hookmend/hookmend/internal/base/text"
)

// codeSpan keeps words from elsewhere literal in Markdown: no emphasis, HTML, link or mention works inside one.
// It is not for the cell of a table, where renderers disagree about a | in a code span.
func codeSpan(words string) string {
	words = strings.TrimSpace(text.Clean(words))
	fence := "`"
	for strings.Contains(words, fence) {
		fence += "`"
	}
	if fence == "`" && words != "" {
		return fence + words + fence
	}
	return fence + " " + words + " " + fence
}
