package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/wait"
)

// These keep a result short. The JSON has everything.
const (
	mostChecksShown     = 20
	mostCommentLetters  = 4000
	mostCheckNameLength = 80
)

// Wait is the result of a form of wait.
type Wait struct {
	wait.Result
	// Live also lists the checks that have passed.
	Live bool `json:"-"`
}

// Text writes the conclusion, and then only what a reader must act on.
func (w Wait) Text(p *Page) {
	p.Line("%s: %s%s", cmp.Or(strings.ReplaceAll(w.Conclusion, "_", " "), "pending"), w.title(), w.tally())
	w.writeChecks(p)
	for _, name := range w.Missing {
		p.Row("  missing", name)
	}
	switch {
	case w.Conclusion == wait.Conflict:
		p.Line("A merge conflict has kept the pull request's workflows from starting. Merge or rebase, and push again.")
	case w.Conclusion == wait.Dequeued:
		p.Line("The merge queue has thrown it out: %s.", cmp.Or(strings.ReplaceAll(string(w.Reason), "_", " "), "its page says why"))
	case w.Reason != "":
		p.Line("%s", w.Reason.Sentence())
	}
	if w.Comment != nil {
		writeComment(p, *w.Comment)
	}
	if w.URL != "" && w.Form != wait.ForRun {
		p.Line("%s", w.URL)
	}
	if w.Cursor != nil {
		p.Line("cursor: %d", *w.Cursor)
	}
}

func (w Wait) title() string {
	switch {
	case w.Form == wait.ForChecks && w.Commit != "":
		return fmt.Sprintf("checks of %s at %.7s", w.Subject, w.Commit)
	case w.Form == wait.ForChecks:
		return "checks of " + w.Subject
	case w.Comment != nil:
		return w.Subject + " by " + w.Comment.Author
	case w.Outcome == wait.Pending && w.Form != wait.ForRun:
		return fmt.Sprintf("no %s on %s", w.Form, w.Subject)
	case w.Conclusion == wait.Closed:
		return w.Subject + ", without a merge"
	}
	return w.Subject
}

func (w Wait) tally() string {
	if w.Form != wait.ForChecks || len(w.Checks) == 0 {
		return ""
	}
	counts := map[wait.Outcome]int{}
	for _, check := range w.Checks {
		counts[check.Outcome()]++
	}
	var parts []string
	for _, outcome := range []wait.Outcome{wait.Failed, wait.Pending, wait.Passed} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprint(counts[outcome], " ", outcome))
		}
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func (w Wait) writeChecks(p *Page) {
	var shown []wait.Check
	for _, check := range w.Checks {
		// A run that has passed needs no list, whatever became of its jobs.
		if w.Live || (check.Outcome() != wait.Passed && w.Outcome != wait.Passed) {
			shown = append(shown, check)
		}
	}
	for i, check := range shown {
		if i == mostChecksShown && !w.Live {
			p.Line("  and %d more, which --json lists", len(shown)-i)
			return
		}
		p.Row("  "+cmp.Or(check.Conclusion, "pending"), text.Clip(check.Name, mostCheckNameLength), check.URL)
	}
}

// writeComment quotes each line, so that a comment cannot pass for a line of the result.
func writeComment(p *Page, comment wait.Comment) {
	if comment.Path != "" {
		p.Line("on %s", comment.Path)
	}
	whole := strings.TrimSpace(comment.Text)
	clipped := text.Clip(whole, mostCommentLetters)
	for line := range strings.Lines(clipped) {
		p.Line("%s", strings.TrimSpace("> "+line))
	}
	if clipped != whole {
		p.Line("The comment goes on; --json has all of it.")
	}
}

// The terminal's commands. With wrapping off, a line takes one row whatever its width, so the list can be erased by counting lines.
const (
	wrappingOff = "\x1b[?7l"
	wrappingOn  = "\x1b[?7h"
	eraseLines  = "\x1b[%dF\x1b[J"
)

// LiveList keeps a pending result up to date on a terminal. A nil one shows nothing.
type LiveList struct {
	Terminal io.Writer
	// Size returns the terminal's columns and rows.
	Size func() (columns, rows int)

	drawn int // lines
}

// Show replaces what was shown before.
func (l *LiveList) Show(result wait.Result) {
	if l == nil {
		return
	}
	var page strings.Builder
	_ = Write(&page, Wait{Result: result, Live: true}, false, &Page{}) // into memory
	lines := strings.Split(strings.TrimSuffix(page.String(), "\n"), "\n")
	columns, rows := l.Size()
	room := max(rows-1, 2)
	if len(lines) > room {
		hidden := len(lines) - (room - 1)
		lines = append(lines[:room-1], fmt.Sprintf("  and %d more", hidden))
	}
	for i, line := range lines {
		lines[i] = text.Clip(line, max(columns, 2))
	}
	l.Clear()
	fmt.Fprint(l.Terminal, wrappingOff+strings.Join(lines, "\n")+"\n"+wrappingOn)
	l.drawn = len(lines)
}

// Clear erases the list, so that something else can be written in its place.
func (l *LiveList) Clear() {
	if l != nil && l.drawn > 0 {
		fmt.Fprintf(l.Terminal, eraseLines, l.drawn)
		l.drawn = 0
	}
}
