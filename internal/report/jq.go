package report

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/itchyny/gojq"

	"github.com/hookmend/hookmend/internal/text"
)

// ErrJQ marks the failure of an expression on a document.
var ErrJQ = errors.New("--jq")

// JQ is the value of a --jq flag. It is compiled when it is set, so a mistake shows before any work is done.
type JQ struct {
	typed string
	code  *gojq.Code
}

// Set compiles an expression. The compiler is given no environment, files or modules, so an expression cannot read a secret.
func (e *JQ) Set(typed string) error {
	query, err := gojq.Parse(typed)
	if err != nil {
		return err
	}
	code, err := gojq.Compile(query)
	if err != nil {
		return err
	}
	e.typed = typed
	e.code = code
	return nil
}

func (e *JQ) String() string { return e.typed }

// Type names the flag's value in help.
func (*JQ) Type() string { return "expression" }

// IsSet reports whether the flag was given.
func (e *JQ) IsSet() bool { return e.code != nil }

// Print applies the expression to a document's JSON, and writes each result on a line: a string as text, anything else as JSON.
// Without an expression, it writes the whole document on one line.
func (e *JQ) Print(ctx context.Context, w io.Writer, document any) error {
	if !e.IsSet() {
		return text.JSONEncoder(w).Encode(document)
	}
	input, err := decodedJSON(document)
	if err != nil {
		return err
	}
	results := e.code.RunWithContext(ctx, input)
	for {
		result, found := results.Next()
		if !found {
			return nil
		}
		if failure, failed := result.(error); failed {
			return explain(failure)
		}
		if err := printResult(w, result); err != nil {
			return err
		}
	}
}

// decodedJSON keeps numbers as they are written, because GitHub's ids are too long for a float.
func decodedJSON(document any) (any, error) {
	encoded, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var decoded any
	err = decoder.Decode(&decoded)
	return decoded, err
}

// explain returns nil for jq's halt, which only ends the results.
func explain(failure error) error {
	halt, halted := errors.AsType[*gojq.HaltError](failure)
	if halted && halt.ExitCode() == 0 {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrJQ, failure)
}

func printResult(w io.Writer, result any) error {
	if words, isText := result.(string); isText {
		_, err := fmt.Fprintln(w, withoutControls(words))
		return err
	}
	encoded, err := gojq.Marshal(result)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", text.EscapeInJSON(encoded))
	return err
}

// withoutControls keeps a stranger's comment from steering a terminal. Tabs and newlines stay.
func withoutControls(words string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(words, "\r\n", "\n"))
}
