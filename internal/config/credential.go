package config

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/base/usage"
)

// CredentialFlags adds the flags that say where GitHub is and who we are to it, for a command that runs no receiver.
func CredentialFlags(flags *pflag.FlagSet) {
	s := newSettings()
	new(GitHub).define(s)
	addFlags(flags, s, func(name string, _ traits) bool { return name != "rate" })
}

// GitHubOf returns the credential of a receiver in the file. For any other name it returns
// what the flags, the file's defaults or the variables give, or else gh's login.
func (src Sources) GitHubOf(receiver string) (*GitHub, error) {
	s := newSettings()
	g := &GitHub{}
	g.define(s)
	var sections []section
	accepts := accept(acceptAll)
	isNamed := false
	if src.File != nil {
		own := slices.IndexFunc(src.File.receivers, func(s section) bool { return s.name == receiver })
		isNamed = own >= 0
		if isNamed {
			sections = append(sections, src.File.receivers[own])
			s.place = src.File.placeOfSection("receiver", sections[0])
		}
		sections = append(sections, src.File.defaults)
		accepts = fileRule{credentialLevel: src.highestLevel(sections, identitySettings...)}.accepts
	}
	if err := src.fill(s, sections, accepts); err != nil {
		return nil, err
	}
	if err := g.check(s); err != nil {
		return nil, usage.Mark(err)
	}
	if !isNamed {
		g.useLoginIfNoCredential()
	}
	return g, nil
}
