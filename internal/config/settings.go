// Package config turns the configuration file, variables and flags into validated receivers and destinations.
//
// Each setting is defined once, as a pflag.Flag with a few traits. Its name is its flag, its key in the file and,
// with a prefix, its variable. The order of precedence is: flag, the receiver's own key, defaults, variable, built-in default.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"
	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/usage"
)

// role is what a setting is for, where that changes how it is looked up.
type role int

const (
	_ role = iota // most settings have none
	// choosesHooks settings come from the file if there is one. Their flags can then only narrow.
	choosesHooks
	// credential settings come whole from one place.
	credential
	// reachesGitHub settings say where GitHub is, and how hard it may be used.
	reachesGitHub
	// webhookSecret settings come from one place too, and a receiver needs them only for replays.
	webhookSecret
	// filtersDeliveries and choosesReceipts settings make a run one by hand when a flag overrides the file.
	filtersDeliveries
	choosesReceipts
	// choosesReplayURL differs for each receiver, so with a file its variable is ignored.
	choosesReplayURL
	// tellsWatchers settings are not needed by a run that tells nobody.
	tellsWatchers
)

// pathKind says how a value that names a file is made relative to the configuration file.
type pathKind int

const (
	notAPath pathKind = iota
	filePath
	databasePath // a URL or a keyword stays as it is
)

// traits is what a pflag.Flag cannot say about a setting.
type traits struct {
	role role
	path pathKind
	// secret settings have no flag, since a command line is not private.
	secret bool
	// oneRun settings make no sense for a schedule, so they have no key in the file.
	oneRun bool
	// isMap settings take lines of NAME: VALUE in the file, which their section reads itself.
	isMap bool
	// variables replaces the usual HOOKMEND_ name. The first that is set wins.
	variables []string
}

// level is where a value comes from. A higher one wins.
type level int

const (
	builtIn level = iota
	fromVariable
	fromDefaults
	fromOwnKey
	fromFlag
)

// setting is one flag, variable and key.
type setting struct {
	*pflag.Flag
	traits
}

// group is the definition of some settings that have the same traits.
type group struct {
	flags  *pflag.FlagSet
	traits traits
}

// settings is the definition of a set of settings, and where each got its value.
type settings struct {
	groups []group
	given  map[string]given
	// place starts an error that belongs to no one key, as in "hookmend.yaml:4: receiver ci".
	place string
}

// given is one place's value for a setting.
type given struct {
	level level
	texts []string
	// place starts an error about the value: a variable's name, or a file, a line and a key. It is empty for a flag.
	place string
}

func newSettings() *settings { return &settings{given: map[string]given{}} }

// with returns a set in which to define the next settings, which have these traits.
func (s *settings) with(t traits) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	s.groups = append(s.groups, group{flags: flags, traits: t})
	return flags
}

func (s *settings) all() (all []setting) {
	for _, g := range s.groups {
		g.flags.VisitAll(func(flag *pflag.Flag) { all = append(all, setting{Flag: flag, traits: g.traits}) })
	}
	return all
}

// named returns a setting with no Flag if there is none of that name.
func (s *settings) named(name string) setting {
	for _, g := range s.groups {
		if flag := g.flags.Lookup(name); flag != nil {
			return setting{Flag: flag, traits: g.traits}
		}
	}
	return setting{}
}

// keys returns the names that the file may use.
func (s *settings) keys() (names []string) {
	for _, flag := range s.all() {
		if !flag.oneRun {
			names = append(names, flag.Name)
		}
	}
	return names
}

func (s setting) variableNames() []string {
	if s.variables != nil {
		return s.variables
	}
	return []string{variableOf(s.Name)}
}

// choosesDeliveries reports whether the setting changes which hooks, deliveries or receipts a run looks at.
func (s setting) choosesDeliveries() bool {
	return s.role == choosesHooks || s.role == filtersDeliveries || s.role == choosesReceipts
}

func (s setting) isAboutGitHub() bool { return s.role == credential || s.role == reachesGitHub }

func (l level) isInFile() bool { return l == fromOwnKey || l == fromDefaults }

func (s *settings) isGiven(name string) bool { return len(s.given[name].texts) > 0 }

func isList(flag *pflag.Flag) bool {
	_, repeatable := flag.Value.(pflag.SliceValue)
	return repeatable
}

// set gives a setting its value.
func (s *settings) set(flag *pflag.Flag, value given) error {
	s.given[flag.Name] = value
	if list, repeatable := flag.Value.(pflag.SliceValue); repeatable && value.level == fromFlag {
		return list.Replace(value.texts) // the command line has split them already
	}
	for _, text := range value.texts {
		if err := setText(flag, text, value.level); err != nil {
			return usage.Errorf("%s: %w", cmp.Or(value.place, "--"+flag.Name), err)
		}
	}
	return nil
}

// setText words the errors of pflag's own types, which would name a Go function and quote the value.
func setText(flag *pflag.Flag, text string, from level) error {
	kind := flag.Value.Type()
	if kind == "bool" && from != fromFlag {
		text = cmp.Or(yamlBooleans[strings.ToLower(text)], text)
	}
	err := flag.Value.Set(text)
	switch {
	case err == nil:
		return nil
	case kind == "bool":
		return errors.New("write true or false")
	case strings.HasPrefix(kind, "int"):
		return errors.New("write a whole number")
	case kind == "stringSlice":
		return errors.New("a value has a stray quotation mark")
	}
	return err
}

var yamlBooleans = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// invalid marks err as a mistake in a setting. If the setting came from the file, it says where.
func (s *settings) invalid(name string, err error) error {
	if err == nil {
		return nil
	}
	if value := s.given[name]; value.level.isInFile() {
		cause := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "--"+name), ":")
		return usage.Errorf("%s: %s", value.place, strings.TrimSpace(cause))
	}
	if s.place != "" {
		return usage.Errorf("%s: %w", s.place, err)
	}
	return usage.Mark(err)
}

func (s *settings) invalidf(name, format string, args ...any) error {
	return s.invalid(name, fmt.Errorf(format, args...))
}

// nameOf is how a message calls a setting that has no flag: by its key or its variable, whichever gave it.
func (s *settings) nameOf(name string) string {
	if s.given[name].level == fromVariable {
		return s.given[name].place
	}
	return "--" + name // invalid replaces this with the place in the file
}

// Sources is where a command's settings come from.
type Sources struct {
	Flags  *pflag.FlagSet
	File   *File // nil without --config
	Getenv func(string) string
	// OnTerminal is set if standard input is a terminal, so that a person probably typed the command.
	OnTerminal bool
}

// file is empty without --config.
func (src Sources) file() *File { return cmp.Or(src.File, &File{}) }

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
	if err := src.fill(newLedgerSetting(&location), []section{src.file().top}, acceptAll); err != nil {
		return "", err
	}
	if location == "" {
		return filepath.Join(stateFolder(), "ledger.db"), nil
	}
	return location, nil
}

func stateFolder() string { return filepath.Join(xdg.StateHome, "hookmend") }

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
