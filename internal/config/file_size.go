package config

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases, merges and defaults can multiply a small file. These bound what it may come to, in bytes of memory, roughly.
const (
	largestWrittenOut = 16 << 20
	costOfValue       = 80
	costOfSection     = 4000
)

// sizeLimit measures a file as it would be with all of them written out. It stops at the limit, so an alias of itself ends too.
type sizeLimit struct{ used int }

// checkSize refuses a file before anything is built from it.
func (f *File) checkSize(root *yaml.Node) error {
	var limit sizeLimit
	line := limit.add(root)
	if line == 0 {
		line = limit.addSections(root)
	}
	if line > 0 {
		return f.errorf(line, "the file is too large once its aliases, merges and defaults are written out")
	}
	return nil
}

// add returns the line on which the limit is passed, or zero.
func (s *sizeLimit) add(node *yaml.Node) (line int) {
	values := 1 + strings.Count(node.Value, ",") + strings.Count(node.Value, "\n")
	s.used += len(node.Value) + values*costOfValue
	if s.used > largestWrittenOut || node.Kind == yaml.AliasNode && s.add(node.Alias) > 0 {
		return node.Line
	}
	for _, child := range node.Content {
		if line := s.add(child); line > 0 {
			return line
		}
	}
	return 0
}

// addSections counts each receiver and destination, and the defaults again for each receiver.
func (s *sizeLimit) addSections(root *yaml.Node) (line int) {
	quiet := checker{file: &File{}} // The real reading tells of mistakes.
	top := map[string]*yaml.Node{"defaults": {}}
	for _, p := range quiet.pairs(root, "", 0) {
		top[p.key] = p.value
	}
	for _, key := range []string{"receivers", "destinations"} {
		if top[key] == nil {
			continue
		}
		for _, section := range quiet.pairs(top[key], "", 0) {
			s.used += costOfSection
			if s.used > largestWrittenOut || key == "receivers" && s.add(top["defaults"]) > 0 {
				return section.line
			}
		}
	}
	return 0
}
