// Package subject says what an event is about, and which of two events about the same thing is the later. It does no I/O.
//
// A subject is one branch, tag, pull request, issue, run, job, check or release of one repository:
//
//	acme/api@refs/heads/main   acme/api#42   acme/api/runs/123   acme/api/jobs/456   acme/api/checks/7   acme/api/releases/8
package subject

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Subject is written as the package shows. It is empty for an event that has none.
type Subject string

// Kind is the sort of thing that a subject is.
type Kind string

// The kinds of subject. Issues and pull requests share their numbers, so a subject does not tell them apart.
const (
	None    Kind = ""
	Branch  Kind = "branch"
	Tag     Kind = "tag"
	Ref     Kind = "ref" // neither a branch nor a tag
	Number  Kind = "issue or pull request"
	Run     Kind = "run"
	Job     Kind = "job"
	Check   Kind = "check"
	Release Kind = "release"
)

const (
	branchPrefix = "@refs/heads/"
	tagPrefix    = "@refs/tags/"
)

var (
	repositoryShape = regexp.MustCompile(`^[\w.-]{1,100}/[\w.-]{1,100}`)
	// thingShape is what follows the repository. Git allows no space or control character in a ref.
	thingShape = regexp.MustCompile(`^(@refs/[^\x00-\x20\x7f]{1,500}|(#|/runs/|/jobs/|/checks/|/releases/)[1-9]\d{0,18})$`)
)

// Repository is the OWNER/NAME that the subject belongs to.
func (s Subject) Repository() string { return repositoryShape.FindString(string(s)) }

func (s Subject) thing() string { return string(s)[len(s.Repository()):] }

// Ref is the full name of a branch or a tag, such as refs/heads/main.
func (s Subject) Ref() string { return strings.TrimPrefix(s.thing(), "@") }

// IsNoCommit reports whether a push's before or after is the id that stands for a ref that does not exist.
func IsNoCommit(commit string) bool { return strings.Trim(commit, "0") == "" }

// Key is the same for two spellings of one subject. GitHub ignores case in a repository's name, but not in a ref.
func (s Subject) Key() string {
	repository := s.Repository()
	return strings.ToLower(repository) + string(s)[len(repository):]
}

var kindsByPrefix = []struct {
	prefix string
	kind   Kind
}{
	{branchPrefix, Branch}, {tagPrefix, Tag}, {"@", Ref}, {"#", Number},
	{"/runs/", Run}, {"/jobs/", Job}, {"/checks/", Check}, {"/releases/", Release},
}

// Split returns the subject's kind, and its name within the repository: "main" for a branch, "42" for a pull request.
func (s Subject) Split() (kind Kind, name string) {
	thing := s.thing()
	for _, k := range kindsByPrefix {
		if name, found := strings.CutPrefix(thing, k.prefix); found {
			return k.kind, name
		}
	}
	return None, ""
}

// Join makes a subject of OWNER/NAME and what follows it, such as "#42". It returns no subject if either part is malformed.
func Join(repository, thing string) Subject {
	if repository == "" || repositoryShape.FindString(repository) != repository || !thingShape.MatchString(thing) {
		return ""
	}
	if !utf8.ValidString(thing) || strings.HasSuffix(thing, "/") {
		return ""
	}
	return Subject(repository + thing)
}

// pagePaths turns the path of a page on GitHub, after the repository, into what a subject has there.
var pagePaths = []struct {
	path  *regexp.Regexp
	thing string
}{
	{regexp.MustCompile(`^/(?:pull|issues)/(\d+)(?:[/?#].*)?$`), "#$1"},
	{regexp.MustCompile(`^/actions/runs/\d+/job/(\d+)(?:[/?#].*)?$`), "/jobs/$1"},
	{regexp.MustCompile(`^/actions/runs/(\d+)(?:[/?#].*)?$`), "/runs/$1"},
	{regexp.MustCompile(`^/tree/([^?#]+?)/?(?:[?#].*)?$`), branchPrefix + "$1"},
}

// webHost also matches a host without a scheme. It has a dot, which no owner on GitHub has.
var webHost = regexp.MustCompile(`^(https?://[^/]+|[\w-]+(\.[\w-]+)+(:\d+)?)/`)

// checkPage is the page of a check run. Only its host tells it from the subject of a workflow run.
var checkPage = regexp.MustCompile(`^/runs/(\d+)(?:[/?#].*)?$`)

// Parse reads a subject as a person types it. acme/api@main is a branch, and the URL of a pull request, issue, run, job, check or branch works too.
func Parse(typed string) (Subject, error) {
	typed = strings.TrimSpace(typed)
	path := webHost.ReplaceAllString(typed, "")
	repository := repositoryShape.FindString(path)
	thing := path[len(repository):]
	if ref, isRef := strings.CutPrefix(thing, "@"); isRef && !strings.HasPrefix(ref, "refs/") {
		thing = branchPrefix + ref
	}
	if path != typed {
		thing = checkPage.ReplaceAllString(thing, "/checks/$1")
	}
	thing = thingOfPage(thing)
	parsed := Join(repository, thing)
	if parsed == "" {
		return "", errors.New("write OWNER/NAME@BRANCH, OWNER/NAME#NUMBER, OWNER/NAME/runs/ID, or the like for jobs, checks and releases")
	}
	return parsed, nil
}

// thingOfPage returns anything but the path of a known page unchanged.
func thingOfPage(path string) string {
	for _, page := range pagePaths {
		if !page.path.MatchString(path) {
			continue
		}
		thing, err := url.PathUnescape(page.path.ReplaceAllString(path, page.thing))
		if err != nil {
			return ""
		}
		return thing
	}
	return path
}

// ParseRef is Parse for something that can be pushed to.
func ParseRef(typed string) (Subject, error) {
	parsed, _ := Parse(typed)
	if kind, _ := parsed.Split(); kind != Branch && kind != Tag && kind != Ref {
		return "", errors.New("write OWNER/NAME@BRANCH, or OWNER/NAME@refs/tags/TAG")
	}
	return parsed, nil
}
