package config

import "strings"

// addDestination sets up a named receiver's key destination. Only its own table of receipts can show
// what a destination has lost, so without one the key changes nothing.
func (src Sources) addDestination(s *receiverSettings) error {
	if s.given["destination"].level == builtIn {
		return nil
	}
	filters, err := src.DestinationFilters()
	if err != nil {
		return err
	}
	name := strings.TrimSpace(s.destination)
	filter, found := filters[name]
	if !found && len(filters) == 0 {
		return s.invalidf("destination", "the file has no destinations: add %.63q under that key", name)
	}
	if !found {
		return s.invalidf("destination", "the file has no destination %.63q; it has: %s", name, strings.Join(src.DestinationNames(), ", "))
	}
	options := &s.receiver.Options
	if s.receiver.Receipts != nil {
		options.Destination = name
		options.DestinationWants = filter.Wants
	}
	return nil
}
