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
	var results []Result
	for _, checked := range r.checkAll(ctx, log) {
		results = append(results, checked.result())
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
func (r *reader) checkAll(ctx context.Context, log hookLog) []assumption {
	settings := r.readSettings(ctx)
	repository := r.chooseRepository(ctx, log)
	activity := r.readActivity(ctx, repository)
	pushes := r.samplePushes(ctx, log, repository)
	notModified := r.checkNotModified(ctx)
	return []assumption{{
		name:        "log_answers_304",
		claim:       "An unchanged log answers 304 to its ETag.",
		consequence: "Nothing is lost, but each pass spends quota on every quiet hook, so a large fleet needs a longer --every.",
		seen:        notModified,
	}, {
		name:        "304_is_free",
		claim:       "A 304 costs no quota.",
		consequence: "Nothing is lost, but each pass spends quota on every quiet hook, so a large fleet needs a longer --every.",
		seen:        r.checkNotModifiedIsFree(ctx, notModified),
	}, {
		name:        "log_paging",
		claim:       "The log's cursors lead from page to page, and no row comes twice.",
		consequence: "A pass may never finish reading a long log, so older failures are not redelivered.",
		seen:        checkPaging(log),
	}, {
		name:        "log_order",
		claim:       "The log is newest first, to within --grace.",
		consequence: "A pass may stop reading too soon, and find a failure late or never. A longer --grace makes it read further.",
		seen:        r.checkOrder(log),
	}, {
		name:        "log_retention",
		claim:       "The log keeps its rows for --window, to within an hour.",
		consequence: "Deliveries may leave the log unread with no gap to show for it. Set --window to what the log keeps.",
		seen:        r.checkRetention(log, settings, activity),
	}, {
		name:        "success_status",
		claim:       `A row with a 2xx code has the status "OK".`,
		consequence: "hookmend takes such a row for a failure, and redelivers what the receiver already has.",
		seen:        checkStatuses(log),
	}, {
		name:        "redelivery_rows",
		claim:       "A redelivery is a new row with the same GUID, marked as a redelivery.",
		consequence: "A pass cannot pair its requests with their outcomes, so it may wait too long or ask again.",
		seen:        checkRedeliveries(log),
	}, {
		name:        "old_payloads",
		claim:       "An old row still has its headers and payload.",
		consequence: "A pass cannot save payloads, so a delivery that expires cannot be replayed. A shorter --rescue-after may help.",
		seen:        r.checkPayloads(ctx, log),
	}, {
		name:        "hook_updated_at",
		claim:       "A delivery does not move the hook's updated_at.",
		consequence: "The audit takes each delivery for an edit of the hook, and may pass over events that GitHub never sent.",
		seen:        checkUpdatedAt(log, settings),
	}, {
		name:        "activity_order",
		claim:       "The repository's activity list is newest first.",
		consequence: "The audit may stop reading too soon, and miss a push that GitHub never sent.",
		seen:        checkActivityOrder(activity),
	}, {
		name:        "activity_retention",
		claim:       "The activity list keeps its rows for 30 days.",
		consequence: "The audit cannot name the pushes of an older blind gap.",
		seen:        r.checkActivityRetention(ctx, repository, activity, pushes),
	}, {
		name:        "activity_has_pushes",
		claim:       "A push to a branch is in the activity list, with the same ref and commits.",
		consequence: "The audit cannot see every push, or may call one unlogged that was delivered.",
		seen:        checkPushesAreListed(activity, pushes),
	}, {
		name:        "activity_causes_push",
		claim:       "Each kind of activity on a branch causes a push delivery.",
		consequence: "The audit names such activity as unlogged. Either GitHub dropped that event, or it never sends one and the gap is false.",
		seen:        r.checkActivityCausesPushes(ctx, log, settings, repository, activity),
	}, {
		name:        "closing_updates_issue",
		claim:       "Closing an issue or pull request moves its updated_at.",
		consequence: "The audit may miss a closing that GitHub never sent.",
		seen:        r.checkClosedIssues(ctx, repository),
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
	Name       string  `json:"name"`
	Assumption string  `json:"assumption"`
	Verdict    Verdict `json:"verdict"`
	// Detail is what was seen, or why nothing was.
	Detail string `json:"detail"`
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

// assumption is something that hookmend takes to be true of GitHub.
type assumption struct {
	name, claim, consequence string
	seen                     observation
}

// observation is what a check saw.
type observation struct {
	verdict Verdict
	detail  string
}

func holds(format string, args ...any) observation {
	return observation{verdict: Holds, detail: fmt.Sprintf(format, args...)}
}

func doesNotHold(format string, args ...any) observation {
	return observation{verdict: DoesNotHold, detail: fmt.Sprintf(format, args...)}
}

func notObserved(format string, args ...any) observation {
	return observation{verdict: NotObserved, detail: fmt.Sprintf(format, args...)}
}

// hinderedBy is the observation of a check whose read failed.
func hinderedBy(err error) observation { return observation{verdict: NotObserved, detail: why(err)} }

func (a assumption) result() Result {
	result := Result{Name: a.name, Assumption: a.claim, Verdict: a.seen.verdict, Detail: a.seen.detail}
	if a.seen.verdict == DoesNotHold {
		result.Consequence = a.consequence
	}
	return result
}
