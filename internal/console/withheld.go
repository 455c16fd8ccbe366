package console

import (
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
)

// How many withheld subjects the overview names, and any other page.
const (
	withheldOnOverview = 5
	withheldOnAPage    = 100
)

type withheldList struct {
	Entries []report.WithheldWords
	// NotShown counts subjects. Only an admin is shown any.
	NotShown        int
	User, SignInURL string
}

func (v *visit) listWithheld(withheld view.Withheld) withheldList {
	if !v.isAdmin() {
		return withheldList{NotShown: len(withheld.Subjects) + withheld.MoreSubjects, User: v.user, SignInURL: signInURL(v.here())}
	}
	entries, leftOut := report.WordWithheld(withheld, text.Clean)
	return withheldList{Entries: entries, NotShown: leftOut}
}

// withheldFrom lists what some hooks and destinations were not sent.
func (v *visit) withheldFrom(hooks []*view.Hook, destinations ...string) (withheldList, error) {
	withheld, err := v.snapshot.ReadWithheld(v.Context(), hooks, destinations, withheldOnAPage)
	return v.listWithheld(withheld), err
}
