package console

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const deliveriesOnAPage = 50

type deliveriesPage struct {
	Filter    filter
	Search    string
	States    []string
	Receivers []string
	// Mistake, or else Choices and IsUnresolved, take the place of the list.
	Mistake      string
	Choices      []link
	IsUnresolved bool

	Rows         []view.Item
	Unsearchable view.Unsearchable
	OlderURL     string
	IsFirstPage  bool
	Actions      []link
}

func (deliveriesPage) title() string { return "Deliveries" }

func (c *Console) deliveries(v *visit) (deliveriesPage, error) {
	f := filterOf(v.URL.Query())
	words := strings.Trim(text.Clean(v.URL.Query().Get("q")), " \"'`<>")
	p := deliveriesPage{
		Filter: f,
		Search: cmp.Or(words, f.Get("subject"), f.Get("repo")),
		States: []string{"delivered", "recovered", "pending", "gap", "pending,gap", "skipped", "dismissed"},
	}
	if state := f.Get("state"); state != "" && !slices.Contains(p.States, state) {
		p.States = append(p.States, state)
	}
	for _, receiver := range firstOf(v.snapshot.Receivers, listedReceivers) {
		if receiver.Name != "" {
			p.Receivers = append(p.Receivers, receiver.Name)
		}
	}
	slices.Sort(p.Receivers)

	var err error
	switch {
	case words != "":
		err = c.resolveSearch(v, &p)
	case v.URL.Query().Has("q"):
		err = redirection{to: f.Link("deliveries")} // a form sends its empty fields too, which clutter a link
	default:
		err = c.listDeliveries(v, &p)
	}
	if usage.Is(err) {
		v.status = http.StatusBadRequest
		p.Mistake = sentence(strings.TrimPrefix(err.Error(), "--"))
		return p, nil
	}
	return p, err
}

func (c *Console) resolveSearch(v *visit, p *deliveriesPage) (err error) {
	p.Choices, err = c.search(v, p.Search, p.Filter)
	if err == nil && len(p.Choices) == 1 {
		return redirection{to: p.Choices[0].URL}
	}
	p.IsUnresolved = true
	return err
}

func (c *Console) listDeliveries(v *visit, p *deliveriesPage) error {
	query, err := p.Filter.parse(v)
	if err != nil {
		return err
	}
	after, err := parseCursor(v.URL.Query().Get("after"))
	if err != nil {
		return err
	}
	list, err := v.snapshot.Chosen.ListDeliveries(v.Context(), query, ledger.Now())
	if err != nil {
		return err
	}
	found, err := list.Page(v.Context(), after, deliveriesOnAPage)
	if err != nil {
		return err
	}
	p.Rows = v.visibleRows(found.Deliveries)
	p.IsFirstPage = after == ledger.Cursor{}
	if found.More {
		p.OlderURL = p.Filter.Link("deliveries", "after", formatCursor(found.Next))
	}
	p.Actions = bulkActions(v, p.Filter, found.Deliveries)
	p.Unsearchable, err = list.Unsearchable(v.Context())
	return err
}

// visibleRows removes what only an admin may read.
func (v *visit) visibleRows(rows []view.Item) []view.Item {
	if v.isAdmin() {
		return rows
	}
	for i := range rows {
		rows[i].Subject = ""
		rows[i].URL = ""
		if rows[i].State == ledger.StateDismissed {
			rows[i].Reason = "" // it is the note, which can say anything
		}
	}
	return rows
}

// bulkActions offers what can be done for some row of the page. The action itself takes every match of the filter.
func bulkActions(v *visit, f filter, rows []view.Item) (offered []link) {
	for _, kind := range []ledger.ActionKind{ledger.ActionReplay, ledger.ActionRebuild, ledger.ActionRedeliver, ledger.ActionDismiss, ledger.ActionUndo} {
		if slices.ContainsFunc(rows, func(d view.Item) bool { return slices.Contains(act.KindsFor(d), kind) }) {
			offered = append(offered, actionLink(kind, f))
		}
	}
	if len(rows) > 0 && len(v.snapshot.eventDestinations()) > 0 {
		offered = append(offered, actionLink(ledger.ActionResend, f))
	}
	return offered
}

func actionLink(kind ledger.ActionKind, f filter) link {
	return link{Label: wordsByKind[kind].Button + "…", URL: f.Link("actions/new", "do", string(kind))}
}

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
	isKnown, err := c.Ledger.HasGUID(v.Context(), guid)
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
	parsed, _, parseErr := usage.ParseRepository("repo", words)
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
	if v.isAdmin() {
		known, err := c.Ledger.KnownSubjects(v.Context(), candidates)
		if err != nil {
			return nil, err
		}
		for _, about := range firstOf(known, listedChoices) {
			choices = append(choices, link{Label: string(about), URL: rest.Link("deliveries", "subject", string(about))})
		}
	}
	return firstOf(choices, listedChoices), nil
}
