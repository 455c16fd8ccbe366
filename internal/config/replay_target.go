package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/base/usage"
)

// ReplayTarget is where a replay by hand goes, and what signs it.
type ReplayTarget struct {
	URL    string
	Secret string // empty to send unsigned
}

// ReplayTarget completes --to. If receivers names just one of the file's, its replay-to and its secret are the defaults.
// It reads no other key, so a replay needs none of the receiver's other variables.
func (src Sources) ReplayTarget(to string, receivers []string) (ReplayTarget, error) {
	own, err := src.ownReplayTarget(receivers, to == "")
	if err != nil {
		return ReplayTarget{}, err
	}
	to = cmp.Or(to, own.URL)
	if to == "" {
		return ReplayTarget{}, usage.Errorf("say where to send: give --to URL, which is where your application takes webhooks")
	}
	parsed, err := ParseURL("--to", to)
	if err != nil {
		return ReplayTarget{}, err
	}
	target := ReplayTarget{URL: parsed.String(), Secret: own.Secret}
	if target.Secret != "" {
		return target, nil
	}
	secrets, err := src.WebhookSecrets()
	target.Secret = cmp.Or(secrets...)
	return target, err
}

// ownReplayTarget is empty for a receiver that has left the file, whose gaps can still be replayed with --to.
func (src Sources) ownReplayTarget(receivers []string, needsURL bool) (ReplayTarget, error) {
	if src.File == nil || len(receivers) != 1 {
		return ReplayTarget{}, nil
	}
	name := strings.TrimSpace(receivers[0])
	if !needsURL && !slices.Contains(src.File.ReceiverNames(), name) {
		return ReplayTarget{}, nil
	}
	chosen, err := src.File.chooseReceivers(receivers)
	if err != nil {
		return ReplayTarget{}, err
	}
	var (
		target  ReplayTarget
		secrets secretSettings
	)
	s := newSettings()
	s.place = src.File.placeOfSection("receiver", chosen[0])
	s.define(traits{}, func(flags *pflag.FlagSet) { flags.StringVar(&target.URL, "replay-to", "", "") })
	secrets.define(s)
	sections := []section{chosen[0], src.File.defaults}
	secretLevel := src.webhookSecretLevel(sections)
	err = src.fill(s, sections, func(key string, _ traits, from level) bool {
		if key == "replay-to" {
			return needsURL && from != fromVariable
		}
		return from >= secretLevel
	})
	if err != nil {
		return ReplayTarget{}, err
	}
	if needsURL && target.URL == "" {
		return ReplayTarget{}, usage.Errorf("say where to send: give --to URL, or give receiver %s a replay-to in %s", name, src.File.name)
	}
	if needsURL {
		if _, err := ParseURL("--replay-to", target.URL); err != nil {
			return ReplayTarget{}, s.invalid("replay-to", err)
		}
	}
	found, err := secrets.read()
	target.Secret = cmp.Or(found...)
	return target, err
}
