package config

// GitHubOf returns the credential of a receiver in the file. For any other name it returns
// what the flags, the file's defaults or the variables give, or else gh's login.
func (src Sources) GitHubOf(receiver string) (*GitHub, error) {
	s, err := src.partOfReceiver(receiver, setting.isAboutGitHub)
	if err != nil {
		return nil, err
	}
	g := &s.receiver.GitHub
	if err := g.check(s.settings); err != nil {
		return nil, err
	}
	if s.receiver.Name() == "" {
		g.useLoginIfNoCredential()
	}
	return g, nil
}
