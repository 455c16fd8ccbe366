package report

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"unicode"
)

// WritePayload prints a payload and a final newline. Characters that could steer a terminal
// are written as JSON escapes, so the values stay the same wherever the output goes.
func WritePayload(w io.Writer, payload []byte) error {
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	for _, r := range string(bytes.TrimRight(payload, "\r\n")) {
		switch {
		case r == '\r':
			// In JSON it can only be white space.
		case r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			fmt.Fprintf(out, `\u%04x`, r)
		default:
			_, _ = out.WriteRune(r)
		}
	}
	fmt.Fprintln(out)
	return out.Flush()
}
