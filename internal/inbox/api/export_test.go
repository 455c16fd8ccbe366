package api

import (
	"maps"
	"slices"
)

// RouteNames returns the routes that Handler serves, without Prefix.
func RouteNames() []string { return slices.Sorted(maps.Keys(server{}.routes())) }
