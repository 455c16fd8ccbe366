package main

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/typed"
	"github.com/hookmend/hookmend/ledger"
)

// forwardFlags say where received events are sent on to.
type forwardFlags struct {
	targets, events, waits []string
	concurrency            int

	forwards []forward
	schedule relay.Schedule
}

type forward struct {
	name, url string
	events    []string // empty for all
}

func (f *forwardFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.targets, "forward", nil, "send each event on to `[NAME=]URL`; repeatable")
	flags.StringArrayVar(&f.events, "forward-events", nil, "send a destination only these, as `NAME=EVENT,...`; none for only an application's own rows")
	flags.StringSliceVar(&f.waits, "forward-schedule", nil, "the `waits` between tries, comma-separated (default: 11 that add up to three days)")
	flags.IntVar(&f.concurrency, "forward-concurrency", 16, "requests in flight to each destination")
}

var namePrefix = regexp.MustCompile(`^\s*([\w.:-]+)=`)

func cutName(value string) (name, rest string) {
	if m := namePrefix.FindStringSubmatch(value); m != nil {
		return m[1], value[len(m[0]):]
	}
	return "", value
}

func (f *forwardFlags) complete() error {
	if f.concurrency < 1 || f.concurrency > 256 {
		return usagef("--forward-concurrency is from 1 to 256")
	}
	for _, value := range f.waits {
		wait, err := typed.Duration(value)
		if err != nil || wait == 0 {
			return usagef("--forward-schedule: write waits with their units, such as 10s,5m,1h")
		}
		f.schedule = append(f.schedule, wait)
	}
	if f.schedule == nil {
		f.schedule = relay.DefaultSchedule
	}
	if err := f.parseTargets(); err != nil {
		return err
	}
	return f.parseEvents()
}

// parseTargets calls a lone URL "default", so that its backlog follows it when the URL is corrected.
// Several unnamed ones are named after their URLs, so that their order does not matter.
func (f *forwardFlags) parseTargets() error {
	unnamed := len(slices.DeleteFunc(slices.Clone(f.targets), namePrefix.MatchString))
	for _, value := range f.targets {
		name, rest := cutName(value)
		u, err := parseURL("--forward", rest)
		switch {
		case err != nil:
			return err
		case name == "" && unnamed == 1:
			name = "default"
		case name == "":
			sum := sha256.Sum256([]byte(text.URL(u.String())))
			name = fmt.Sprintf("%s-%x", u.Hostname(), sum[:3])
		}
		if f.index(name) >= 0 || strings.HasPrefix(name, "alert:") {
			return usagef("--forward: the name %s is taken; give each destination its own, as NAME=URL", name)
		}
		f.forwards = append(f.forwards, forward{name: name, url: u.String()})
	}
	return nil
}

func (f *forwardFlags) parseEvents() error {
	for _, value := range f.events {
		name, list := cutName(value)
		i := f.index(name)
		if name == "" && len(f.forwards) == 1 {
			i = 0
		}
		names, err := parseEvents("forward-events", strings.Split(list, ","))
		if err != nil {
			return err
		} else if i < 0 || len(names) == 0 {
			return usagef("--forward-events %q: write NAME=EVENT,... where NAME is that of a --forward", value)
		}
		f.forwards[i].events = append(f.forwards[i].events, names...)
	}
	return nil
}

func (f *forwardFlags) index(name string) int {
	return slices.IndexFunc(f.forwards, func(to forward) bool { return to.name == name })
}

func (f *forwardFlags) route(e ledger.Event) (names []string) {
	for _, to := range f.forwards {
		if len(to.events) == 0 || events.Named(to.events, e) {
			names = append(names, to.name)
		}
	}
	return names
}

func (f *forwardFlags) destinations(secrets []string) (destinations []relay.Destination) {
	for _, to := range f.forwards {
		destinations = append(destinations, relay.Destination{
			Name: to.name, URL: to.url, Compose: relay.Forward(secrets), Schedule: f.schedule, Concurrency: f.concurrency,
		})
	}
	return destinations
}
