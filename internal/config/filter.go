package config

import (
	"errors"
	"strings"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/typed"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/reconciler"
)

// filterSettings say which deliveries are wanted.
type filterSettings struct {
	events, skipEvents, maxAges, finalStatuses []string
	superseded                                 replay.WhenSuperseded
}

func (f *filterSettings) define(s *settings) {
	flags := s.with(traits{role: filtersDeliveries})
	flags.StringSliceVar(&f.events, "event", nil, "only this `EVENT[.ACTION]`; repeatable; ping is skipped unless named")
	flags.StringSliceVar(&f.skipEvents, "skip-event", nil, "not this `EVENT[.ACTION]`; repeatable")
	flags.StringSliceVar(&f.maxAges, "max-age", nil, "skip deliveries older than `[EVENT[.ACTION]=]DURATION`; repeatable")
	flags.StringSliceVar(&f.finalStatuses, "final-status", nil, "skip deliveries whose last answer was this `CODE`, or timeout; repeatable")
	f.superseded = replay.SendSuperseded
	flags.Var(&f.superseded, "superseded", "what to do with a delivery when a later event about its subject has arrived")
}

func (f *filterSettings) parse(s *settings) (filter reconciler.Filter, err error) {
	filter.SkipSuperseded = f.superseded == replay.SkipSuperseded
	var eventErr, skipErr, ageErr, statusErr error
	filter.Events, eventErr = ParseEvents("event", f.events)
	if eventErr == nil && s.isGiven("event") && len(filter.Events) == 0 {
		eventErr = errors.New("--event is empty: leave the flag out to take everything")
	}
	filter.SkipEvents, skipErr = ParseEvents("skip-event", f.skipEvents)
	filter.MaxAges, ageErr = parseMaxAges(f.maxAges)
	filter.FinalStatuses, statusErr = parseFinalStatuses(f.finalStatuses)
	return filter, errors.Join(
		s.invalid("event", eventErr), s.invalid("skip-event", skipErr), s.invalid("max-age", ageErr), s.invalid("final-status", statusErr))
}

func parseMaxAges(values []string) (maxAges []reconciler.MaxAge, err error) {
	for _, value := range values {
		event, length, named := strings.Cut(value, "=")
		if !named {
			event, length = "", value
		}
		events, eventErr := ParseEvents("max-age", []string{event})
		age, ageErr := typed.Duration(length)
		if eventErr != nil || ageErr != nil || age == 0 {
			return nil, usage.Errorf("--max-age %q: write DURATION or EVENT=DURATION, such as 6h or workflow_job=30m", value)
		}
		maxAges = append(maxAges, reconciler.MaxAge{Event: strings.Join(events, ""), Age: age})
	}
	return maxAges, nil
}

func parseFinalStatuses(values []string) (statuses []answer.Status, err error) {
	for _, value := range values {
		status, err := answer.ParseStatus(value)
		if err != nil {
			return nil, usage.Errorf("--final-status: %w", err)
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}
