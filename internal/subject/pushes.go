package subject

import "sync"

// links is the known moves of one ref: for each commit, the commits from which a push moved the ref to it.
// Commit timestamps prove nothing, since a force push can move a ref to an older commit.
type links map[string][]string

func linksOf(thread []Event) links {
	known := links{}
	for _, e := range thread {
		if e.isLink() {
			known[e.After] = append(known[e.After], e.Before)
		}
	}
	return known
}

func (f Facts) isLink() bool { return f.Event == "push" && f.Before != "" && f.After != "" }

// leadingTo returns a commit, and each commit from which known pushes lead to it.
func (l links) leadingTo(commit string) map[string]bool {
	found := map[string]bool{commit: true}
	for queue := []string{commit}; len(queue) > 0; queue = queue[1:] {
		for _, earlier := range l[queue[0]] {
			if !found[earlier] {
				found[earlier] = true
				queue = append(queue, earlier)
			}
		}
	}
	return found
}

// precedes returns the test of whether a push provably came before this one.
func (l links) precedes(later Facts) func(Facts) bool {
	leadsToLater := sync.OnceValue(func() map[string]bool { return l.leadingTo(later.Before) })
	return func(e Facts) bool {
		if !e.isLink() || !later.isLink() || e.ChangedAt == 0 || e.ChangedAt > later.ChangedAt || !leadsToLater()[e.After] {
			return false
		}
		// After a rollback the links lead both ways, and only the time can tell.
		return e.ChangedAt < later.ChangedAt || !l.leadingTo(e.Before)[later.After]
	}
}
