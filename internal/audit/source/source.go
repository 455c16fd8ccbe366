// Package source knows each kind of event that the audit covers: how to list what happened, and how to rebuild a payload.
package source

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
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

// ErrQuotaLow means that a call was not made, because what is left of the quota is for redelivery.
var ErrQuotaLow = errors.New("what is left of the quota is kept for redelivery")

// API reads from GitHub.
type API struct {
	Client *ghapi.Client
	// Yields is set for work that nobody is waiting for. It stops when the quota is low.
	Yields bool
}

// Spare returns ErrQuotaLow if no more calls should be made.
func (a API) Spare() error {
	if a.Yields && a.Client.Usage().Low {
		return ErrQuotaLow
	}
	return nil
}

// Get reads a path into result, unless etag still holds.
func Get[T any](ctx context.Context, api API, path, etag string, result *T) (ghapi.Document, error) {
	if err := api.Spare(); err != nil {
		return ghapi.Document{}, err
	}
	document, err := api.Client.Get(ctx, path, etag)
	if err != nil || document.Unchanged {
		return document, err
	}
	if json.Unmarshal(document.JSON, result) != nil {
		return document, errors.New("GitHub's answer has the wrong shape: check any proxy, and --api-url")
	}
	return document, nil
}

// Repository is where things happen.
type Repository struct {
	API
	ID             int64
	Name           string // OWNER/NAME, already known to be safe in a path
	Page           string // the URL of its page on GitHub
	InstallationID int64  // for an App's hook
}

func (r Repository) path(format string, args ...any) string {
	return "repos/" + r.Name + fmt.Sprintf(format, args...)
}

// read returns what is at a path below a repository.
func read[T any](ctx context.Context, r Repository, format string, args ...any) (result T, err error) {
	_, err = Get(ctx, r.API, r.path(format, args...), "", &result)
	return result, err
}

func hasStatus(err error, statuses ...int) bool {
	refused, isRefusal := errors.AsType[*ghapi.Error](err)
	return isRefusal && slices.Contains(statuses, refused.Status)
}

// IsRefusal reports whether GitHub will not show something: a permission is missing, or the feature is turned off.
func IsRefusal(err error) bool {
	return hasStatus(err, http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusGone, http.StatusUnavailableForLegalReasons)
}

// isGone is for one thing in a repository that can be read. A commit that is gone is a 422.
func isGone(err error) bool {
	return hasStatus(err, http.StatusNotFound, http.StatusGone, http.StatusUnprocessableEntity)
}

// Check makes one small call, to see whether the credential may read what a source needs.
func (s *Source) Check(ctx context.Context, r Repository) error {
	_, err := read[json.RawMessage](ctx, r, "%s?per_page=1", s.probe)
	return err
}
