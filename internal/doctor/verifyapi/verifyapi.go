// Package verifyapi tests what hookmend assumes of GitHub's API, by reading one hook.
//
// Its report and its errors are meant for a public bug report. They are therefore made only of this
// package's own words, with counts, durations and status codes. No text of GitHub's, of the user's
// or of another package's error may be put into them.
package verifyapi

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
)

const (
	// MostCalls is the number of calls, repeats included, after which no further read starts.
	MostCalls = 100
	// timeLimit ends a check that a slow or limited API holds up.
	timeLimit = 3 * time.Minute
)

// Setup says what to read.
type Setup struct {
	Receivers config.Receivers
	// Repositories is the values of --repo, which choose among those that a receiver would discover.
	Repositories []string
	// Version is hookmend's own.
	Version string
}

// ErrSettings stands in for a mistake in the settings, whose own message may quote private names.
var ErrSettings = usage.Errorf("the settings are wrong or name no hook: give --repo, --org-hooks, --app-hook, or --config with --receiver; " +
	"doctor without --verify-api gives the details, which may be private")

var errCredentials = errors.New("the credentials could not be loaded: set GH_TOKEN, or give --token-file or --app-id with its key; " +
	"doctor without --verify-api gives the details, which may be private")

// Run reads the one hook that the setup names. It returns an error if that is not exactly one, or if its log cannot be read.
func Run(ctx context.Context, setup Setup) (*Report, error) {
	if len(setup.Receivers) != 1 {
		return nil, usage.Errorf("--verify-api reads one hook, and the file has %d receivers: choose one with --receiver", len(setup.Receivers))
	}
	receiver := setup.Receivers[0]
	credentials, err := receiver.GitHub.Credentials(&config.Sessions{}, nil)
	if err != nil {
		return nil, errCredentials
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()

	r := &reader{credentials: credentials, window: receiver.Options.Window, grace: receiver.Options.Grace, pushes: map[int64]push{}}
	if err := r.chooseHook(ctx, receiver.Options, setup.Repositories); err != nil {
		return nil, err
	}
	log, err := r.readLog(ctx)
	if err != nil {
		return nil, errors.New("the hook's log could not be read: " + r.why(err))
	}
	results := r.checkAll(ctx, log)
	return &Report{
		Version:     setup.Version,
		Server:      serverKind(r.client.API()),
		Hook:        hookKind(r.hook),
		Credential:  credentialKind(credentials),
		Calls:       r.calls(),
		Assumptions: results,
	}, nil
}

func (r *reader) checkAll(ctx context.Context, log hookLog) []Result {
	settings := r.readSettings(ctx)
	repository := r.chooseRepository(ctx, log)
	activity := r.readActivity(ctx, repository)
	pushes := r.samplePushes(ctx, log, repository)
	notModified := r.checkNotModified(ctx)
	return []Result{
		answersNotModified.result(notModified),
		notModifiedIsFree.result(r.checkNotModifiedIsFree(ctx, notModified)),
		logPages.result(r.checkPaging(log)),
		logIsNewestFirst.result(r.checkOrder(log)),
		logKeepsWindow.result(r.checkRetention(log, settings, activity)),
		successIsOK.result(checkStatuses(log)),
		redeliveryIsNewRow.result(checkRedeliveries(log)),
		oldRowHasPayload.result(r.checkPayloads(ctx, log)),
		deliveryIsNoEdit.result(r.checkUpdatedAt(log, settings)),
		activityIsNewestFirst.result(r.checkActivityOrder(activity)),
		activityKeeps30Days.result(r.checkActivityRetention(ctx, repository, activity, pushes)),
		activityHasPushes.result(r.checkPushesAreListed(activity, pushes)),
		activityCausesPush.result(r.checkActivityCausesPushes(ctx, log, settings, repository, activity)),
		closingUpdatesIssue.result(r.checkClosedIssues(ctx, repository)),
	}
}

func serverKind(api string) string {
	switch {
	case api == ghapi.DotCom:
		return "dotcom"
	case strings.HasSuffix(api, "/api/v3"):
		return "enterprise_server"
	case strings.HasSuffix(api, ".ghe.com"):
		return "data_residency"
	}
	return "other"
}

func hookKind(hook ghapi.Hook) string {
	switch {
	case hook.Owner.Repository != "":
		return "repository"
	case hook.Owner.Account != "":
		return "organization"
	}
	return "app"
}

func credentialKind(credentials *ghapi.Credentials) string {
	if credentials.AppID() != 0 {
		return "app"
	}
	return "token"
}
