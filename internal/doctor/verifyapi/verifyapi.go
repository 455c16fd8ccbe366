// Package verifyapi tests what hookmend assumes of GitHub's API, by reading one hook.
//
// Its report and its errors are meant for a public bug report. They are therefore made only of this
// package's own words, with counts, durations and status codes. No text of GitHub's, of the user's
// or of another package's error may be put into them.
package verifyapi

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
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
	credentials, err := receiver.GitHub.Credentials(nil, nil)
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
		return nil, errors.New("the hook's log could not be read: " + why(err))
	}
	results := r.checkAll(ctx, log)
	for i, result := range results {
		if result.Verdict != DoesNotHold {
			results[i].Consequence = ""
		}
	}
	return &Report{
		Version:     setup.Version,
		Server:      serverKind(r.client.API()),
		Hook:        hookKind(r.hook),
		Credential:  credentialKind(credentials),
		Calls:       r.credentials.Calls(),
		Assumptions: results,
	}, nil
}

// checkAll has every assumption. They are checked in this order, until the calls are used up.
func (r *reader) checkAll(ctx context.Context, log hookLog) []Result {
	settings := r.readSettings(ctx)
	repository := r.chooseRepository(ctx, log)
	activity := r.readActivity(ctx, repository)
	pushes := r.samplePushes(ctx, log, repository)
	notModified := r.checkNotModified(ctx)
	return []Result{{
		Name:        "log_answers_304",
		Assumption:  "An unchanged log answers 304 to its ETag.",
		Consequence: "Nothing is lost, but each pass spends quota on every quiet hook, so a large fleet needs a longer --every.",
		observation: notModified,
	}, {
		Name:        "304_is_free",
		Assumption:  "A 304 costs no quota.",
		Consequence: "Nothing is lost, but each pass spends quota on every quiet hook, so a large fleet needs a longer --every.",
		observation: r.checkNotModifiedIsFree(ctx, notModified),
	}, {
		Name:        "log_paging",
		Assumption:  "The log's cursors lead from page to page, and no row comes twice.",
		Consequence: "A pass may never finish reading a long log, so older failures are not redelivered.",
		observation: checkPaging(log),
	}, {
		Name:        "log_order",
		Assumption:  "The log is newest first, to within --grace.",
		Consequence: "A pass may stop reading too soon, and find a failure late or never. A longer --grace makes it read further.",
		observation: r.checkOrder(log),
	}, {
		Name:        "log_retention",
		Assumption:  "The log keeps its rows for --window, to within an hour.",
		Consequence: "Deliveries may leave the log unread with no gap to show for it. Set --window to what the log keeps.",
		observation: r.checkRetention(log, settings, activity),
	}, {
		Name:        "success_status",
		Assumption:  `A row with a 2xx code has the status "OK".`,
		Consequence: "hookmend takes such a row for a failure, and redelivers what the receiver already has.",
		observation: checkStatuses(log),
	}, {
		Name:        "redelivery_rows",
		Assumption:  "A redelivery is a new row with the same GUID, marked as a redelivery.",
		Consequence: "A pass cannot pair its requests with their outcomes, so it may wait too long or ask again.",
		observation: checkRedeliveries(log),
	}, {
		Name:        "old_payloads",
		Assumption:  "An old row still has its headers and payload.",
		Consequence: "A pass cannot save payloads, so a delivery that expires cannot be replayed. A shorter --rescue-after may help.",
		observation: r.checkPayloads(ctx, log),
	}, {
		Name:        "hook_updated_at",
		Assumption:  "A delivery does not move the hook's updated_at.",
		Consequence: "The audit takes each delivery for an edit of the hook, and may pass over events that GitHub never sent.",
		observation: checkUpdatedAt(log, settings),
	}, {
		Name:        "activity_order",
		Assumption:  "The repository's activity list is newest first.",
		Consequence: "The audit may stop reading too soon, and miss a push that GitHub never sent.",
		observation: checkActivityOrder(activity),
	}, {
		Name:        "activity_retention",
		Assumption:  "The activity list keeps its rows for 30 days.",
		Consequence: "The audit cannot name the pushes of an older blind gap.",
		observation: r.checkActivityRetention(ctx, repository, activity, pushes),
	}, {
		Name:        "activity_has_pushes",
		Assumption:  "A push to a branch is in the activity list, with the same ref and commits.",
		Consequence: "The audit cannot see every push, or may call one unlogged that was delivered.",
		observation: checkPushesAreListed(activity, pushes),
	}, {
		Name:        "activity_causes_push",
		Assumption:  "Each kind of activity on a branch causes a push delivery.",
		Consequence: "The audit names such activity as unlogged. Either GitHub dropped that event, or it never sends one and the gap is false.",
		observation: r.checkActivityCausesPushes(ctx, log, settings, repository, activity),
	}, {
		Name:        "closing_updates_issue",
		Assumption:  "Closing an issue or pull request moves its updated_at.",
		Consequence: "The audit may miss a closing that GitHub never sent.",
		observation: r.checkClosedIssues(ctx, repository),
	}}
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

// Verdict is what the reads showed of an assumption.
type Verdict string

// The verdicts.
const (
	Holds       Verdict = "holds"
	DoesNotHold Verdict = "does_not_hold"
	NotObserved Verdict = "not_observed"
)

var verdictWords = map[Verdict]string{Holds: "holds", DoesNotHold: "does not hold", NotObserved: "could not be observed"}

// Result is one assumption with its verdict.
type Result struct {
	Name       string `json:"name"`
	Assumption string `json:"assumption"`
	observation
	// Consequence is what it means for hookmend that the assumption does not hold. It is otherwise empty.
	Consequence string `json:"consequence"`
}

// Report is the result of doctor --verify-api. It names the kinds of the server, the hook and the credential, and never which ones they are.
type Report struct {
	Version     string   `json:"version"`
	Server      string   `json:"server"`
	Hook        string   `json:"hook"`
	Credential  string   `json:"credential"`
	Calls       int      `json:"calls"`
	Assumptions []Result `json:"assumptions"`
}

func (r *Report) count(verdict Verdict) (n int) {
	for _, result := range r.Assumptions {
		if result.Verdict == verdict {
			n++
		}
	}
	return n
}

// Err says how many assumptions do not hold, if there are any.
func (r *Report) Err() error {
	if broken := r.count(DoesNotHold); broken > 0 {
		return fmt.Errorf("%s did not hold: please put this output in a bug report", text.Count(broken, "assumption"))
	}
	return nil
}

// Text writes each assumption with its verdict beneath it.
func (r *Report) Text(p *report.Page) {
	p.Line("hookmend %s; server: %s; hook: %s; credential: %s", r.Version, r.Server, r.Hook, r.Credential)
	p.Line("")
	for _, result := range r.Assumptions {
		p.Line("%s", result.Assumption)
		p.Line("  %s: %s", verdictWords[result.Verdict], result.Detail)
		if result.Consequence != "" {
			p.Line("  %s", result.Consequence)
		}
	}
	p.Line("")
	p.Line("%d held, %d did not, and %d could not be observed, in %s.",
		r.count(Holds), r.count(DoesNotHold), r.count(NotObserved), text.Count(r.Calls, "call"))
}

// observation is what a check saw.
type observation struct {
	Verdict Verdict `json:"verdict"`
	// Detail is what was seen, or why nothing was.
	Detail string `json:"detail"`
}

func holds(format string, args ...any) observation {
	return observation{Verdict: Holds, Detail: fmt.Sprintf(format, args...)}
}

func doesNotHold(format string, args ...any) observation {
	return observation{Verdict: DoesNotHold, Detail: fmt.Sprintf(format, args...)}
}

func notObserved(format string, args ...any) observation {
	return observation{Verdict: NotObserved, Detail: fmt.Sprintf(format, args...)}
}

// hinderedBy is the observation of a check whose read failed.
func hinderedBy(err error) observation { return observation{Verdict: NotObserved, Detail: why(err)} }
