package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
)

// How much of what was withheld is put into words. The JSON has more.
const (
	mostWithheldEntries = 20
	mostRefsInFull      = 10
	mostSubjectsInALine = 50
	mostCommitsInALine  = 12
	mostPathsInALine    = 10
	longestPath         = 200
)

// WithheldWords is how every screen and message speaks of the stale events about one subject, or about several.
type WithheldWords struct {
	Of      view.WithheldSubject // the first, if there are many
	What    string
	Details []string
	Command string
}

// Label is a word or two for what became of the events.
func (w WithheldWords) Label() string {
	if w.Of.SentLate {
		return "sent late"
	}
	return "withheld"
}

// Recipient names the hook or the destination.
func (w WithheldWords) Recipient() string {
	if w.Of.Destination != "" {
		return "destination " + w.Of.Destination
	}
	return w.Of.Hook.Label()
}

// WordWithheld returns the words, and how many subjects they leave out. literal is applied to each piece of text from elsewhere.
func WordWithheld(withheld view.Withheld, literal func(string) string) (entries []WithheldWords, leftOut int) {
	type key struct {
		hook               int64
		destination, event string
		subject            subject.Subject
		sentLate           bool
	}
	leftOut = withheld.MoreSubjects
	refsInFull := 0
	for _, alike := range group.By(withheld.Subjects, func(s view.WithheldSubject) key {
		k := key{hook: s.Hook.ID, destination: s.Destination, event: s.Event, sentLate: s.SentLate}
		if s.Event == "push" && refsInFull < mostRefsInFull {
			k.subject = s.Subject
			refsInFull++
		}
		return k
	}) {
		switch {
		case len(entries) == mostWithheldEntries:
			leftOut += len(alike)
		case alike[0].Event == "push" && len(alike) == 1:
			entries = append(entries, wordPushes(alike[0], literal))
		default:
			entries = append(entries, wordOtherEvents(alike, literal))
		}
	}
	return entries, leftOut
}

func wordOtherEvents(alike []view.WithheldSubject, literal func(string) string) WithheldWords {
	var (
		names []string
		count int
	)
	for _, s := range alike {
		names = append(names, literal(cmp.Or(string(s.Subject), "an unknown subject")))
		count += s.Count
	}
	mostNames := mostNamesInALine
	if subject.CanUndoWork(alike[0].Event) {
		mostNames = mostSubjectsInALine
	}
	words := WithheldWords{Of: alike[0], What: text.Count(count, literal(alike[0].Event)+" event") + " of " + text.Some(names, mostNames)}
	switch {
	case alike[0].SentLate:
		words.Details = []string{"a newer event had already arrived, so the receiver may now have an old title and old labels"}
	case alike[0].Event == "push":
		words.Details = []string{"for their commits, paths and commands, see withheld_subjects in the JSON of reconcile or report"}
	}
	return words
}

func wordPushes(s view.WithheldSubject, literal func(string) string) WithheldWords {
	short := func(commit string) string {
		if subject.IsNoCommit(commit) {
			return "a deletion"
		}
		return literal(cmp.Or(commit[:min(len(commit), 7)], "unknown"))
	}
	commits := make([]string, s.Count)
	for i, commit := range s.Commits {
		commits[i] = short(commit)
	}
	ofCommits := "commits: " + text.Some(commits, mostCommitsInALine)
	if s.NewestCommit != "" {
		ofCommits += "; newest known to have arrived: " + short(s.NewestCommit)
	}
	ofPaths := "paths that no later push is known to have touched: " + listPaths(s.UntouchedPaths, literal)
	if s.UnreadPushes > 0 && len(s.UntouchedPaths) > 0 {
		ofPaths += fmt.Sprintf(" (hookmend has not read %s to the repository)", text.Count(s.UnreadPushes, "later push"))
	}
	if s.CatchUpGUID != "" {
		ofPaths, s.Command = "the catch-up "+literal(s.CatchUpGUID)+" makes up for them", ""
	}
	return WithheldWords{
		Of: s, What: text.Count(s.Count, "push") + " to " + literal(cmp.Or(string(s.Subject), "an unknown ref")),
		Details: []string{ofCommits, ofPaths}, Command: s.Command,
	}
}

func listPaths(paths []string, literal func(string) string) string {
	listed := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return path == subject.AnyPath })
	isPartial := len(listed) < len(paths)
	listed = subject.ShortenPaths(listed, func(paths []string) bool { return len(paths) <= mostPathsInALine })
	for i, path := range listed {
		listed[i] = literal(text.Clip(path, longestPath))
		if strings.HasSuffix(path, "/") {
			listed[i] = "some in " + listed[i]
		}
	}
	switch {
	case isPartial && len(listed) == 0:
		return "possibly any, since the files are not on record"
	case isPartial:
		return text.Some(listed, mostPathsInALine) + ", and maybe others"
	}
	return cmp.Or(text.Some(listed, mostPathsInALine), "none")
}

// SendAnyway introduces the Command of WithheldWords.
const SendAnyway = "to send them anyway, and then the newest push"

// commandOf adds the flags that find the same ledger.
func (p *Page) commandOf(w WithheldWords) string {
	words := strings.TrimPrefix(w.Command, "hookmend ")
	if w.Of.Destination != "" {
		return p.command(words)
	}
	return p.hookCommand(w.Of.Hook, words)
}

// withheldFields writes under a hook's heading.
func (p *Page) withheldFields(withheld view.Withheld) {
	entries, leftOut := WordWithheld(withheld, text.Clean)
	for _, w := range entries {
		if w.Of.Destination != "" {
			w.What += ", at " + w.Recipient()
		}
		p.field(w.Label(), "%s", w.What)
		for _, detail := range w.Details {
			p.field("", "%s", detail)
		}
		if w.Command != "" {
			p.field("", "%s: %s", SendAnyway, p.commandOf(w))
		}
	}
	if leftOut > 0 {
		p.field("withheld", "events of %s; see --json, or hookmend deliveries --state skipped", text.Count(leftOut, "more subject"))
	}
}

func (m Postmortem) writeWithheld(p *Page) {
	entries, leftOut := WordWithheld(m.Withheld, codeSpan)
	if len(entries) == 0 {
		return
	}
	p.heading("## Withheld, or sent out of order")
	for _, w := range entries {
		p.Line("- %s, %s: %s", codeSpan(w.Recipient()), w.Label(), w.What)
		for _, detail := range w.Details {
			p.Line("  - %s", detail)
		}
		if w.Command != "" {
			p.Line("  - %s: %s", SendAnyway, codeSpan(p.commandOf(w)))
		}
	}
	if leftOut > 0 {
		p.Line("- %s; see `--json`, or choose a shorter time", text.Count(leftOut, "more subject"))
	}
}
