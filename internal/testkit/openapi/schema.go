package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const jsonType = "application/json"

// checkJSON judges a document by a schema, and names each field that is wrong on a line of its own.
func checkJSON(schema *openapi3.Schema, document []byte) error {
	var value any // the library takes no other form
	if err := json.Unmarshal(document, &value); err != nil {
		return fmt.Errorf("the body is not JSON: %w", err)
	}
	return summarize(schema.VisitJSON(value, openapi3.MultiErrors()))
}

// summarize replaces the library's error, which prints whole schemas and documents, with a short one.
func summarize(err error) error {
	if err == nil {
		return nil
	}
	lines := violations(err)
	slices.Sort(lines)
	return errors.New(strings.Join(slices.Compact(lines), "\n"))
}

// violations flattens the library's tree of errors into lines such as "/issue/state: value must be a string".
func violations(err error) []string {
	var lines []string
	switch err := err.(type) { //nolint:errorlint // The tree is walked one level at a time.
	case openapi3.MultiError:
		for _, each := range err {
			lines = append(lines, violations(each)...)
		}
	case *openapi3.SchemaError:
		if err.Origin != nil && slices.Contains([]string{"allOf", "oneOf"}, err.SchemaField) {
			return violations(err.Origin)
		}
		lines = append(lines, "/"+strings.Join(err.JSONPointer(), "/")+": "+err.Reason)
	case interface{ Unwrap() []error }:
		return violations(openapi3.MultiError(err.Unwrap()))
	case interface{ Unwrap() error }:
		return violations(err.Unwrap())
	default:
		lines = append(lines, err.Error())
	}
	return lines
}
