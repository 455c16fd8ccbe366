package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/events"
)

// filterRecord is a DestinationFilter as the ledger keeps it.
type filterRecord struct {
	Repositories  []string `json:"repo,omitempty"`
	Events        []string `json:"event,omitempty"`
	IgnoreSenders []string `json:"ignore_sender,omitempty"`
	Where         []string `json:"where,omitempty"`
}

// FilterRecords returns each destination's filter by name, in the form that FilterOfDestination reads.
func (s *Serve) FilterRecords() map[string]string {
	records := map[string]string{}
	for _, d := range s.Destinations {
		record := filterRecord{Repositories: d.Repositories, Events: d.Filter.Events, IgnoreSenders: d.Filter.IgnoreSenders}
		for _, condition := range d.Filter.Where {
			record.Where = append(record.Where, condition.String())
		}
		encoded, _ := json.Marshal(record) // it has only strings
		records[d.Name] = string(encoded)
	}
	return records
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
		return parseFilterRecord(record)
	}
	known := slices.AppendSeq(slices.Collect(maps.Keys(inFile)), maps.Keys(records))
	slices.Sort(known)
	if len(known) == 0 {
		return DestinationFilter{}, usage.Errorf("no destination is known: give --config, or first start this release's serve with it")
	}
	return DestinationFilter{}, usage.Errorf("there is no destination %.63q; there are: %s", name, strings.Join(slices.Compact(known), ", "))
}

func parseFilterRecord(encoded string) (DestinationFilter, error) {
	var record filterRecord
	decoder := json.NewDecoder(strings.NewReader(encoded))
	decoder.DisallowUnknownFields() // to ignore a later release's condition would send too much
	if err := decoder.Decode(&record); err != nil {
		return DestinationFilter{}, fmt.Errorf("the destination's filter in the ledger cannot be read (%w): give --config", err)
	}
	parsed := DestinationFilter{
		Repositories: record.Repositories,
		Filter:       events.Filter{Events: record.Events, IgnoreSenders: record.IgnoreSenders},
	}
	for _, typed := range record.Where {
		condition, err := events.ParseCondition(typed)
		if err != nil {
			return DestinationFilter{}, err
		}
		parsed.Filter.Where = append(parsed.Filter.Where, condition)
	}
	return parsed, nil
}
