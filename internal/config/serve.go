package config

import (
	"errors"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Serve is the settings of the inbox and the outbox.
type Serve struct {
	Address, AdminAddress Address
	WebhookPath           string
	// Secrets are the webhook secrets that the inbox accepts. The first is the current one, and any others are old.
	Secrets      []string
	Destinations []Destination
	// Channels hear of the destinations' trouble.
	Channels alert.Channels
	// Keep is for sent outbox rows and KeepEvents for received events. Either may be reconciler.Never.
	Keep, KeepEvents time.Duration
}

// Strands reports whether a backlog has unsent rows for a destination that these settings lack.
func (s *Serve) Strands(backlog ledger.Backlog) bool {
	return backlog.Depth > 0 && !channel.IsAlert(backlog.Destination) && indexOf(s.Destinations, backlog.Destination) < 0
}

// serveSettings is the one definition of serve's flags, their variables and the keys under serve.
type serveSettings struct {
	*settings
	serve   *Serve
	secrets secretSettings
	forward forwardSettings
}

func newServeSettings() *serveSettings {
	serve := &Serve{Address: Address{Flag: "listen"}, Keep: reconciler.Defaults().Keep, KeepEvents: reconciler.Never}
	s := &serveSettings{settings: newSettings(), serve: serve}
	flags := s.with(traits{})
	flags.StringVar(&serve.Address.HostPort, "listen", ":8080", "`address` of the webhook path, "+api.Prefix+", /healthz and /readyz")
	flags.StringVar(&serve.WebhookPath, "webhook-path", inbox.Path, "the whole `path` that GitHub delivers to, with any prefix that a proxy leaves on")
	defineAdminListen(s.settings, &serve.AdminAddress, "")
	s.secrets.define(s.settings)
	s.forward.define(s.settings)
	flags = s.with(traits{})
	flags.Var(DurationOrNever(&serve.KeepEvents), "keep-events", "drop received events after this")
	flags.Var(DurationOrNever(&serve.Keep), "keep", "prune sent outbox rows after this")
	defineChannels(s.settings, &serve.Channels)
	return s
}

func (src Sources) serveSections() []section {
	if src.File == nil || src.File.serve == nil {
		return nil
	}
	return []section{*src.File.serve}
}

// Serve returns the settings of the inbox and the outbox, with the file's destinations and those of --forward.
func (src Sources) Serve(purpose Purpose) (*Serve, error) {
	s := newServeSettings()
	serve := s.serve
	accepts := func(s setting, from level) bool {
		return s.Name != "keep" || from != fromFlag || purpose != ForDoctor // doctor's --keep is reconcile's
	}
	if err := src.fill(s.settings, src.serveSections(), accepts); err != nil {
		return nil, err
	}
	serve.AdminAddress.Chosen = s.isGiven("admin-listen")
	path, pathErr := inbox.ParsePath(serve.WebhookPath)
	if pathErr != nil {
		pathErr = s.invalidf("webhook-path", "--webhook-path: %w", pathErr)
	}
	serve.WebhookPath = path
	var secretsErr error
	serve.Secrets, secretsErr = s.secrets.read()
	forwarded, forwardErr := s.forward.parse(s.settings, serve.Secrets)
	named, namedErr := src.destinations(forwarded, serve.Secrets)
	serve.Destinations = slices.Concat(named, forwarded)
	err := errors.Join(pathErr, forwardErr, namedErr, checkChannels(s.settings, serve.Channels),
		s.invalid("listen", serve.Address.check()), checkAdminAddress(s.settings, serve.AdminAddress))
	if err != nil {
		return nil, err
	}
	return serve, secretsErr
}

// secretSettings give the webhook secrets.
type secretSettings struct{ files, secrets []string }

func (w *secretSettings) define(s *settings) {
	s.with(traits{role: webhookSecret, path: filePath}).StringArrayVar(&w.files, "webhook-secret-file", nil, "`file` with the webhook secret, beside HOOKMEND_WEBHOOK_SECRET; repeatable, for rotation")
	s.with(traits{role: webhookSecret, secret: true}).StringArrayVar(&w.secrets, "webhook-secret", nil, "the webhook `secret`; in the file also a list, for rotation")
}

// read returns the secrets in files, and then the others.
func (w *secretSettings) read() (secrets []string, err error) {
	for _, file := range w.files {
		secret, err := ReadSecret("webhook-secret-file", file)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	return append(secrets, w.secrets...), nil
}

// WebhookSecrets returns the secrets alone, for a command that signs. The first is the one to sign with.
func (src Sources) WebhookSecrets() ([]string, error) {
	s := newServeSettings()
	isSecret := func(s setting, _ level) bool { return s.role == webhookSecret }
	if err := src.fill(s.settings, src.serveSections(), isSecret); err != nil {
		return nil, err
	}
	return s.secrets.read()
}
