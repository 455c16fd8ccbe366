package config

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// defaultConcurrency is how many requests are in flight to one destination.
	defaultConcurrency = 16
	mostConcurrency    = 256
	// longestTimeout bounds how long a stop waits for a request, and how long a crashed replica keeps a row.
	longestTimeout = 5 * time.Minute

	orderHelp                   = "send each subject's events one at a time; auto overtakes a failed one after 30s"
	supersededAtDestinationHelp = "what to do with an event when the destination has taken a later one about its subject"
)

// Destination is a named place that the outbox sends to.
type Destination struct {
	// Destination lacks its Compose, which is made of Signing and Headers.
	outbox.Destination
	DestinationFilter
	// Headers are added to every request. Their values are secrets.
	Headers http.Header
	Signing outbox.Signing
	// SharesSecret is true if it is signed with the inbox's secret, for lack of its own.
	SharesSecret bool
	// MayBeUnsigned lets events go without a secret. Otherwise they wait for one.
	MayBeUnsigned bool
	// DownAfter is how long it may fail before destination_down fires.
	DownAfter time.Duration
}

// newDestination has the defaults, which a destination in the file shares with one from --forward.
func newDestination(name string) Destination {
	return Destination{
		Destination: outbox.Destination{
			Name: name, Timeout: httpsend.Timeout, Concurrency: defaultConcurrency, Schedule: outbox.DefaultSchedule,
			Order: ledger.OrderAuto, Superseded: subject.Auto,
		},
		DownAfter: ledger.DefaultDownAfter,
	}
}

// destinationSettings is the definition of a destination's keys. They have no flags and no variables.
type destinationSettings struct {
	*settings
	destination          Destination
	filter               destinationFilterSettings
	url                  string
	waits, finalStatuses []string
}

func newDestinationSettings() *destinationSettings {
	s := &destinationSettings{settings: newSettings(), destination: newDestination("")}
	d := &s.destination
	noVariables := []string{}
	flags := s.with(traits{secret: true, variables: noVariables})
	flags.StringVar(&s.url, "url", "", "send events to this `URL`")
	flags.StringArrayVar(&d.Signing.Secrets, "secret", nil, "sign with this `secret`, and not the inbox's; standard-webhooks takes several, for rotation")
	s.with(traits{secret: true, variables: noVariables, isMap: true}).String("headers", "", "headers to add to every request, as lines of `NAME: VALUE`")
	flags = s.with(traits{variables: noVariables})
	flags.Var(either{to: &d.Signing.StandardWebhooks, off: "github", on: "standard-webhooks"}, "signature", "how requests are signed")
	flags.Var(Duration(&d.Timeout), "timeout", "most time for one request")
	s.filter.define(s.with(traits{role: filtersDeliveries, variables: noVariables}))
	flags = s.with(traits{variables: noVariables})
	flags.Var(&d.Order, "order", orderHelp)
	flags.Var(&d.Superseded, "superseded", supersededAtDestinationHelp)
	flags.StringSliceVar(&s.finalStatuses, "final-status", nil, "do not try again after this `CODE`, or timeout")
	flags.Var((*Rate)(&d.Rate), "rate", "requests a second from each replica, evenly spaced (default: unlimited)")
	flags.IntVar(&d.Concurrency, "concurrency", d.Concurrency, "requests in flight from each replica")
	flags.StringSliceVar(&s.waits, "schedule", nil, "the `waits` between tries (default: 11 that add up to three days)")
	flags.Var(Duration(&d.DownAfter), "down-after", "raise destination_down when it has failed for this long")
	return s
}

// destinations returns the file's destinations. taken has those of --forward.
func (src Sources) destinations(taken []Destination, inboxSecrets []string) (destinations []Destination, err error) {
	for _, own := range src.file().destinations {
		destination, mistake := src.destination(own, taken, inboxSecrets)
		destinations = append(destinations, destination)
		err = errors.Join(err, mistake)
	}
	return destinations, err
}

func (src Sources) destination(own section, taken []Destination, inboxSecrets []string) (Destination, error) {
	s, err := src.fillDestination(own, everySetting)
	if err != nil {
		return Destination{}, err
	}
	if indexOf(taken, own.name) >= 0 {
		return Destination{}, s.invalidf("", "--forward has this name too; give each destination its own")
	}
	d := &s.destination
	d.Name = own.name
	var headersErr, filterErr error
	d.Headers, headersErr = src.headersOf(own)
	d.DestinationFilter, filterErr = s.filter.parse(s.settings)
	err = errors.Join(s.parseURL(), s.parseSigning(inboxSecrets), headersErr, filterErr, s.parseRetries(), s.checkLimits())
	return *d, err
}

// fillDestination reads the keys that are needed, from the destination's own section and nowhere else.
func (src Sources) fillDestination(own section, needed func(setting) bool) (*destinationSettings, error) {
	s := newDestinationSettings()
	s.place = src.File.placeOfSection("destination", own)
	accepts := func(s setting, from level) bool { return from == fromOwnKey && needed(s) }
	return s, src.fill(s.settings, []section{own}, accepts)
}

func (s *destinationSettings) parseURL() error {
	if !s.isGiven("url") {
		return s.invalidf("", "it needs a url")
	}
	u, err := usage.ParseURL("--url", s.url)
	if err != nil {
		return s.invalid("url", err)
	}
	s.destination.URL = u.String()
	return nil
}

func (s *destinationSettings) parseSigning(inboxSecrets []string) error {
	signing := &s.destination.Signing
	if s.given["secret"].level == builtIn {
		return s.shareSecret(inboxSecrets)
	}
	if len(signing.Secrets) == 0 {
		return s.invalidf("secret", "it is empty: leave the key out to sign with the inbox's secret")
	}
	if signing.StandardWebhooks && slices.ContainsFunc(signing.Secrets, lacksStandardForm) {
		return s.invalidf("secret", "standard-webhooks needs a secret in base64, with or without whsec_ before it; openssl rand -base64 32 makes one")
	}
	if !signing.StandardWebhooks && len(signing.Secrets) > 1 {
		return s.invalidf("secret", "GitHub's signature has room for one secret; only standard-webhooks takes several")
	}
	return nil
}

// shareSecret signs with the inbox's secret. During a rotation the inbox has several, and the last is the oldest.
// The destination already knows that one, so it stays in use until it is taken off the list.
func (s *destinationSettings) shareSecret(inboxSecrets []string) error {
	s.destination.SharesSecret = true
	signing := &s.destination.Signing
	signing.Secrets = inboxSecrets
	if signing.StandardWebhooks && slices.ContainsFunc(inboxSecrets, lacksStandardForm) {
		return s.invalidf("signature", "standard-webhooks needs a secret in base64, which the inbox's is not: give this destination its own secret")
	}
	if !signing.StandardWebhooks && len(inboxSecrets) > 1 {
		signing.Secrets = inboxSecrets[len(inboxSecrets)-1:]
	}
	return nil
}

func lacksStandardForm(secret string) bool {
	_, err := signature.StandardKey(secret)
	return err != nil
}

func (s *destinationSettings) parseRetries() error {
	var scheduleErr, statusErr error
	s.destination.Schedule, scheduleErr = parseSchedule("schedule", s.waits)
	s.destination.Final, statusErr = parseFinalStatuses(s.finalStatuses)
	return errors.Join(s.invalid("schedule", scheduleErr), s.invalid("final-status", statusErr))
}

func (s *destinationSettings) checkLimits() error {
	d := s.destination
	var mistakes []error
	if d.Timeout <= 0 || d.Timeout > longestTimeout {
		mistakes = append(mistakes, s.invalidf("timeout", "write a time of up to 5m, such as 30s"))
	}
	if d.Concurrency < 1 || d.Concurrency > mostConcurrency {
		mistakes = append(mistakes, s.invalidf("concurrency", "write a number from 1 to %d", mostConcurrency))
	}
	if d.DownAfter <= 0 {
		mistakes = append(mistakes, s.invalidf("down-after", "write a time above zero, such as 30m"))
	}
	return errors.Join(mistakes...)
}

// DestinationNames returns the destinations of the file, if there is one.
func (src Sources) DestinationNames() []string { return namesOf(src.file().destinations) }

// headersOf reads a destination's headers. No error quotes a name or a value, since either may be a pasted secret.
func (src Sources) headersOf(own section) (http.Header, error) {
	block, _ := own.find("headers")
	headers := http.Header{}
	var mistakes []error
	for _, member := range block.members {
		value, err := expand(member.text, src.Getenv)
		if err == nil {
			err = checkHeader(member.name, value, headers)
		}
		if err != nil {
			mistakes = append(mistakes, src.File.errorf(member.line, "headers: %s", err))
		}
		headers.Set(member.name, value)
	}
	return headers, usage.Mark(errors.Join(mistakes...))
}

func checkHeader(name, value string, earlier http.Header) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("write NAME: VALUE, with a name of letters, digits and dashes")
	case outbox.IsOwnHeader(name):
		return errors.New("hookmend sets this header itself, so it cannot be replaced")
	case len(earlier.Values(name)) > 0:
		return errors.New("this header is repeated")
	case value == "":
		return errors.New("this header has no value")
	case !httpguts.ValidHeaderFieldValue(value):
		return errors.New("a header's value cannot hold a line break or another control character")
	}
	return nil
}
