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
	addFlags(flags, newServeSettings().settings, func(s setting) bool { return s.Name != "keep" })
	addFlags(flags, newReceiverSettings().settings, func(s setting) bool {
		changesPolicy := s.choosesDeliveries() || s.role == choosesReplayURL
		return !changesPolicy && !s.oneRun && s.Name != "keep" && s.Name != "fail-on" && flags.Lookup(s.Name) == nil
	})
}

// CredentialFlags adds the flags that say where GitHub is and who we are to it, for a command that runs no receiver.
func CredentialFlags(flags *pflag.FlagSet) {
	addFlags(flags, newReceiverSettings().settings, func(s setting) bool { return s.isAboutGitHub() && s.Name != "rate" })
}

// WebhookSecretFlag adds --webhook-secret-file for a command that signs.
func WebhookSecretFlag(flags *pflag.FlagSet) {
	addFlags(flags, newServeSettings().settings, func(s setting) bool { return s.role == webhookSecret })
	flags.Lookup("webhook-secret-file").Usage = "`file` with the webhook secret, in place of HOOKMEND_WEBHOOK_SECRET"
}

func everySetting(setting) bool { return true }

// addFlags puts settings on a command line. The values there are only checked and kept, since each receiver applies them anew.
func addFlags(to *pflag.FlagSet, from *settings, wanted func(setting) bool) {
	to.SortFlags = false
	for _, flag := range from.all() {
		if flag.secret || !wanted(flag) {
			continue
		}
		if !isList(flag.Flag) {
			flag.Value = &typedValue{Value: flag.Value}
		}
		flag.Annotations = map[string][]string{ignoresVariable: nil}
		to.AddFlag(flag.Flag)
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
