package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/wait"
)

// The terminal's commands. With wrapping off, a line takes one row whatever its width, so the list can be erased by counting lines.
const (
	wrappingOff = "\x1b[?7l"
	wrappingOn  = "\x1b[?7h"
	eraseLines  = "\x1b[%dF\x1b[J"
)

// LiveList keeps a pending result up to date on a terminal.
type LiveList struct {
	Terminal io.Writer
	// Size returns the terminal's columns and rows.
	Size func() (columns, rows int)

	drawn int // lines
}

// Show replaces what was shown before.
func (l *LiveList) Show(result wait.Result) {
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
	if l.drawn > 0 {
		fmt.Fprintf(l.Terminal, eraseLines, l.drawn)
	}
	l.drawn = 0
}
