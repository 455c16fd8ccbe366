package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

// DestinationFilter says which received events a destination gets. An application's own rows are never filtered.
type DestinationFilter struct {
	// Repositories are each OWNER/NAME or OWNER/*. None means all.
	Repositories []string
	// Filter has the other conditions.
	Filter events.Filter
}

// Wants reports whether a received event is to be forwarded there. It needs the event's headers and body only for where.
func (f DestinationFilter) Wants(event ledger.Event) bool {
	isOfRepository := len(f.Repositories) == 0 || ledger.Repositories(f.Repositories).Cover(event.Repository)
	return isOfRepository && f.Filter.Matches(event)
}

// DestinationFilters returns the filter of each destination in the file, by name. It needs none of their secrets.
func (src Sources) DestinationFilters() (map[string]DestinationFilter, error) {
	filters := map[string]DestinationFilter{}
	for _, own := range src.file().destinations {
		s, err := src.fillDestination(own, func(s setting) bool { return s.role == filtersDeliveries })
		if err != nil {
			return nil, err
		}
		filters[own.name], err = s.filter.parse(s.settings)
		if err != nil {
			return nil, err
		}
	}
	return filters, nil
}

// destinationFilterSettings are the filters of the events command, as keys of a destination.
type destinationFilterSettings struct{ events, repositories, senders, conditions []string }

func (f *destinationFilterSettings) define(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.events, "event", nil, "only this `EVENT[.ACTION]`; none for only an application's own rows")
	flags.StringSliceVar(&f.repositories, "repo", nil, "only this repository, as `OWNER/NAME`; OWNER/* for all of an owner's")
	flags.StringSliceVar(&f.senders, "ignore-sender", nil, "not what this `login` did")
	flags.StringArrayVar(&f.conditions, "where", nil, "only where the payload has `PATH=VALUE`; all must hold")
}

func (f *destinationFilterSettings) parse(s *settings) (DestinationFilter, error) {
	var (
		parsed   DestinationFilter
		mistakes []error
		err      error
	)
	parsed.Filter.Events, err = usage.ParseEvents("event", f.events)
	mistakes = append(mistakes, s.invalid("event", err))
	if err == nil && s.given["event"].level != builtIn && len(parsed.Filter.Events) == 0 {
		mistakes = append(mistakes, s.invalidf("event", "it is empty: leave the key out to send everything, or write none to send no received event"))
	}
	if s.given["repo"].level != builtIn && len(f.repositories) == 0 {
		mistakes = append(mistakes, s.invalidf("repo", "it is empty: leave the key out to send the events of every repository"))
	}
	for _, value := range f.repositories {
		repository, err := parseRepositoryOrOwner(value)
		parsed.Repositories = append(parsed.Repositories, repository)
		mistakes = append(mistakes, s.invalid("repo", err))
	}
	for _, sender := range f.senders {
		login := strings.TrimPrefix(strings.TrimSpace(sender), "@")
		parsed.Filter.IgnoreSenders = append(parsed.Filter.IgnoreSenders, login)
	}
	for _, value := range f.conditions {
		condition, err := events.ParseCondition(value)
		parsed.Filter.Where = append(parsed.Filter.Where, condition)
		mistakes = append(mistakes, s.invalid("where", err))
	}
	return parsed, errors.Join(mistakes...)
}

// parseRepositoryOrOwner returns OWNER/NAME or OWNER/*.
func parseRepositoryOrOwner(value string) (string, error) {
	owner, isWholeOwner := strings.CutSuffix(strings.TrimSpace(value), "/*")
	if isWholeOwner {
		name, _, err := usage.ParseOrganization("repo", owner)
		return name + "/*", err
	}
	if strings.Contains(value, "*") {
		return "", errors.New("a * stands only for all of an owner's repositories, as in acme/*")
	}
	repository, _, err := usage.ParseRepository("repo", value)
	return repository.String(), err
}

// filterRecord is a DestinationFilter as the ledger keeps it.
type filterRecord struct {
	Repositories  []string           `json:"repo,omitempty"`
	Events        []string           `json:"event,omitempty"`
	IgnoreSenders []string           `json:"ignore_sender,omitempty"`
	Where         []events.Condition `json:"where,omitempty"`
}

// Record returns the filter in the form that FilterOfDestination reads.
func (f DestinationFilter) Record() string {
	record := filterRecord{Repositories: f.Repositories, Events: f.Filter.Events, IgnoreSenders: f.Filter.IgnoreSenders, Where: f.Filter.Where}
	encoded, _ := json.Marshal(record) // it has only text
	return string(encoded)
}

// FilterOfDestination returns a destination's filter from the file, or else from what serve has recorded.
// It refuses a name that neither has, since nothing then says what that destination may see.
func (src Sources) FilterOfDestination(name string, records map[string]string) (DestinationFilter, error) {
	inFile, err := src.DestinationFilters()
	if err != nil {
		return DestinationFilter{}, err
	}
	if filter, found := inFile[name]; found {
		return filter, nil
	}
	if record, found := records[name]; found {
		return ParseFilterRecord(record)
	}
	known := slices.AppendSeq(slices.Collect(maps.Keys(inFile)), maps.Keys(records))
	slices.Sort(known)
	if len(known) == 0 {
		return DestinationFilter{}, usage.Errorf("no destination is known: give --config, or first start this release's serve with it")
	}
	return DestinationFilter{}, usage.Errorf("there is no destination %s; there are: %s", text.Typed(name), strings.Join(slices.Compact(known), ", "))
}

// ParseFilterRecord reads what Record returns.
func ParseFilterRecord(encoded string) (DestinationFilter, error) {
	var record filterRecord
	decoder := json.NewDecoder(strings.NewReader(encoded))
	decoder.DisallowUnknownFields() // to ignore a later release's condition would send too much
	if err := decoder.Decode(&record); err != nil {
		return DestinationFilter{}, fmt.Errorf("the destination's filter in the ledger cannot be read (%w): give --config", err)
	}
	filter := events.Filter{Events: record.Events, IgnoreSenders: record.IgnoreSenders, Where: record.Where}
	return DestinationFilter{Repositories: record.Repositories, Filter: filter}, nil
}
