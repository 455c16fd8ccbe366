package config

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/typed"
	"github.com/hookmend/hookmend/internal/outbox"
)

// forwardSettings describe destinations without a file.
type forwardSettings struct {
	targets, events, waits []string
	concurrency            int
}

func (f *forwardSettings) define(s *settings) {
	flags := s.with(traits{})
	flags.StringArrayVar(&f.targets, "forward", nil, "send each event on to `[NAME=]URL`; repeatable")
	flags.StringArrayVar(&f.events, "forward-events", nil, "send a destination only these, as `NAME=EVENT,...`; none for only an application's own rows")
	flags.StringSliceVar(&f.waits, "forward-schedule", nil, "the `waits` between tries, comma-separated (default: 11 that add up to three days)")
	flags.IntVar(&f.concurrency, "forward-concurrency", defaultConcurrency, "requests in flight to each destination")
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
		wait, err := typed.Duration(value)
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
		u, err := ParseURL("--forward", rest)
		switch {
		case err != nil:
			return nil, err
		case name == "" && unnamed == 1:
			name = "default"
		case name == "":
			sum := sha256.Sum256([]byte(text.URL(u.String())))
			name = fmt.Sprintf("%s-%x", u.Hostname(), sum[:3])
		}
		if indexOf(destinations, name) >= 0 || channel.IsAlert(name) {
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
		names, err := ParseEvents("forward-events", strings.Split(list, ","))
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
