package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// JSONEncoder returns an encoder whose output cannot steer a terminal.
func JSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(escapingWriter{to: w})
	encoder.SetEscapeHTML(false)
	return encoder
}

// escapingWriter needs whole characters in each write. An encoder writes a whole document at a time.
type escapingWriter struct{ to io.Writer }

func (w escapingWriter) Write(document []byte) (int, error) {
	_, err := w.to.Write(EscapeInJSON(document))
	if err != nil {
		return 0, err
	}
	return len(document), nil
}

// EscapeInJSON writes as escapes the control characters that JSON allows in a string. The values stay the same.
func EscapeInJSON(document []byte) []byte {
	var escaped []byte
	for {
		i := bytes.IndexFunc(document, isControlThatJSONAllows)
		if i < 0 && escaped == nil {
			return document
		}
		if i < 0 {
			return append(escaped, document...)
		}
		control, size := utf8.DecodeRune(document[i:])
		escaped = append(escaped, document[:i]...)
		escaped = fmt.Appendf(escaped, `\u%04x`, control)
		document = document[i+size:]
	}
}

func isControlThatJSONAllows(r rune) bool {
	return r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

// IsNestedDeeperThan reports whether JSON has more than some levels of objects and arrays. It need not be valid.
func IsNestedDeeperThan(levels int, document []byte) bool {
	depth, inString := 0, false
	for i := 0; i < len(document) && depth <= levels; i++ {
		switch c := document[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
		}
	}
	return depth > levels
}
