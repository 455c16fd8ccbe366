package console

import (
	"bytes"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// longestText bounds one piece of text from elsewhere, and so the size of a page.
const longestText = 300

// templates are parsed on first use, so that other commands do not pay for them.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(report.PageFuncs).Funcs(template.FuncMap{
		"clean":    func(s string) string { return text.Clip(text.Clean(s), longestText) },
		"lines":    func(s string) []string { return strings.FieldsFunc(s, func(r rune) bool { return r == '\n' }) },
		"sentence": sentence,
		"capital":  capital,
		"segment":  url.PathEscape,
		"count":    text.Count,
		"clock":    func(t ledger.Time) string { return t.UTC().Format("Jan 2 15:04:05") },
		"typed":    typedTime,
		"relative": relative,
	}).ParseFS(files, "templates/*.html"))
})

// relative says how far a time is from now. It counts in minutes, so that a page does not flicker as it refreshes.
func relative(t ledger.Time) string {
	distance := t.Sub(ledger.Now())
	rounded := text.Span(distance.Abs().Truncate(time.Minute))
	if distance.Abs() < time.Minute {
		rounded = "under a minute"
	}
	switch {
	case t == 0:
		return "never"
	case distance > 0:
		return "in " + rounded
	}
	return rounded + " ago"
}

// capital starts a clause with a capital letter, unless it starts with the name of a repository or a hook.
func capital(clause string) string {
	firstWord, rest, _ := strings.Cut(clause, " ")
	if clause == "" || strings.Contains(firstWord, "/") || strings.HasPrefix(rest, "hook ") {
		return clause
	}
	first, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(first)) + clause[size:]
}

func sentence(clause string) string { return strings.TrimSuffix(capital(clause), ".") + "." }

// content is the part of a page that is its own.
type content interface{ title() string }

// frame is what a template gets: what every page has, and the page's own content.
type frame struct {
	Page    content
	Title   string
	Verdict report.Verdict
	AsOf    ledger.Time
	// User has signed in, and is also the Actor if an admin. IsShutOut is set for a visitor who may be told only the Verdict's title.
	User, Actor string
	IsShutOut   bool
	// Root and Here are the URLs of the overview and of this page.
	Root, Here, SignInURL string
	Template              string
	// IsLive makes the script refresh the page.
	IsLive bool
	// MayHaveSession is set for a visitor who came from another site, since a browser holds back a strict cookie then.
	MayHaveSession bool
}

// page serves a template with the content that build returns.
func page[T content](c *Console, name string, build func(*visit) (T, error)) http.Handler {
	return c.handle(func(v *visit) error {
		built, err := buildWhenFree(c, v, build)
		if err != nil {
			return err
		}
		return c.render(v, name, built)
	})
}

// buildWhenFree waits until fewer than mostAtOnce pages are being built.
func buildWhenFree[T content](c *Console, v *visit, build func(*visit) (T, error)) (built T, err error) {
	select {
	case c.building <- struct{}{}:
		defer func() { <-c.building }()
		return build(v)
	case <-v.Context().Done():
		return built, v.Context().Err()
	}
}

func (c *Console) render(v *visit, name string, built content) error {
	f := frame{
		Page:           built,
		Title:          built.title(),
		Verdict:        report.Verdict{Level: report.LevelPerson, Title: "State unknown", Sentence: "The ledger cannot be read."},
		AsOf:           ledger.Now(),
		User:           v.user,
		Actor:          v.actor,
		IsShutOut:      c.isShutOut(v),
		Root:           v.root(),
		Here:           v.here(),
		SignInURL:      signInURL(v.here()),
		Template:       name,
		IsLive:         v.Method == http.MethodGet && name != "confirm" && (name != "sign-in" || c.isShutOut(v)),
		MayHaveSession: v.user == "" && v.Header.Get("Sec-Fetch-Site") == "cross-site",
	}
	if v.snapshot != nil {
		f.Verdict = report.VerdictOf(c.problems(v.snapshot), v.snapshot.Time)
		f.AsOf = v.snapshot.Time
	}
	if f.IsShutOut {
		f.Verdict.Sentence = ""
	}
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name+".html", f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = html.WriteTo(v.w) // the client may have gone
	return nil
}

// problems adds the process's own problem to the ledger's.
func (c *Console) problems(current *snapshot) []view.Problem {
	if c.Unready == nil {
		return current.Problems
	}
	err := c.Unready()
	if err == nil {
		return current.Problems
	}
	return slices.Concat([]view.Problem{{Kind: view.ProblemNotReady, Cause: err.Error()}}, current.Problems)
}

// pager is the way to the other pages of a long list. A URL is empty if there is no such page.
type pager struct {
	First, Last, Total int // counting from 1
	Previous, Next     string
}

// pageNumber counts from 1.
func (v *visit) pageNumber() int {
	number, err := strconv.ParseInt(v.URL.Query().Get("page"), 10, 32)
	if err != nil {
		return 1
	}
	return max(int(number), 1)
}

// hereWith is the page's own URL with one parameter set.
func (v *visit) hereWith(name, value string) string {
	query := v.URL.Query()
	query.Set(name, value)
	return "." + v.URL.EscapedPath() + "?" + query.Encode()
}

// pageOf returns the part of a list that the visit asks for, or the last part if the list has since become shorter.
func pageOf[T any](v *visit, items []T, size int) ([]T, pager) {
	number := min(v.pageNumber(), max((len(items)+size-1)/size, 1))
	start := (number - 1) * size
	shown := firstOf(items[start:], size)
	p := pager{First: start + 1, Last: start + len(shown), Total: len(items)}
	if number > 1 {
		p.Previous = v.hereWith("page", strconv.Itoa(number-1))
	}
	if p.Last < p.Total {
		p.Next = v.hereWith("page", strconv.Itoa(number+1))
	}
	return shown, p
}
