package config

import (
	"github.com/spf13/pflag"
)

// ignoresVariable marks the flags that FlagsFromEnvironment leaves alone. For those that a file can also set, Sources reads the variable.
const ignoresVariable = "hookmend-ignores-variable"

// ReceiverFlags adds the flags of reconcile.
func ReceiverFlags(flags *pflag.FlagSet) {
	addFlags(flags, newReceiverSettings().settings, everySetting)
}

// ServeFlags adds the flags of serve.
func ServeFlags(flags *pflag.FlagSet) {
	addFlags(flags, newServeSettings().settings, everySetting)
}

// RunFlags adds the flags of run: those of serve, and those of reconcile that leave a receiver's policy alone.
// It has no --keep, which would mean two things.
func RunFlags(flags *pflag.FlagSet) {
	addFlags(flags, newServeSettings().settings, func(name string, _ traits) bool { return name != "keep" })
	addFlags(flags, newReceiverSettings().settings, func(name string, t traits) bool {
		leavesPolicyAlone := t.role == ordinary || t.role == credential || t.role == tellsWatchers
		return leavesPolicyAlone && !t.oneRun && name != "keep" && name != "fail-on" && flags.Lookup(name) == nil
	})
}

func everySetting(string, traits) bool { return true }

// addFlags puts settings on a command line. The values there are only checked and kept, since each receiver applies them anew.
func addFlags(to *pflag.FlagSet, from *settings, wanted func(name string, t traits) bool) {
	to.SortFlags = false
	for _, flag := range from.all() {
		t := from.traits[flag.Name]
		if t.secret || !wanted(flag.Name, t) {
			continue
		}
		if !isList(flag) {
			flag.Value = &typedValue{Value: flag.Value}
		}
		flag.Annotations = map[string][]string{ignoresVariable: nil}
		to.AddFlag(flag)
	}
}

// typedValue remembers a flag's value as it was typed.
type typedValue struct {
	pflag.Value
	text string
}

func (v *typedValue) Set(text string) error {
	v.text = text
	return v.Value.Set(text)
}

// typedTexts returns what the command line has for a setting.
func typedTexts(flags *pflag.FlagSet, name string) (texts []string, typed bool) {
	flag := flags.Lookup(name)
	if flag == nil || !flag.Changed {
		return nil, false
	}
	switch value := flag.Value.(type) {
	case *typedValue:
		return []string{value.text}, true
	case pflag.SliceValue:
		return value.GetSlice(), true
	default:
		return []string{value.String()}, true
	}
}
