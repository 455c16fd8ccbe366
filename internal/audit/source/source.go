// Package source knows each kind of event that the audit covers: how to list what happened, and how to rebuild a payload.
package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Source is one kind of event.
type Source struct {
	Event   string
	Actions []string // one empty action for an event that has none
	// Permission is the one that reading needs, as GitHub's settings name it.
	Permission string
	// probe is a path below a repository that answers only with that permission.
	probe string

	list    func(context.Context, *Listing) error
	rebuild func(context.Context, *Builder, ledger.Fact) (payload, error)
}

// All has every source, by the name of its event. subject.IsAudited and subject.MatchKey must know each one.
var All = []*Source{
	{Event: "issue_comment", Actions: []string{"created"}, Permission: "Issues", probe: "/issues/comments", list: listComments, rebuild: rebuildComment},
	{Event: issues.event, Actions: ticketActions, Permission: "Issues", probe: issues.route, list: issues.list, rebuild: issues.rebuild},
	{Event: pulls.event, Actions: ticketActions, Permission: "Pull requests", probe: pulls.route, list: pulls.list, rebuild: pulls.rebuild},
	{Event: "push", Actions: []string{""}, Permission: "Contents", probe: "/activity", list: listPushes, rebuild: rebuildPush},
	{Event: "workflow_job", Actions: []string{"queued", "completed"}, Permission: "Actions", probe: "/actions/runs", list: listJobs, rebuild: rebuildJob},
	{Event: "workflow_run", Actions: []string{"completed"}, Permission: "Actions", probe: "/actions/runs", list: listCompletedRuns, rebuild: rebuildRun},
}

// Of returns the source that covers an action of an event, or nil.
func Of(event, action string) *Source {
	for _, s := range All {
		if s.Event == event && slices.Contains(s.Actions, action) {
			return s
		}
	}
	return nil
}

// ClockSlack is how much earlier than a fact its delivery can seem to be, by the inbox's clock.
const ClockSlack = 5 * time.Minute

// guidOf makes a UUID of version 8, which is for an application's own scheme. GitHub's are of version 1.
func guidOf(f ledger.Fact) string {
	identity := fmt.Sprint(f.RepositoryID, " ", f.Key)
	if subject.Repeats(f.Facts) {
		identity += fmt.Sprint(" ", f.Sequence)
	}
	sum := sha256.Sum256([]byte(identity))
	sum[6] = sum[6]&0x0f | 0x80
	sum[8] = sum[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// These go with their last caller.
var (
	Key          = subject.MatchKey
	SameEvent    = subject.SameEvent
	SecondsApart = subject.SecondsApart
)
