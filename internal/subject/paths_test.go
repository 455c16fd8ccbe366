package subject_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func pushOfFiles(guid string, at int64, files ...string) subject.Occurrence {
	modified, _ := json.Marshal(files)
	facts := subject.Of("push", fmt.Appendf(nil, `{"commits":[{"modified":%s}]}`, modified))
	facts.ChangedAt = at
	return subject.Occurrence{Facts: facts, GUID: guid}
}

func manyFiles(folder string) (files []string) {
	for i := range 1000 {
		files = append(files, fmt.Sprint(folder, i, ".go"))
	}
	return files
}

func TestAPushKeepsItsPathsInABoundedSpace(t *testing.T) {
	pathsOf := func(payload string) []string { return subject.Of("push", []byte(payload)).Paths.List() }
	want.Equal(t, "every kind of change", pathsOf(`{"commits":[{"added":["c"],"removed":["a"],"message":"m"},{"modified":["b","a",7]}]}`), []string{"a", "b", "c"})
	want.Equal(t, "no list of commits", pathsOf(`{}`), []string{subject.AnyPath})
	want.Equal(t, "a list that GitHub may have cut", pathsOf(`{"commits":[`+strings.Repeat(`{},`, 2047)+`{"added":["a"]}]}`), []string{subject.AnyPath, "a"})
	want.Equal(t, "many files", pushOfFiles("", 0, append(manyFiles("services/api/"), "services/web/a.js", "go.mod")...).Paths.List(),
		[]string{"go.mod", "services/api/", "services/web/"})
	want.Equal(t, "many files at the top", pushOfFiles("", 0, manyFiles("")...).Paths.List(), []string{subject.AnyPath})
}

func TestAPathIsNamedUnlessALaterPushIsKnownToHaveTouchedIt(t *testing.T) {
	untouched := func(withheld subject.Occurrence, arrived ...subject.Occurrence) []string {
		return subject.UntouchedPaths([]subject.Occurrence{withheld}, arrived, "newest")
	}
	withheld := pushOfFiles("withheld", 10, "api/1.go", "web/a.js")
	both := []string{"api/1.go", "web/a.js"}
	want.Equal(t, "a later push", untouched(withheld, pushOfFiles("later", 11, "web/a.js")), both[:1])
	want.Equal(t, "the newest, in the same second", untouched(withheld, pushOfFiles("newest", 10, "web/a.js")), both[:1])
	want.Equal(t, "an earlier push", untouched(withheld, pushOfFiles("earlier", 9, "web/a.js")), both)
	want.Equal(t, "a later push of unknown paths", untouched(withheld, subject.Occurrence{GUID: "newest"}), both)
	huge := pushOfFiles("withheld", 10, manyFiles("api/")...)
	want.Equal(t, "a folder on both sides", untouched(huge, pushOfFiles("newest", 11, slices.Clone(manyFiles("api/"))[1:]...)), []string{"api/"})
}
