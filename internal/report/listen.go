package report

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// SendingOutcome is what has become of an event so far.
type SendingOutcome string

// The outcomes.
const (
	SendingTaken    SendingOutcome = "taken"
	SendingRetried  SendingOutcome = "retrying"
	SendingGivenUp  SendingOutcome = "dead"
	SendingWithheld SendingOutcome = "withheld"
)

// Sending is one line of listen.
type Sending struct {
	Time    ledger.Time    `json:"time"`
	GUID    string         `json:"guid"`
	Event   string         `json:"event"`
	Subject string         `json:"subject"` // or else the repository
	Outcome SendingOutcome `json:"outcome"`
	Code    int            `json:"status_code"` // zero if no answer came
	Error   string         `json:"error"`
}

// SendingOf describes a try.
func SendingOf(s outbox.Sending, now ledger.Time) Sending {
	e := s.Event
	line := Sending{
		Time: now, GUID: e.GUID, Event: ledger.Delivery{Event: e.Event, Action: e.Action}.Name(),
		Subject: cmp.Or(string(subject.Of(e.Event, e.Payload()).Subject), e.Repository), Outcome: SendingTaken, Code: s.Result.Code,
	}
	switch {
	case s.IsWithheld:
		line.Outcome = SendingWithheld
	case s.Result.Err != nil:
		line.Outcome, line.Error = SendingGivenUp, strings.TrimSuffix(s.Result.Err.Error()+": "+s.Result.Excerpt, ": ")
		if s.WillRetry {
			line.Outcome = SendingRetried
		}
	}
	return line
}

// Repeats reports whether an earlier line has said as much.
func (s Sending) Repeats(earlier Sending) bool {
	earlier.Time = s.Time
	return s == earlier && s.Outcome == SendingRetried
}

func (s Sending) String() string {
	answer := fmt.Sprint(s.Code, " ", http.StatusText(s.Code))
	switch s.Outcome {
	case SendingWithheld:
		answer = "withheld, since your application has already taken a later event about this"
	case SendingRetried:
		answer = s.Error + "; it will be sent again"
	case SendingGivenUp:
		answer = s.Error + "; that was the last try"
	case SendingTaken:
	}
	clock := s.Time.UTC().Local().Format(time.TimeOnly)
	return text.Clean(fmt.Sprintf("%s  %s  %s  %s  %s", clock, s.GUID, s.Event, cmp.Or(s.Subject, "-"), answer))
}

// StartOfListen returns the lines that say what listen is doing.
func StartOfListen(hooks []reconciler.HookReport, to string, isSigned bool, ledgerPath string) (lines []string) {
	var names []string
	for _, h := range hooks {
		names = append(names, h.Hook.String())
	}
	if !isSigned {
		lines = append(lines, "HOOKMEND_WEBHOOK_SECRET is not set, so events go unsigned")
	}
	return append(lines, "its place is kept in "+ledgerPath,
		fmt.Sprintf("sending the events of %s to %s. Ctrl-C stops it.", text.Some(names, 5), text.MaskURL(text.WithoutCredentials(to))))
}

// WarningsOfListen says what keeps events away. readAt is when each hook's log had been read before the run.
func WarningsOfListen(run reconciler.Report, failure error, readAt map[int64]ledger.Time) []string {
	warnings := slices.Concat(run.Notes, view.ErrorLines(failure))
	if run.Stopped != nil {
		warnings = append(warnings, "events wait in GitHub's log, since "+run.StopReason())
	}
	for _, h := range run.Hooks {
		if h.Hook.Trouble == ledger.Disabled || h.Hook.Trouble == ledger.Gone {
			warnings = append(warnings, fmt.Sprintf("%s is %s: %s", h.Hook, h.Hook.Trouble, h.Hook.TroubleDetail))
		}
		policy, _ := ledger.PolicyOf(h.Hook) // the run has told of an error
		if from, to := readAt[h.Hook.ID], h.Hook.ReadAt.Add(-policy.Window); from > 0 && from < to {
			warnings = append(warnings, fmt.Sprintf("%s: GitHub has dropped whatever it logged from %s to %s", h.Hook, from, to))
		}
	}
	return warnings
}

// HowToAddHook suggests a URL that nobody can own, since the payloads may be private.
func HowToAddHook(scope reconciler.Scope) string {
	owner := "repos/OWNER/NAME"
	if len(scope.Owners) > 0 && scope.Owners[0].Account != "" {
		owner = scope.Owners[0].Path()
	}
	return "listen reads a hook's log, and the hook's URL need not answer. To add one that leads nowhere:\n" +
		"gh api " + owner + "/hooks -f name=web -f 'events[]=*' -f 'config[content_type]=json' -f 'config[url]=https://hookmend.invalid'"
}
