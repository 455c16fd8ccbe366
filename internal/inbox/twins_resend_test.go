package inbox_test

import (
	"context"
	"testing"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func TestAResendByFilterQueuesOneOfTwoTwins(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.post(r.gap(queued("rebuilt")), queued("original"))
		resend := func(destination string, wants func(ledger.Event) bool, guids ...string) act.Resent {
			resent, err := act.Resend(r.Context(), r.ledger, act.ResendRequest{Destination: destination, Wants: wants, GUIDs: guids})
			want.NoError(r, err)
			return resent
		}
		everything := func(ledger.Event) bool { return true }

		resent := resend("all", everything)
		want.Equal(r, "queued, and already queued", []int{resent.Queued, resent.AlreadyQueued}, []int{1, 1})
		r.wantRows("all", "rebuilt unsent")

		resend("choosy", func(e ledger.Event) bool { return e.GUID == "original" })
		r.wantRows("choosy", "original unsent")

		resend("named", everything, "rebuilt", "original")
		r.wantRows("named", "rebuilt unsent", "original unsent")
	})
}

// unfiltered is a process whose destinations take every event.
type unfiltered struct{ act.Abilities }

func (unfiltered) DestinationFilter(context.Context, string) (func(ledger.Event) bool, error) {
	return func(ledger.Event) bool { return true }, nil
}

func TestAResendInTheConsoleTakesOneOfTwoTwins(t *testing.T) {
	eachReplica(t, func(r *replica) {
		r.post(r.gap(queued("rebuilt")), queued("original"))
		plan := func(query view.DeliveryQuery) act.ActionPlan {
			planner := act.Planner{Ledger: r.ledger, Abilities: unfiltered{}}
			plan, err := planner.Plan(r.Context(), act.ActionRequest{Kind: ledger.ActionResend, Destination: "other", Query: query})
			want.NoError(r, err)
			return plan
		}
		all := plan(view.DeliveryQuery{})
		want.Equal(r, "targets, and second twins", []int{len(all.Targets), all.SecondTwins}, []int{1, 1})
		want.Equal(r, "targets, when the second is named", len(plan(view.DeliveryQuery{GUID: "original"}).Targets), 1)
	})
}
