package console

import (
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

// Indenting takes memory for each level of each line: 200 MB for these 20 kB.
func TestADeeplyNestedPayloadIsShownWithoutIndentation(t *testing.T) {
	payload := strings.Repeat("[", 9_999) + strings.Repeat("]", 9_999)
	want.Equal(t, "shown as it is", startOfPayload([]byte(payload)).Text == payload, true)
}
