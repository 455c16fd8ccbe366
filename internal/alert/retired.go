package alert

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// An alert about something that has been retired has no run of its own any more, and the ledger does not hold its channels' secrets.
// So it keeps a digest of each channel's address, and whoever has the same channel tells it of the end.

// addresses returns the name of each channel that is on, by the digest of its address.
func (c Channels) addresses() map[string]string {
	names := map[string]string{}
	for _, d := range c.Destinations() {
		address := d.URL
		if d.Name == ledger.AlertChannel(c.Receiver, ledger.AlertPagerDuty) {
			address += " " + c.PagerDutyKey
		}
		digest := sha256.Sum256([]byte(address))
		names[fmt.Sprintf("%x", digest[:8])] = d.Name
	}
	return names
}

// withAddresses adds the round's addresses to those that an alert keeps.
// The earlier ones stay, or two processes whose settings differ would tell of it in turn for ever.
func (r *round) withAddresses(kept string) string {
	all := slices.AppendSeq(strings.Fields(kept), maps.Keys(r.addresses))
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " ")
}

// ResolveRetired queues the end of the alerts about forgotten hooks and receivers, for those of the channels that were told of them.
// It reports whether it queued anything, and returns the incidents of channels.Receiver that some channel still takes to be open.
func ResolveRetired(ctx context.Context, l *ledger.Ledger, channels Channels, now ledger.Time) (hasQueued bool, stillOpen []string, err error) {
	fleet, err := view.ReadFleet(ctx, l, view.Scope{}, now)
	if err != nil {
		return false, nil, err
	}
	base := round{addresses: channels.addresses(), now: now}
	base.noteRetired(fleet)
	err = l.ChangeAlerts(ctx, func(before []ledger.Alert) ([]ledger.Alert, []ledger.OutboxRow) {
		r := base
		others, untold := r.resolveRetired(before)
		hasQueued, stillOpen = len(r.rows) > 0, nil
		for _, a := range untold {
			if storedOwner(&a).receiver() == channels.Receiver {
				stillOpen = append(stillOpen, a.Incident)
			}
		}
		return append(others, untold...), r.rows
	})
	return hasQueued, stillOpen, err
}

func (r *round) noteRetired(fleet view.Fleet) {
	r.isHookRetired = make(map[string]bool, len(fleet.Hooks))
	for _, h := range fleet.Hooks {
		r.isHookRetired[subjectOf(h.Record)] = false
	}
	for _, h := range fleet.Retired {
		r.isHookRetired[subjectOf(h.Record)] = true
	}
	r.forgottenReceivers = fleet.Chosen.ForgottenReceivers()
}

// isRetired reports whether an alert is about a hook or a receiver that is no longer wanted, or about runs with flags that no longer come.
func (r *round) isRetired(a *ledger.Alert) bool {
	if isRetired, isHook := r.isHookRetired[a.Subject]; isHook {
		return isRetired
	}
	if receiver := storedOwner(a).receiver(); receiver != "" {
		return slices.Contains(r.forgottenReceivers, receiver)
	}
	return strings.HasPrefix(a.Subject, scopeSubject) && storedOwner(a) != r.runOwner && r.now.Sub(a.SeenAt) >= nextRunWithin(a)
}

// nextRunWithin is how long the runs that an alert is about may stay away before they are taken to have stopped.
func nextRunWithin(a *ledger.Alert) time.Duration {
	if a.Incident == "" { // nobody has been told, so waiting does no harm
		return ledger.DefaultPolicy().Window
	}
	return max(otherFlagsWaitFor, 2*a.SeenAt.Sub(cmp.Or(a.SeenBeforeAt, a.SeenAt)))
}

// resolveRetired ends the alerts about what has been retired, and returns the others.
// untold has the retired ones that must wait for somebody with their other channels.
func (r *round) resolveRetired(alerts []ledger.Alert) (others, untold []ledger.Alert) {
	var retired []ledger.Alert
	goesOn := map[string]bool{}
	for _, a := range alerts {
		if r.isRetired(&a) {
			retired = append(retired, a)
		} else {
			others = append(others, a)
			goesOn[a.Incident] = true
		}
	}
	for _, incident := range group.By(retired, func(a ledger.Alert) string { return a.Incident }) {
		first := &incident[0]
		if first.Incident == "" || goesOn[first.Incident] {
			continue
		}
		recipients, lacking := r.channelsToldOf(first)
		former := reconciler.Receiver{Name: storedOwner(first).receiver()}
		m := newMessage(Kind(first.Kind), Resolved, first.Incident, text.Clean("Resolved: "+headline(namesOf(incident), former)+": no longer watched"))
		m.Receiver = former.Name
		r.send(m, recipients)
		if len(recipients) > 0 && len(lacking) == 0 {
			continue
		}
		for _, a := range incident {
			if len(recipients) > 0 {
				// If it is taken up again, every channel hears of it afresh.
				a.Addresses, a.Channels = strings.Join(lacking, " "), ""
			}
			untold = append(untold, a)
		}
	}
	return others, untold
}

// channelsToldOf returns those of the round's channels that were told of an alert, and the addresses of the ones that it lacks.
func (r *round) channelsToldOf(a *ledger.Alert) (names, lacking []string) {
	isOwnRun := r.receiver.Name != "" && storedOwner(a) == r.runOwner
	if isOwnRun || a.Addresses == "" { // an earlier release kept no address
		return slices.Sorted(maps.Values(r.addresses)), nil
	}
	for _, address := range strings.Fields(a.Addresses) {
		if name, isHere := r.addresses[address]; isHere {
			names = append(names, name)
		} else {
			lacking = append(lacking, address)
		}
	}
	return names, lacking
}
