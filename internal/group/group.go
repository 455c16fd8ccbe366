// Package group splits a list into groups.
package group

// By puts together the items that have the same key. The groups are in the order of their first items.
func By[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, isKnown := places[key]; !isKnown {
			places[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], item)
	}
	return groups
}
