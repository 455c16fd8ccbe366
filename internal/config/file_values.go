package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hookmend/hookmend/internal/base/dburl"
)

// dollarSign matches $$, a whole ${NAME}, or the start of one that is malformed. Any other $ is itself, as in SQL's $1.
var dollarSign = regexp.MustCompile(`\$\$|\$\{([A-Za-z_]\w*)\}|\$\{`)

// unbracedVariable matches a value that is, or a path that starts with, $NAME or $(NAME).
// Taken as text, it would be a secret that anyone can guess, or a new ledger of that name.
var unbracedVariable = regexp.MustCompile(`^\$\(?[A-Z][A-Z0-9_]+\)?(/|$)`)

var errMalformedVariable = errors.New("write a variable as ${NAME}, and a dollar sign as $$")

// expand replaces each ${NAME}. What a variable holds is never expanded again, nor read as YAML.
// A variable that is empty counts as unset: it would turn a filter or an alert off without a word.
func expand(value string, getenv func(string) string) (string, error) {
	if unbracedVariable.MatchString(value) {
		return "", errMalformedVariable
	}
	var mistake error
	expanded := dollarSign.ReplaceAllStringFunc(value, func(match string) string {
		switch match {
		case "$$":
			return "$"
		case "${":
			mistake = errMalformedVariable
			return ""
		}
		name := match[2 : len(match)-1]
		content := strings.TrimSpace(getenv(name))
		if content == "" {
			mistake = fmt.Errorf("the variable %s is not set, or is empty", name)
		}
		return content
	})
	return strings.TrimSpace(expanded), mistake
}

// resolve returns an entry's values with their variables filled in, and their paths made relative to the file.
func (f *File) resolve(e entry, kind pathKind, getenv func(string) string) ([]string, error) {
	texts := make([]string, len(e.texts))
	for i, raw := range e.texts {
		if kind != notAPath && strings.HasPrefix(raw, "~/") {
			raw = "${HOME}" + raw[1:]
		}
		value, err := expand(raw, getenv)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.placeOf(e), err)
		}
		texts[i] = f.relativeToFile(value, kind)
	}
	return texts, nil
}

func (f *File) relativeToFile(value string, kind pathKind) string {
	folder := filepath.Dir(f.Path)
	switch {
	case value == "", kind == notAPath, filepath.IsAbs(value):
		return value
	case kind == filePath:
		return filepath.Join(folder, value)
	case isReceiptsMode(value):
		return value
	}
	where, err := dburl.ParseIn(folder, value)
	if err != nil || where.Engine != dburl.SQLite {
		return value // opening it reports any mistake
	}
	return where.Path
}
