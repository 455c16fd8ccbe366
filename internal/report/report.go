// Package report turns what hookmend knows into text for people and JSON for
// scripts. Each document is one struct: its JSON fields are a promise, and its
// Text method is free to change.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Document is a command's result.
type Document interface{ Text(*Page) }

// Page collects plain text. Whatever is written to it is stripped of control characters.
type Page struct {
	Now ledger.Time
	// LedgerFlag is what a suggested command needs to find the same ledger, if anything.
	LedgerFlag string

	out   strings.Builder
	table *tabwriter.Writer
}

// Write prints a document as JSON, or as text by way of page.
func Write(w io.Writer, document Document, asJSON bool, page *Page) error {
	if asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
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

func (p *Page) command(words string) string { return "hookmend " + words + p.LedgerFlag }

// when writes a time with its distance from now.
func (p *Page) when(t ledger.Time) string {
	if t > p.Now {
		return fmt.Sprintf("%s (in %s)", t, text.Span(t.Sub(p.Now)))
	}
	return fmt.Sprintf("%s (%s ago)", t, text.Span(p.Now.Sub(t)))
}

// Lines returns an error's lines, or none.
func Lines(err error) []string {
	if err == nil {
		return []string{}
	}
	return strings.Split(err.Error(), "\n")
}
