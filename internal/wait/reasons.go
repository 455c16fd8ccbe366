package wait

// Reason is why a result is pending, where its checks do not show that. For a pull request that was dequeued, it is GitHub's word.
type Reason string

// The reasons.
const (
	NoHead         Reason = "no_head"
	NoChecks       Reason = "no_checks"
	NoWorkflowRun  Reason = "no_workflow_run"
	AllSkipped     Reason = "all_skipped"
	AwaitsApproval Reason = "awaits_approval"
	Pruned         Reason = "pruned"
	EventsOwed     Reason = "events_owed"
	UntoldPush     Reason = "untold_push"
	BehindCheckout Reason = "behind_checkout"
	OnlyOutsiders  Reason = "only_outsiders"
	Settling       Reason = "settling"
	Unconfirmed    Reason = "unconfirmed"
)

// Sentence words a reason for people.
func (r Reason) Sentence() string {
	return map[Reason]string{
		NoHead:         "Its latest commit is not known yet.",
		NoChecks:       "Nothing is known of it yet.",
		NoWorkflowRun:  "These may not be all the checks. Name the ones that must pass with --require, or give a GitHub credential.",
		AllSkipped:     "Every check so far was skipped, or was not started by this commit. --require NAME counts one of the latter.",
		AwaitsApproval: "A run awaits approval.",
		Pruned:         "Some of its events have been pruned, and may have told of a failure, so this cannot pass on received events alone. Give a GitHub credential.",
		EventsOwed:     "The inbox is still owed events of this repository, which may say otherwise. hookmend status shows them; or give a GitHub credential.",
		UntoldPush:     "The branch has a run for a commit that no push has told of, so it has most likely moved on.",
		BehindCheckout: "GitHub still shows a commit from before the one that this checkout has pushed. If the branch was reset since, run git fetch.",
		OnlyOutsiders:  "A review has come, but from no owner, member or collaborator. --from LOGIN counts it.",
		Settling:       "Waiting for --settle, in case another check appears.",
		Unconfirmed:    "GitHub has not confirmed yet how it ended.",
	}[r]
}

// needsPerson reports whether the wait may well go on until somebody acts, so that the reason is said at once.
func (r Reason) needsPerson() bool {
	return r == Pruned || r == EventsOwed || r == AwaitsApproval || r == OnlyOutsiders
}
