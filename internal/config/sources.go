package config

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"
	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/base/usage"
)

// Sources is where a command's settings come from.
type Sources struct {
	Flags  *pflag.FlagSet
	File   *File // nil without --config
	Getenv func(string) string
}

// LedgerFlag adds --ledger.
func LedgerFlag(flags *pflag.FlagSet) {
	addFlags(flags, newLedgerSetting(new(string)), everySetting)
}

func newLedgerSetting(location *string) *settings {
	s := newSettings()
	s.with(traits{path: databasePath}).StringVar(location, "ledger", "", "SQLite `path` or postgres:// URL (default hookmend/ledger.db in the XDG state directory)")
	return s
}

// Ledger returns the ledger's location.
func (src Sources) Ledger() (string, error) {
	var location string
	var sections []section
	if src.File != nil {
		sections = []section{src.File.top}
	}
	if err := src.fill(newLedgerSetting(&location), sections, acceptAll); err != nil {
		return "", err
	}
	if location == "" {
		return filepath.Join(xdg.StateHome, "hookmend", "ledger.db"), nil
	}
	return location, nil
}

// accept says whether a setting may take a value from a level.
type accept func(s setting, from level) bool

func acceptAll(setting, level) bool { return true }

// fill gives each setting its value from the highest level that has one. sections come highest first.
// A ${NAME} is read only here, so only in a value that is used.
func (src Sources) fill(s *settings, sections []section, accepts accept) error {
	var mistakes []error
	for _, flag := range s.all() {
		value, err := src.lookUp(flag, sections, accepts)
		if err == nil && value.level != builtIn {
			err = s.set(flag.Flag, value)
		}
		mistakes = append(mistakes, err)
	}
	return usage.Mark(errors.Join(mistakes...))
}

func (src Sources) lookUp(s setting, sections []section, accepts accept) (given, error) {
	if texts, typed := typedTexts(src.Flags, s.Name); typed && accepts(s, fromFlag) {
		return given{level: fromFlag, texts: texts}, nil
	}
	splitsLines := isList(s.Flag) && !s.secret
	for _, section := range sections {
		if entry, found := section.find(s.Name); found && accepts(s, section.level) {
			texts, err := src.File.resolve(entry, s.path, src.Getenv)
			if splitsLines {
				texts = eachLine(texts)
			}
			return given{level: section.level, texts: texts, place: src.File.placeOf(entry)}, err
		}
	}
	for _, variable := range s.variableNames() {
		if text := strings.TrimSpace(src.Getenv(variable)); text != "" && accepts(s, fromVariable) {
			return given{level: fromVariable, texts: variableTexts(text, splitsLines), place: variable}, nil
		}
	}
	return given{}, nil
}

// variableTexts splits the variable of a repeatable flag, which has one value a line.
func variableTexts(text string, repeatable bool) []string {
	if !repeatable {
		return []string{text}
	}
	var texts []string
	for line := range strings.Lines(text) {
		texts = append(texts, strings.TrimSpace(line))
	}
	return texts
}

// eachLine splits values that have several lines. A flag would read the first line, and drop the rest without a word.
func eachLine(texts []string) (lines []string) {
	for _, text := range texts {
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			if line != "" {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// highestLevel is the highest level that has a value for any of the settings.
func (src Sources) highestLevel(sections []section, names ...string) level {
	highest := builtIn
	for _, name := range names {
		if _, typed := typedTexts(src.Flags, name); typed {
			return fromFlag
		}
		for _, section := range sections {
			if _, found := section.find(name); found {
				highest = max(highest, section.level)
			}
		}
	}
	return highest
}
