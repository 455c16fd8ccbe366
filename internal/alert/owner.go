package alert

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// owner says whose an alert is. Only its owner repeats and resolves it.
//
// A named receiver is known by its name. Runs that have only flags have no name, so they are known by the flags that decide
// what they can see: the filter for an alert about a hook, and the scope for one about the run itself.
// The ledger stores the owner, so a change to how those two are written would leave open alerts without one.
type owner string

// serveOwner owns the alerts for destinations that are down.
const serveOwner owner = "serve"

// otherFlagsWaitFor is how long an alert must have gone unseen before a run with other flags may resolve it.
const otherFlagsWaitFor = 2 * time.Hour

// receiver is the owner's name, or "" if it is no named receiver.
func (o owner) receiver() string { return ledger.ReceiverOfAlertOwner(string(o)) }

func namedOwner(receiver string) owner { return owner(ledger.AlertOwner(receiver)) }

func storedOwner(a *ledger.Alert) owner { return owner(a.View) }

func ownerOfHook(hook *view.Hook) owner {
	if hook.Receiver != "" {
		return namedOwner(hook.Receiver)
	}
	filter := hook.Policy.Filter
	written := fmt.Sprintf("{%v %v %v}", filter.Events, filter.SkipEvents, filter.MaxAges)
	if len(filter.FinalStatuses) > 0 {
		written += fmt.Sprint(filter.FinalStatuses)
	}
	return owner(written)
}

func ownerOfRun(options reconciler.Options) owner {
	if options.Receiver.Name != "" {
		return namedOwner(options.Receiver.Name)
	}
	s := options.Scope
	written := fmt.Sprintf("{%v %v %v %v %v %v}", s.Owners, s.OrganizationRepos, s.InstalledRepos, s.HookIDs, s.HookURLs, s.AllHooks)
	if len(s.SkipRepos) > 0 {
		written += fmt.Sprint(s.SkipRepos)
	}
	sum := sha256.Sum256([]byte(written))
	return owner(hex.EncodeToString(sum[:8]))
}

// ownerOf is who owns an alert about a subject, if this round finds that it holds.
func (r *round) ownerOf(subject string) owner {
	hookOwner, isHook := r.hookOwners[subject]
	switch {
	case isHook:
		return hookOwner
	case strings.HasPrefix(subject, downSubject):
		return serveOwner
	case r.receiver.Name != "", strings.HasPrefix(subject, scopeSubject):
		return r.runOwner
	}
	return ""
}

// mayChange reports whether the round may change an alert. A hook's alerts belong to the runs that select it, whoever opened them.
func (r *round) mayChange(a *ledger.Alert) bool {
	kind := Kind(a.Kind)
	if kind == DestinationDown {
		return r.isServe
	}
	if r.isServe && kind != DeadLetters {
		return false
	}
	if _, isHook := r.hookOwners[a.Subject]; isHook {
		return r.selected[a.Subject] != nil
	}
	if strings.HasPrefix(a.Subject, scopeSubject) {
		return storedOwner(a) == r.runOwner
	}
	return storedOwner(a).receiver() == r.receiver.Name
}

// adopt takes over the alerts of hooks that have passed to this round's receiver. They forget the channels of their
// former owner, so the receiver's own channels hear of them afresh, and alone hear of their end.
//
// An incident keeps its id, so that PagerDuty can resolve it. If its hooks part ways, the id stays with those that have
// yet to be adopted by somebody else, and the rest start anew: no receiver may resolve an incident that another still has.
func (r *round) adopt(own, others []ledger.Alert) {
	sharedIncidents := map[string]bool{}
	for _, a := range others {
		sharedIncidents[a.Incident] = true
	}
	for i := range own {
		a := &own[i]
		if storedOwner(a).receiver() == r.receiver.Name {
			continue
		}
		a.View = string(r.ownerOf(a.Subject))
		a.Channels, a.Addresses = "", ""
		if sharedIncidents[a.Incident] {
			a.Incident = ""
		}
	}
}
