package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// role is what a run may do with one hook.
type role int

const (
	owner    role = iota // the run defines the hook's policy, health and retention
	byHand               // it sends and records attempts, and changes nothing else
	outsider             // it leaves the hook alone
)

// claims reports whether the run takes its hooks for a named receiver.
func (r Receiver) claims() bool { return r.Name != "" && !r.ByHand }

// yieldsToSchedule reports whether the run has only flags and no schedule, and a scheduled run with only flags looks after the hook.
func (r Receiver) yieldsToSchedule(hook ledger.Hook, now ledger.Time) bool {
	return r.Name == "" && !r.Scheduled && hook.Receiver == "" && now < hook.FreeAt()
}

// roleFor decides the run's role for a hook. It holds for certain only while the run has the hook's lease.
// An outsider gets a refusal if it has selected another receiver's hook.
func (r *run) roleFor(hook ledger.Hook, presence presence) (_ role, refusal error) {
	receiver := r.options.Receiver
	given := owner
	if receiver.ByHand {
		given = byHand
	}
	now := r.clock.now()
	isFree := (hook.Receiver == "" || now >= hook.FreeAt()) && !r.clock.isWrong()
	switch {
	case receiver.yieldsToSchedule(hook, now):
		return byHand, nil
	case hook.Receiver == receiver.Name, receiver.ByHand && presence == listed && receiver.Inherits(hook, r.receivers):
		return given, nil
	case hook.Receiver == "" && (presence == listed || now.Sub(hook.PassedAt) >= ledger.ClaimLifetime):
		return given, nil
	case receiver.Name != "" && presence != listed:
		// Without GitHub's list, a scope may seem to take in a hook that others are looking after.
		return outsider, nil
	case receiver.Name == "" && (!isFree || presence != listed || r.options.Narrow()):
		return byHand, nil
	case isFree:
		return given, nil
	}
	return outsider, fmt.Errorf("it belongs to receiver %s, so receiver %s left it alone: %s", hook.Receiver, receiver.Name, hook.ClaimAdvice())
}

// registerReceiver records a named receiver and its file.
func (r *run) registerReceiver() (err error) {
	receiver := r.options.Receiver
	if receiver.Name == "" {
		return nil
	}
	r.receivers, err = r.origin.ReceiverRuns(r.uncancelledCtx)
	if err != nil || !receiver.claims() {
		return err
	}
	return r.ledger.RegisterReceiver(r.uncancelledCtx, receiver.Name, receiver.ConfigFile, receiver.InFile, r.clock.now())
}

// Inherits reports whether the receiver may take a hook at once: its holder came from the same file, which no longer gives it the hook.
func (r Receiver) Inherits(hook ledger.Hook, known []ledger.ReceiverRun) bool {
	holder := receiverNamed(hook.Receiver, known)
	if len(r.InFile) == 0 || holder.Name == r.Name || holder.ConfigFile != r.ConfigFile {
		return false
	}
	// The files of two teams can have one path, each on its own machine, and must not take turns at a hook.
	// So the two receivers were once in a file together, or this one is new. It is new until a run has succeeded.
	own := receiverNamed(r.Name, known)
	isNew := own.SucceededAt == 0 && (own.AddedAt == 0 || holder.AddedAt < own.AddedAt)
	if !isNew && !holder.SharedFileWith(r.Name) {
		return false
	}
	return !slices.Contains(r.InFile, holder.Name) || r.MaySelect != nil && !r.MaySelect(holder.Name, hook)
}

// receiverNamed returns the zero value for a name that is not known.
func receiverNamed(name string, known []ledger.ReceiverRun) ledger.ReceiverRun {
	if i := slices.IndexFunc(known, func(k ledger.ReceiverRun) bool { return k.Name == name }); i >= 0 {
		return known[i]
	}
	return ledger.ReceiverRun{}
}

// inheritHooks takes the hooks that the receiver selects and inherits, deleted ones too, and changes known to match.
// It waits for no lease, since a pass that began under the old name may outlast the one run in which this receiver is new.
func (r *run) inheritHooks(known []ledger.Hook) error {
	receiver := r.options.Receiver
	if !receiver.claims() {
		return nil
	}
	now := r.clock.now()
	byHolder := map[string][]int64{}
	for i, hook := range known {
		if hook.Receiver != "" && hook.Receiver != receiver.Name && r.finder.selected(hook) && receiver.Inherits(hook, r.receivers) {
			byHolder[hook.Receiver] = append(byHolder[hook.Receiver], hook.ID)
			known[i].Receiver, known[i].ConfigFile, known[i].ClaimedAt = receiver.Name, receiver.ConfigFile, now
		}
	}
	for holder, hookIDs := range byHolder {
		move := r.ledger.InheritHooks
		if slices.Contains(receiver.InFile, holder) {
			move = r.ledger.MoveHooks // it is still wanted, even with no hook
		}
		if err := move(r.uncancelledCtx, holder, receiver.Name, hookIDs, now); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) takesPart() bool { return p.role != outsider }

// takeRole settles the pass's role, now that it has the lease. An owner takes the hook over from whoever had it.
func (p *pass) takeRole() error {
	p.role, p.refusal = p.run.roleFor(p.hook, p.presence)
	if err := p.refusalToSwitch(); err != nil && p.takesPart() {
		p.role, p.refusal = outsider, err
	}
	receiver := p.run.options.Receiver
	isWantedAgain := p.hook.ForgottenAt > 0 && p.presence == listed && !p.run.options.Narrow()
	if p.role == owner && (p.hook.Receiver != receiver.Name || isWantedAgain) {
		var claimedAt ledger.Time
		if receiver.claims() {
			claimedAt = p.now()
		}
		if err := p.ledger.GiveHook(p.ctx, p.hook.ID, receiver.Name, claimedAt); err != nil {
			p.role = byHand // the hook is not the run's own, so it must redefine nothing
			return err
		}
		p.hook.Receiver, p.hook.ConfigFile, p.hook.ForgottenAt = receiver.Name, receiver.ConfigFile, 0
	}
	p.rules.opensGaps = p.role == owner
	return nil
}

// renewClaims records which of its hooks a named receiver has read in this run.
// A scheduled run with only flags also claims those that it could not read, or a run by hand would end their trouble.
func (r *run) renewClaims(ctx context.Context, passes []*pass) error {
	receiver := r.options.Receiver
	isScheduled := receiver.Name == "" && receiver.Scheduled && !receiver.ByHand && !r.options.Narrow()
	if !receiver.claims() && !isScheduled || r.clock.isWrong() {
		return nil
	}
	claimed := where(passes, func(p *pass) bool { return p.result.read.reached || isScheduled })
	return r.ledger.RenewClaims(ctx, receiver.Name, hookIDsOf(claimed), r.clock.now())
}

func hookIDsOf(passes []*pass) []int64 {
	ids := make([]int64, len(passes))
	for i, p := range passes {
		ids[i] = p.hook.ID
	}
	return ids
}

// A pass by hand is one that a person runs on a hook with other options than those of the hook's receiver.
// It records the attempts that it reads and the requests that it makes. It does not record what follows
// from its options, such as a policy or a gap.

// keepToReceiversRules keeps a run that lacks the receiver's file from sending anything that the receiver would not.
func (p *pass) keepToReceiversRules() error {
	stored, err := ledger.PolicyOf(p.hook)
	if err != nil {
		return err
	}
	p.rules.Destination = cmp.Or(p.rules.Destination, stored.Destination)
	if p.run.options.Receiver.ByHand {
		return nil
	}
	// A schedule with only flags has no file to bring, so naming events is the one way to ask for those that it leaves out.
	if p.hook.Receiver != "" || len(p.rules.Filter.Events) == 0 {
		p.rules.ReceiverFilter = stored.Filter
	}
	p.rules.Filter.Superseded = cmp.Or(p.rules.Filter.Superseded, stored.Filter.Superseded)
	p.rules.Filter.FinalStatuses = slices.Concat(p.rules.Filter.FinalStatuses, stored.Filter.FinalStatuses)
	p.rules.MaxRedeliveries = min(p.rules.MaxRedeliveries, stored.MaxRedeliveries)
	p.rules.Grace = max(p.rules.Grace, stored.Grace)
	return nil
}

// withChangesByHand returns a hook as it was stored, with what a pass by hand may add to it.
func withChangesByHand(stored, seen ledger.Hook) ledger.Hook {
	stored.Recovered = seen.Recovered
	stored.Reading.OnlyDirectSince = seen.Reading.OnlyDirectSince
	stored.Reading.ByHand = seen.Reading.ByHand
	stored.Reading.ScansByHand = seen.Reading.ScansByHand
	return stored
}

// notesOfRunByHand returns a note for each receiver whose hooks the run worked on by hand.
func (r *run) notesOfRunByHand(passes []*pass) (notes []string) {
	for _, p := range passes {
		receiver := r.options.Receiver
		if receiver.Name == "" {
			receiver.Name = p.hook.Receiver
			receiver.ConfigFile = p.hook.ConfigFile
		}
		if p.role != byHand {
			continue
		}
		if receiver.Name == "" {
			notes = append(notes, "where a scheduled run looks after a hook, this run by hand left its policy, health, retention and alerts as they were")
			continue
		}
		limit := "kept to the filters of"
		if receiver.ByHand {
			limit = "overrode settings of"
		}
		notes = append(notes, fmt.Sprintf("this run by hand %s receiver %s, and left its policy, health, retention and alerts as they were; "+
			"for the receiver's own run: hookmend reconcile --config %s --receiver %s",
			limit, receiver.Name, text.Quote(receiver.ConfigFile), text.Quote(receiver.Name)))
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}

// notesOfChangedSchedule warns a run with only flags that has replaced the policy of another, since a person may have started it.
func (r *run) notesOfChangedSchedule(passes []*pass) []string {
	now := r.clock.now()
	changed := where(passes, func(p *pass) bool {
		wasScheduled := p.atStart.Receiver == "" && now < p.atStart.FreeAt()
		return wasScheduled && p.hook.Policy != p.atStart.Policy
	})
	if len(changed) == 0 || r.options.Receiver.Name != "" || r.options.DryRun {
		return nil
	}
	return []string{fmt.Sprintf("this run counts as scheduled, and has other filters or limits than the last one for %s: "+
		"health and alerts now go by these, until the next scheduled run. To change nothing, run it without alert channels, a heartbeat, metrics and --every",
		text.Count(len(changed), "hook"))}
}

// register writes a hook to the ledger if something about it is new, and returns all that is known of it.
func (r *run) register(found Found, known []ledger.Hook) (ledger.Hook, error) {
	hook := found.Hook
	i := slices.IndexFunc(known, func(k ledger.Hook) bool { return sameHook(k, hook) })
	if i < 0 {
		return r.registerNew(found)
	}
	stored := known[i]
	if role, _ := r.roleFor(stored, listed); role != owner {
		return stored, nil
	}
	if !text.IsSameURL(stored.URL, hook.URL) {
		if err := r.ledger.NoteURLChange(r.uncancelledCtx, stored.ID, r.clock.now()); err != nil {
			return stored, err
		}
	} else if stored.URL == hook.URL && stored.Name == hook.Name && stored.ContentType == hook.ContentType && stored.FoundBy == hook.FoundBy {
		return stored, nil
	}
	return r.ledger.SaveHook(r.uncancelledCtx, hook)
}

// registerNew has no earlier URL to compare with. If the inbox has had nothing since the hook was last edited,
// that edit is taken to have changed the URL.
func (r *run) registerNew(found Found) (ledger.Hook, error) {
	hook, err := r.ledger.SaveHook(r.uncancelledCtx, found.Hook)
	if err != nil {
		return hook, err
	}
	editedAt := ledger.At(found.GitHub.UpdatedAt)
	first, err := r.origin.FirstReceiptFrom(r.uncancelledCtx, hook, 0)
	if err != nil || first == 0 {
		return hook, err
	}
	sinceEdit, err := r.origin.FirstReceiptFrom(r.uncancelledCtx, hook, editedAt)
	if err != nil || sinceEdit > 0 {
		return hook, err
	}
	return hook, r.ledger.NoteURLChange(r.uncancelledCtx, hook.ID, editedAt)
}
