package source

import (
	"testing"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// A listing drops a fact that has no key, so an action that subject lacks would be passed over without a word.
func TestSubjectKnowsEveryActionThatIsListed(t *testing.T) {
	for _, s := range All {
		for _, action := range s.Actions {
			want.Equal(t, s.Event+" "+action, subject.IsAudited(s.Event, action), true)
		}
	}
}
