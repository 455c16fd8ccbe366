package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/hookmend/hookmend/internal/text"
)

const (
	// mostMistakes are shown at once. Reading stops there.
	mostMistakes = 10
	// deepestMerge bounds how often a key is copied from one << to the next.
	deepestMerge = 10
)

var (
	topKeys = []string{"ledger", "defaults", "receivers", "serve", "destinations"}
	// sectionName is safe in a command, a metric's label and an outbox destination.
	sectionName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)
	// plainKey is what an error may quote. Anything else may be a secret that was pasted in the wrong place.
	plainKey = regexp.MustCompile(`^-{0,2}([A-Za-z]{1,14}[ _-]?){1,4}$`)
)

// checker reads a file's YAML into sections, and collects the mistakes in its keys and types.
type checker struct {
	file     *File
	mistakes []error
}

// pair is a key and its value.
type pair struct {
	key   string
	line  int
	value *yaml.Node
}

func (c *checker) mistake(line int, format string, args ...any) {
	if len(c.mistakes) < mostMistakes {
		c.mistakes = append(c.mistakes, c.file.errorf(line, format, args...))
	}
}

func (c *checker) hasHadEnough() bool { return len(c.mistakes) >= mostMistakes }

func (c *checker) readTop(root *yaml.Node) {
	f := c.file
	f.top.level = fromOwnKey
	for _, p := range c.pairs(root, "the file", 0) {
		switch p.key {
		case "ledger":
			f.top.entries = c.entries([]pair{p}, newLedgerSetting(new(string)))
		case "defaults":
			f.defaults = c.section(p, "", fromDefaults, newReceiverSettings().settings)
		case "receivers":
			f.receivers = c.namedSections(p, newReceiverSettings().settings)
		case "serve":
			f.serve = []section{c.section(p, "", fromOwnKey, newServeSettings().settings)}
		case "destinations":
			f.destinations = c.namedSections(p, newDestinationSettings().settings)
		default:
			c.unknownTopKey(p)
		}
	}
}

func (c *checker) unknownTopKey(p pair) {
	if slices.Contains(newReceiverSettings().keys(), p.key) {
		c.mistake(p.line, "%s is a key of a receiver: put it under defaults, or under a name in receivers", p.key)
		return
	}
	c.unknownKey(p, topKeys)
}

func (c *checker) unknownKey(p pair, valid []string) {
	shown := "on this line"
	if plainKey.MatchString(p.key) {
		shown = fmt.Sprintf("%q", p.key)
	}
	c.mistake(p.line, "unknown key %s; the nearest valid key is %q", shown, text.Nearest(p.key, valid))
}

func (c *checker) namedSections(block pair, s *settings) (sections []section) {
	for _, p := range c.pairs(block.value, block.key, 0) {
		if !sectionName.MatchString(p.key) {
			c.mistake(p.line, "a name in %s has up to 63 letters, digits, dots, dashes and underscores", block.key)
			continue
		}
		sections = append(sections, c.section(p, p.key, fromOwnKey, s))
	}
	return sections
}

func (c *checker) section(block pair, name string, at level, s *settings) section {
	return section{name: name, line: block.line, level: at, entries: c.entries(c.pairs(block.value, block.key, 0), s)}
}

func (c *checker) entries(pairs []pair, s *settings) (entries []entry) {
	for _, p := range pairs {
		flag := s.named(p.key)
		switch {
		case flag.Flag == nil:
			c.unknownKey(p, s.keys())
		case flag.oneRun:
			c.mistake(p.line, "%s is for one run, so it has no key: give it as --%[1]s", p.key)
		case flag.isMap:
			entries = append(entries, entry{key: p.key, line: p.line, members: c.members(p, flag.Flag)})
		default:
			e := entry{key: p.key, line: p.line, texts: c.texts(p, flag.Flag)}
			c.checkType(e, flag.Flag)
			entries = append(entries, e)
		}
	}
	return entries
}

// members returns the lines of a map. A mistake names the map and not the line's own name, which may be a pasted secret.
func (c *checker) members(block pair, flag *pflag.Flag) (members []member) {
	for _, p := range c.pairs(block.value, block.key, 0) {
		line := pair{key: "a line of " + block.key, line: p.line, value: p.value}
		for _, value := range c.texts(line, flag) {
			members = append(members, member{name: p.key, text: value, line: p.line})
		}
	}
	return members
}

// texts returns a key's value, or each value of its list.
func (c *checker) texts(p pair, flag *pflag.Flag) (texts []string) {
	items := []*yaml.Node{p.value}
	if p.value.Kind == yaml.SequenceNode && isList(flag) {
		items = p.value.Content
	}
	for _, item := range items {
		item = followAlias(item)
		switch {
		case c.hasHadEnough():
			return nil
		case item.Kind != yaml.ScalarNode && isList(flag):
			c.mistake(p.line, "%s takes one value or a list of values, not keys or nested lists", p.key)
		case item.Kind != yaml.ScalarNode:
			c.mistake(p.line, "%s takes one value, not a list or keys", p.key)
		case isNull(item), isList(flag) && strings.TrimSpace(item.Value) == "":
			c.mistake(p.line, "%s has no value: give it one, or leave the key out", p.key)
		case !strings.HasPrefix(item.ShortTag(), "!!"):
			c.mistake(p.line, "%s: put quotation marks around a value that starts with !", p.key)
		default:
			texts = append(texts, item.Value)
		}
	}
	return texts
}

// checkType tries each value that does not depend on the environment.
func (c *checker) checkType(e entry, flag *pflag.Flag) {
	for _, value := range e.texts {
		needsEnvironment := false
		literal, err := expand(value, func(string) string {
			needsEnvironment = true
			return "unknown"
		})
		if err == nil && !needsEnvironment {
			err = setText(flag, literal, fromOwnKey)
		}
		if err != nil {
			c.mistake(e.line, "%s: %s", e.key, err)
		}
	}
}

// pairs returns the keys of a block, with those that it merges in through <<.
func (c *checker) pairs(block *yaml.Node, what string, depth int) (pairs []pair) {
	block = followAlias(block)
	if isNull(block) {
		return nil
	}
	if block.Kind != yaml.MappingNode || depth > deepestMerge {
		c.mistake(block.Line, "%s takes lines of the form KEY: VALUE", what)
		return nil
	}
	firstLine := map[string]int{}
	var merged []pair
	for i := 0; i+1 < len(block.Content) && !c.hasHadEnough(); i += 2 {
		key := block.Content[i]
		p := pair{key: key.Value, line: key.Line, value: followAlias(block.Content[i+1])}
		switch {
		case key.ShortTag() == "!!merge":
			merged = append(merged, c.mergedPairs(p.value, depth+1)...)
		case firstLine[p.key] > 0 && (sectionName.MatchString(p.key) && len(p.key) <= 30):
			c.mistake(p.line, "%s is repeated; it is first on line %d", p.key, firstLine[p.key])
		case firstLine[p.key] > 0:
			c.mistake(p.line, "this key is repeated; it is first on line %d", firstLine[p.key])
		default:
			firstLine[p.key] = p.line
			pairs = append(pairs, p)
		}
	}
	for _, p := range merged {
		if firstLine[p.key] == 0 {
			firstLine[p.key] = p.line
			pairs = append(pairs, p)
		}
	}
	return pairs
}

func (c *checker) mergedPairs(value *yaml.Node, depth int) (pairs []pair) {
	if value.Kind != yaml.SequenceNode {
		return c.pairs(value, "<<", depth)
	}
	for _, block := range value.Content {
		pairs = append(pairs, c.pairs(block, "<<", depth)...)
	}
	return pairs
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
