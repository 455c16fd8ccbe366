package console

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/view"
)

const (
	longestSearch = 600
	listedChoices = 50
)

var (
	guidShape = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	// hookSettingsURL is a hook's page on GitHub.
	hookSettingsURL = regexp.MustCompile(`/settings/hooks/(\d+)`)
	// pageInRepository is any page of a repository on GitHub.
	pageInRepository = regexp.MustCompile(`^https?://[^/]+/([\w.-]+/[\w.-]+)/`)
	numberShape      = regexp.MustCompile(`^(?i:pr)?\s*#?(\d+)$`)
)

// search returns the pages that the words in the search box can mean. rest is the other filters, which are kept.
func (c *Console) search(v *visit, words string, rest filter) ([]link, error) {
	if len(words) > longestSearch {
		return nil, usage.Errorf("a search has at most %d characters", longestSearch)
	}
	guid := strings.ToLower(words)
	_, isKnown, err := v.snapshot.Directory.ScopeOfGUID(v.Context(), c.Ledger, guid)
	if err != nil {
		return nil, err
	}
	if isKnown || guidShape.MatchString(guid) {
		return []link{{URL: "deliveries/" + url.PathEscape(guid)}}, nil
	}
	if match := hookSettingsURL.FindStringSubmatch(words); match != nil {
		return []link{{URL: rest.Link("deliveries", "hook", match[1])}}, nil
	}
	if about := fullSubject(words); about != "" {
		return []link{{URL: rest.Link("deliveries", "subject", string(about))}}, nil
	}
	if match := pageInRepository.FindStringSubmatch(words); match != nil {
		words = match[1]
	}
	return c.searchNames(v, words, rest)
}

// fullSubject reads a subject that names its repository, such as acme/api#42, "acme/api main" or a URL.
func fullSubject(words string) subject.Subject {
	if repository, thing, hasSpace := strings.Cut(words, " "); hasSpace {
		return subject.Join(repository, subjectSuffixOf(strings.TrimSpace(thing)))
	}
	parsed, _ := subject.Parse(words) // it is empty after an error
	return parsed
}

// subjectSuffixOf reads a number or a branch as what follows the repository in a subject.
func subjectSuffixOf(words string) string {
	if match := numberShape.FindStringSubmatch(words); match != nil {
		return "#" + match[1]
	}
	ref := strings.TrimPrefix(words, "@")
	if strings.HasPrefix(ref, "refs/") {
		return "@" + ref
	}
	return "@refs/heads/" + ref
}

// searchNames looks for a repository of that name, and for a branch or a number in any repository.
func (c *Console) searchNames(v *visit, words string, rest filter) (choices []link, err error) {
	repositories, err := v.snapshot.repositories()
	if err != nil {
		return nil, err
	}
	name := strings.ToLower(words)
	parsed, _, parseErr := config.ParseRepository("repo", words)
	if parseErr == nil {
		name = strings.ToLower(parsed.String())
	}
	if _, isKnown := slices.BinarySearch(repositories, name); isKnown {
		return []link{{URL: rest.Link("deliveries", "repo", name)}}, nil
	}
	var candidates []subject.Subject
	thing := subjectSuffixOf(words)
	for _, repository := range repositories {
		if strings.HasSuffix(repository, "/"+name) {
			choices = append(choices, link{Label: repository, URL: rest.Link("deliveries", "repo", repository)})
		}
		candidates = append(candidates, subject.Subject(repository+thing))
	}
	if v.isSignedIn() {
		known, err := view.KnownSubjects(v.Context(), c.Ledger, candidates)
		if err != nil {
			return nil, err
		}
		for _, about := range firstOf(known, listedChoices) {
			choices = append(choices, link{Label: string(about), URL: rest.Link("deliveries", "subject", string(about))})
		}
	}
	return firstOf(choices, listedChoices), nil
}
