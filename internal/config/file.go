package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/usage"
)

// maxFileSize is 1 MB.
const maxFileSize = 1 << 20

// File is a configuration file whose keys and types have been checked. Its ${NAME}s have not been read yet.
type File struct {
	// Path is absolute, so that a suggested command works from any folder. name is the path as it was given.
	Path string
	name string

	top          section // the keys that are no section: the ledger
	defaults     section
	receivers    []section
	serve        []section // none, or one
	destinations []section
}

// section is a block of keys.
type section struct {
	name    string
	line    int
	level   level
	entries []entry
}

// entry is a key with its value, or with each value of its list.
type entry struct {
	key   string
	line  int
	texts []string
	// members are the lines of a key that takes a map.
	members []member
}

// member is one NAME: VALUE of a map.
type member struct {
	name, text string
	line       int
}

func (s section) find(key string) (entry, bool) {
	i := slices.IndexFunc(s.entries, func(e entry) bool { return e.key == key })
	if i < 0 {
		return entry{}, false
	}
	return s.entries[i], true
}

// Load reads a configuration file, and checks all that can be checked without the environment.
func Load(path string) (*File, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, usage.Errorf("--config: %w", err)
	}
	f := &File{name: path}
	f.Path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	root, err := f.parse(content)
	if err == nil {
		err = f.checkSize(root)
	}
	if err != nil {
		return nil, usage.Mark(err)
	}
	c := checker{file: f}
	c.readTop(root)
	if err := errors.Join(c.mistakes...); err != nil {
		return nil, usage.Mark(err)
	}
	return f, nil
}

func readFile(path string) (string, error) {
	if strings.Contains(path, "\n") {
		return "", errors.New("it takes the path of a file, not the file's content")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(raw) > maxFileSize {
		return "", fmt.Errorf("%s is larger than 1 MB", path)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	return withPlainIndentation(string(decoded)), err
}

var indentation = regexp.MustCompile(`(?m)^[ \x{a0}]+`)

// withPlainIndentation replaces the no-break spaces that come with text copied from a web page or a chat.
func withPlainIndentation(content string) string {
	return indentation.ReplaceAllStringFunc(content, func(spaces string) string {
		return strings.ReplaceAll(spaces, "\u00a0", " ")
	})
}

func (f *File) parse(content string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(content))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, f.errorf(1, "the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, f.syntaxError(err, content)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, f.errorf(document.Line, "a second document begins here; take out the ---")
		default:
			root = document.Content[0]
		}
	}
}

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line \d+: )?(.*)`)
	// quotedInError could be a secret that starts with * and so looks like an alias.
	quotedInError = regexp.MustCompile(` '[^']{2,}'`)
	// bareVariableInBrackets is a syntax error that looks right: inside [ ] or { }, the brace of ${NAME} needs quotes.
	bareVariableInBrackets = regexp.MustCompile(`[:,-]\s+[\[{][^"'#\n]*\$\{`)
	tabIndent              = regexp.MustCompile(`(?m)^ *\t`)
)

// syntaxError names the two usual causes itself.
func (f *File) syntaxError(err error, content string) error {
	lineAt := func(offset int) int { return 1 + strings.Count(content[:offset], "\n") }
	if found := tabIndent.FindStringIndex(content); found != nil {
		return f.errorf(lineAt(found[0]), "this line is indented with a tab; YAML needs spaces")
	}
	if found := bareVariableInBrackets.FindStringIndex(content); found != nil {
		return f.errorf(lineAt(found[1]), `inside [ ] or { }, put quotation marks around a value with ${NAME}`)
	}
	match := yamlError.FindStringSubmatch(quotedInError.ReplaceAllString(err.Error(), ""))
	line := lineOfSyntaxError(err, content)
	if match == nil {
		return f.errorf(line, "this is not valid YAML")
	}
	return f.errorf(line, "this is not valid YAML: %s", match[1])
}

// lineOfSyntaxError finds the shortest start of the file that has the same error.
// The parser's own line is often that of the enclosing block, which can be far above the mistake.
func lineOfSyntaxError(err error, content string) int {
	lines := slices.Collect(strings.Lines(content))
	return 1 + sort.Search(len(lines)-1, func(last int) bool {
		decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines[:last+1], "")))
		var startErr error
		for startErr == nil {
			startErr = decoder.Decode(&yaml.Node{})
		}
		return startErr.Error() == err.Error() // the parser's errors have no type
	})
}

func (f *File) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.name, line, fmt.Sprintf(format, args...))
}

func (f *File) placeOf(e entry) string { return fmt.Sprintf("%s:%d: %s", f.name, e.line, e.key) }

func (f *File) placeOfSection(kind string, s section) string {
	return strings.TrimSpace(fmt.Sprintf("%s:%d: %s %s", f.name, s.line, kind, s.name))
}

// settingSections are those whose keys also have flags and variables.
func (f *File) settingSections() []section {
	return slices.Concat([]section{f.defaults}, f.receivers, f.serve)
}

// ReceiverNames returns the file's receivers, in its order.
func (f *File) ReceiverNames() []string { return namesOf(f.receivers) }

func namesOf(sections []section) []string {
	names := make([]string, len(sections))
	for i, s := range sections {
		names[i] = s.name
	}
	return names
}

// HasInbox reports whether the file asks for the inbox and the outbox.
func (f *File) HasInbox() bool { return len(f.serve)+len(f.destinations) > 0 }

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
