package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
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

// Lacks reports whether nothing in these settings would send a destination's rows.
func (s *Serve) Lacks(destination string) bool {
	return !ledger.IsAlertChannel(destination) && indexOf(s.Destinations, destination) < 0
}

// LacksSecret reports whether there is no webhook secret although one is needed. What is pulled comes with no signature to check.
func (s *Serve) LacksSecret(receivers Receivers) bool {
	sharesSecret := slices.ContainsFunc(s.Destinations, func(d Destination) bool { return d.SharesSecret })
	return len(s.Secrets) == 0 && (sharesSecret || !receivers.AllPull())
}

// Route names the destinations that want an event.
func (s *Serve) Route(event ledger.Event) (names []string) {
	for _, destination := range s.Destinations {
		if destination.Wants(event) {
			names = append(names, destination.Name)
		}
	}
	return names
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
	flags.Var(durationOrNever(&serve.KeepEvents), "keep-events", "drop received events after this")
	flags.Var(durationOrNever(&serve.Keep), "keep", "prune sent outbox rows after this")
	defineChannels(s.settings, &serve.Channels)
	return s
}

// Serve returns the settings of the inbox and the outbox, with the file's destinations and those of --forward.
func (src Sources) Serve(purpose Purpose) (*Serve, error) {
	s := newServeSettings()
	serve := s.serve
	accepts := func(s setting, from level) bool {
		if from == fromDefaults {
			return s.role == tellsWatchers // the other defaults are the receivers'
		}
		return s.Name != "keep" || from != fromFlag || purpose != ForDoctor // doctor's --keep is reconcile's
	}
	if err := src.fill(s.settings, slices.Concat(src.file().serve, []section{src.file().defaults}), accepts); err != nil {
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
	if err := src.fill(s.settings, src.file().serve, isSecret); err != nil {
		return nil, err
	}
	return s.secrets.read()
}

// Address is where a listener listens.
type Address struct {
	HostPort string
	// Flag is the setting that changes it, and Chosen says whether the user gave that.
	Flag   string
	Chosen bool
	// ConsoleURL is where people open the admin listener, if that is not by its IP address or as localhost.
	ConsoleURL string
	// ConsoleOpen shows the console's pages without a sign-in, even if others can reach it.
	ConsoleOpen bool
}

func (a Address) check() error {
	if !strings.Contains(a.HostPort, ":") {
		return fmt.Errorf("--%s: write HOST:PORT or :PORT", a.Flag)
	}
	return nil
}

func defineAdminListen(s *settings, address *Address, when string) {
	address.Flag = "admin-listen"
	flags := s.with(traits{})
	flags.StringVar(&address.HostPort, address.Flag, "127.0.0.1:9090", "`address` of /metrics, /healthz, /readyz and the console"+when)
	flags.StringVar(&address.ConsoleURL, "console-url", "", "the `URL` at which people open the console, if it has a host name or a path prefix"+when)
	flags.BoolVar(&address.ConsoleOpen, "console-open", false, "show the console's pages without a sign-in, behind a proxy that has its own"+when)
}

func checkAdminAddress(s *settings, address Address) error {
	if address.ConsoleURL != "" {
		if _, err := usage.ParseURL("--console-url", address.ConsoleURL); err != nil {
			return s.invalid("console-url", err)
		}
	}
	return s.invalid("admin-listen", address.check())
}

// forwardSettings describe destinations without a file.
type forwardSettings struct {
	targets, events, waits []string
	concurrency            int
	order                  ledger.Order
	superseded             subject.WhenSuperseded
}

func (f *forwardSettings) define(s *settings) {
	flags := s.with(traits{})
	flags.StringArrayVar(&f.targets, "forward", nil, "send each event on to `[NAME=]URL`; repeatable")
	flags.StringArrayVar(&f.events, "forward-events", nil, "send a destination only these, as `NAME=EVENT,...`; none for only an application's own rows")
	flags.StringSliceVar(&f.waits, "forward-schedule", nil, "the `waits` between tries, comma-separated (default: 11 that add up to three days)")
	flags.IntVar(&f.concurrency, "forward-concurrency", defaultConcurrency, "requests in flight to each destination")
	f.order, f.superseded = ledger.OrderAuto, subject.Auto
	flags.Var(&f.order, "forward-order", orderHelp)
	flags.Var(&f.superseded, "forward-superseded", supersededAtDestinationHelp)
}

func (f *forwardSettings) parse(s *settings, inboxSecrets []string) ([]Destination, error) {
	if f.concurrency < 1 || f.concurrency > mostConcurrency {
		return nil, s.invalidf("forward-concurrency", "--forward-concurrency is from 1 to %d", mostConcurrency)
	}
	schedule, err := parseSchedule("forward-schedule", f.waits)
	if err != nil {
		return nil, s.invalid("forward-schedule", err)
	}
	destinations, err := f.parseTargets()
	if err != nil {
		return nil, s.invalid("forward", err)
	}
	for i := range destinations {
		destinations[i].Schedule = schedule
		destinations[i].Concurrency = f.concurrency
		destinations[i].Order = f.order
		destinations[i].Superseded = f.superseded
		destinations[i].Signing = outbox.Signing{Secrets: inboxSecrets, KeepsOriginal: true}
		destinations[i].SharesSecret = true
	}
	return destinations, s.invalid("forward-events", f.addEvents(destinations))
}

func parseSchedule(flag string, waits []string) (outbox.Schedule, error) {
	if len(waits) == 0 {
		return outbox.DefaultSchedule, nil
	}
	var schedule outbox.Schedule
	for _, value := range waits {
		wait, err := text.ParseDuration(value)
		if err != nil || wait == 0 {
			return nil, fmt.Errorf("--%s: write waits with their units, such as 10s,5m,1h", flag)
		}
		schedule = append(schedule, wait)
	}
	return schedule, nil
}

var namePrefix = regexp.MustCompile(`^\s*([\w.:-]+)=`)

func cutName(value string) (name, rest string) {
	if match := namePrefix.FindStringSubmatch(value); match != nil {
		return match[1], value[len(match[0]):]
	}
	return "", value
}

func indexOf(destinations []Destination, name string) int {
	return slices.IndexFunc(destinations, func(d Destination) bool { return d.Name == name })
}

// parseTargets calls a lone URL "default", so that its backlog follows it when the URL is corrected.
// Several unnamed ones are named after their URLs, so that their order does not matter.
func (f *forwardSettings) parseTargets() (destinations []Destination, err error) {
	unnamed := len(slices.DeleteFunc(slices.Clone(f.targets), namePrefix.MatchString))
	for _, value := range f.targets {
		name, rest := cutName(value)
		u, err := usage.ParseURL("--forward", rest)
		switch {
		case err != nil:
			return nil, err
		case name == "" && unnamed == 1:
			name = "default"
		case name == "":
			sum := sha256.Sum256([]byte(text.WithoutCredentials(u.String())))
			name = fmt.Sprintf("%s-%x", u.Hostname(), sum[:3])
		}
		if indexOf(destinations, name) >= 0 || ledger.IsAlertChannel(name) {
			return nil, fmt.Errorf("--forward: the name %s is taken; give each destination its own, as NAME=URL", name)
		}
		destination := newDestination(name)
		destination.URL = u.String()
		destinations = append(destinations, destination)
	}
	return destinations, nil
}

func (f *forwardSettings) addEvents(destinations []Destination) error {
	for _, value := range f.events {
		name, list := cutName(value)
		i := indexOf(destinations, name)
		if name == "" && len(destinations) == 1 {
			i = 0
		}
		names, err := usage.ParseEvents("forward-events", strings.Split(list, ","))
		if err != nil {
			return err
		}
		if i < 0 || len(names) == 0 {
			return fmt.Errorf("--forward-events %q: write NAME=EVENT,... where NAME is that of a --forward", value)
		}
		destinations[i].Filter.Events = append(destinations[i].Filter.Events, names...)
	}
	return nil
}
