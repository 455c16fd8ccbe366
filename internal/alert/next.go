package alert

import (
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/reconciler"
)

// nextCommand is what to run about a message, whose first condition is given.
// For a named receiver it names the file, which brings the ledger, the receipts and the filters.
func (m Message) nextCommand(first *condition, receiver reconciler.Receiver) string {
	// A condition without a hook still has its receiver.
	owned := first.hook.Hook
	owned.Receiver = receiver.Name
	owned.ConfigFile = receiver.ConfigFile
	suggest := func(command string, args ...string) string {
		return "hookmend " + view.RefOf(owned).Suggest(command, args...)
	}
	switch {
	case m.Kind == DeadLetters:
		return suggest("outbox", "--dead")
	case m.Kind == DestinationDown:
		return suggest("outbox")
	case m.isCuredByRebuilding():
		return suggest("replay", "--gaps", "--rebuilt", "--to", "RECEIVER_URL")
	case m.Kind == Gap:
		return suggest("gaps")
	case !first.hasHook() && receiver.Name == "":
		return "hookmend doctor, with the flags of the scheduled run"
	case !first.hasHook() || m.Kind == Unreadable:
		return suggest("doctor")
	case m.HookCount > 1:
		return suggest("status")
	}
	redeliver := suggest("reconcile", "--retry-now")
	if lost := first.hook.Lost; lost.Saved > 0 && lost.EarliestExpiry > 0 && lost.EarliestExpiry < first.hook.Now {
		// What has expired is older than anything that GitHub still has, so it goes first.
		return suggest("replay", "--gaps", "--to", "RECEIVER_URL") + "; " + redeliver
	}
	return redeliver
}
