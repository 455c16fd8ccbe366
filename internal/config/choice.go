package config

import (
	"fmt"
	"slices"
	"strings"
)

// choice is a setting that takes one of a few words.
type choice struct {
	words  []string
	chosen string
}

// choiceOf returns a choice whose default is the first word.
func choiceOf(words ...string) choice { return choice{words: words, chosen: words[0]} }

func (c *choice) String() string { return c.chosen }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(value string) error {
	word := strings.ToLower(strings.TrimSpace(value))
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("write %s", strings.Join(c.words, " or "))
	}
	c.chosen = word
	return nil
}
