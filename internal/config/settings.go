package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/base/usage"
)

// role is what a setting is for, where that changes how it is looked up.
type role int

const (
	ordinary role = iota
	// choosesHooks settings come from the file if there is one. Their flags can then only narrow.
	choosesHooks
	// credential settings come whole from one place.
	credential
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

// settings is the definition of a set of settings, and where each got its value.
type settings struct {
	flags  *pflag.FlagSet
	traits map[string]traits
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

func newSettings() *settings {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	return &settings{flags: flags, traits: map[string]traits{}, given: map[string]given{}}
}

// define gives traits to the settings that add defines.
func (s *settings) define(t traits, add func(*pflag.FlagSet)) {
	add(s.flags)
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if _, defined := s.traits[flag.Name]; !defined {
			s.traits[flag.Name] = t
		}
	})
}

func (s *settings) all() (flags []*pflag.Flag) {
	s.flags.VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag) })
	return flags
}

// keys returns the names that the file may use.
func (s *settings) keys() (names []string) {
	for _, flag := range s.all() {
		if !s.traits[flag.Name].oneRun {
			names = append(names, flag.Name)
		}
	}
	return names
}

func (s *settings) variablesOf(name string) []string {
	if special := s.traits[name].variables; special != nil {
		return special
	}
	return []string{VariableOf(name)}
}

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
	if value := s.given[name]; value.level == fromOwnKey || value.level == fromDefaults {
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
