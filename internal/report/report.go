// Package report renders results as text for people, JSON for scripts and an HTML page.
// It reads nothing and decides nothing. Most documents are a result of package view or act with a Text
// method added, so a conversion makes one: report.Gaps(gaps). Their text is free to change.
package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Document is a command's result.
type Document interface{ Text(*Page) }

// Page collects plain text. Whatever is written to it is stripped of control characters.
type Page struct {
	Now ledger.Time
	// These let a suggested command find the same ledger. Each is empty, or starts with a space.
	LedgerFlag     string // repeats a --ledger that was typed
	ConfigFlag     string // repeats the --config that is in use
	FileLedgerFlag string // names that file's ledger, for a command that must run without the file

	out   strings.Builder
	table *tabwriter.Writer
}

// Write prints a document as JSON, or as text by way of page.
func Write(w io.Writer, document Document, asJSON bool, page *Page) error {
	if asJSON {
		encoder := text.JSONEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(document)
	}
	document.Text(page)
	page.endTable()
	_, err := io.WriteString(w, page.out.String())
	return err
}

// Line writes one line.
func (p *Page) Line(format string, args ...any) {
	p.endTable()
	p.out.WriteString(text.Clean(fmt.Sprintf(format, args...)) + "\n")
}

// Row writes one row of a table, which ends at the next Line.
func (p *Page) Row(cells ...string) {
	if p.table == nil {
		p.table = tabwriter.NewWriter(&p.out, 0, 0, 2, ' ', 0)
	}
	for i, cell := range cells {
		cells[i] = text.Clean(cell)
	}
	fmt.Fprintln(p.table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p *Page) endTable() {
	if p.table != nil {
		_ = p.table.Flush() // into memory
		p.table = nil
	}
}

// field writes a labelled line under a heading.
func (p *Page) field(label, format string, args ...any) {
	p.Line("  %-10s %s", label, fmt.Sprintf(format, args...))
}

// countField writes a field that is a number with some words after it, unless the number is zero.
func (p *Page) countField(label string, n int, format string, args ...any) {
	if n > 0 {
		p.field(label, "%d%s", n, fmt.Sprintf(format, args...))
	}
}

// countLine writes a line whose one verb takes a number, unless the number is zero.
func (p *Page) countLine(format string, n int) {
	if n > 0 {
		p.Line(format, n)
	}
}

// command completes a suggested command that is about no hook in particular.
func (p *Page) command(words string) string { return "hookmend " + words + p.ConfigFlag + p.LedgerFlag }

// hookCommand completes what hook.Suggest returned. A named receiver's command already has its file.
func (p *Page) hookCommand(hook view.HookRef, words string) string {
	if hook.Receiver != "" {
		return "hookmend " + words + p.LedgerFlag
	}
	return "hookmend " + words + cmp.Or(p.LedgerFlag, p.FileLedgerFlag)
}

func (p *Page) suggest(hook view.HookRef, command string, args ...string) string {
	return p.hookCommand(hook, hook.Suggest(command, args...))
}

// when writes a time with its distance from now.
func (p *Page) when(t ledger.Time) string {
	if t > p.Now {
		return fmt.Sprintf("%s (in %s)", t, text.Span(t.Sub(p.Now)))
	}
	return fmt.Sprintf("%s (%s ago)", t, text.Span(p.Now.Sub(t)))
}

// ConsoleLink is what the console command prints when it starts.
type ConsoleLink struct {
	URL string `json:"sign_in_url"`
}

// Text writes the link on a line of its own, so that a terminal can open it.
func (c ConsoleLink) Text(p *Page) {
	p.Line("The console is running. This link signs you in, once:")
	p.Line("%s", c.URL)
	p.Line("Ctrl-C stops it.")
}
