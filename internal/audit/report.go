package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Reports has the audit of each hook, by the hook's id in the ledger.
type Reports map[int64]Report

// Report is what the audit of one hook covers, and what it found in this pass.
type Report struct {
	// Events are audited in at least one repository. NotAudited names what is not, each with its reason.
	Events       []string `json:"events"`
	NotAudited   []string `json:"not_audited"`
	Repositories int      `json:"repositories"`
	// From and Until are the times of the facts that can have been judged.
	From  ledger.Time `json:"from"`
	Until ledger.Time `json:"until"`
	// Exact is set if the inbox lets facts be matched by key, and none is paired by time.
	Exact bool `json:"exact"`

	Unlogged  int `json:"unlogged"`  // new gaps
	TurnedUp  int `json:"turned_up"` // gaps that closed because their deliveries came
	Started   int `json:"started"`   // jobs whose queued was not delivered, and that have started since
	Uncertain int `json:"uncertain"` // facts in a blind gap, without the inbox
	Rebuilt   int `json:"rebuilt"`   // gaps that a rebuilt event closed
	Withheld  int `json:"withheld"`  // gaps that closed because they were superseded, or reversed
	// WithheldSubjects is what those were about.
	WithheldSubjects []string `json:"withheld_subjects,omitempty"`
	// RebuildsWait says why gaps were not rebuilt unattended, though that was asked for.
	RebuildsWait string `json:"rebuilds_wait,omitempty"`
	// Found has, in a dry run, the gaps that would be opened.
	Found []Finding `json:"found,omitempty"`
}

// HasNews reports whether the audit changed what is known of any fact that has no delivery.
func (r Report) HasNews() bool {
	return r.Unlogged+r.TurnedUp+r.Started+r.Uncertain+r.Rebuilt+r.Withheld > 0
}

// Finding is an unlogged gap that a dry run has found.
type Finding struct {
	GUID    string          `json:"guid"`
	Time    ledger.Time     `json:"time"`
	Event   string          `json:"event"`
	Subject subject.Subject `json:"subject"`
	URL     string          `json:"url"`
}

func notAudited(what string) Report { return Report{Events: []string{}, NotAudited: []string{what}} }

// skipped returns the reports for a run whose hooks were not audited at all.
func skipped(passes []reconciler.HookReport, reason string) Reports {
	reports := Reports{}
	for _, pass := range passes {
		reports[pass.Hook.ID] = notAudited("anything, since " + reason)
	}
	return reports
}

// save stores what has become of some facts, and counts each new status for the report.
func (h *hookAudit) save(changes ...ledger.FactChange) error {
	for _, change := range changes {
		if change.Status != change.Had {
			h.noteChange(change.Fact, change.Had)
		}
	}
	return h.ledger.UpdateFacts(h.ledgerCtx, changes...)
}

func (h *hookAudit) noteChange(f ledger.Fact, had ledger.FactStatus) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changed = h.changed || f.Status == ledger.FactMissing || had == ledger.FactMissing
	switch r := &h.report; {
	case f.Status == ledger.FactMissing && had != ledger.FactMissing:
		r.Unlogged++
		if h.pass.DryRun {
			r.Found = append(r.Found, Finding{GUID: f.GUID, Time: f.At, Event: f.Name(), Subject: f.Subject, URL: f.URL})
		}
	case f.Status == ledger.FactMatched && had == ledger.FactMissing:
		r.TurnedUp++
	case f.Status == ledger.FactOutdated && f.Obstacle == ledger.ObstacleStarted:
		r.Started++
	case f.Status == ledger.FactOutdated, f.Status == ledger.FactSuperseded:
		r.Withheld++
		if about := cmp.Or(string(f.Subject), f.Repository); !slices.Contains(r.WithheldSubjects, about) {
			r.WithheldSubjects = append(r.WithheldSubjects, about)
		}
	case f.Status == ledger.FactUncertain:
		r.Uncertain++
	case f.Status == ledger.FactRebuilt:
		r.Rebuilt++
	}
}

// finishReport adds what is audited and what is not. It goes by what is remembered, so it holds for a pass that listed nothing.
func (h *hookAudit) finishReport() (Report, error) {
	r := h.report
	r.Events = []string{}
	r.NotAudited = append([]string{}, h.memory.Refusals...)
	r.Repositories = len(h.repositories)
	r.Exact = h.records.inboxFrom > 0
	slices.SortFunc(r.Found, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.GUID, b.GUID)) })
	if h.memory.CheckedAt == 0 {
		r.NotAudited = append(r.NotAudited, "anything yet, since "+cmp.Or(h.stopped, "the hook's settings were not read"))
		return r, nil
	}
	r.From = h.records.wantedFrom
	r.Until = h.now.Add(-h.After)
	h.describeKinds(&r)
	h.describeTimes(&r)
	return r, h.describeBacklog(&r)
}

func (h *hookAudit) describeKinds(r *Report) {
	var unsubscribed, filtered []string
	for _, s := range source.All {
		var subscribed int
		var refused []string
		refusal := ""
		for _, repository := range h.repositories {
			if h.memory.Subscriptions[repository.InstallationID].firstWanted(s.Event, h.now) > 0 {
				subscribed++
			}
			if answer := repository.Refusals[s.Event]; answer != "" {
				refused = append(refused, repository.Name)
				refusal = max(refusal, answer)
			}
		}
		switch {
		case subscribed == 0:
			unsubscribed = append(unsubscribed, s.Event)
		case !wants(h.policy.Filter, s, h.Options):
			filtered = append(filtered, s.Event)
		case len(refused) < subscribed:
			r.Events = append(r.Events, s.Event)
		}
		if len(refused) > 0 {
			slices.Sort(refused)
			askedAgain := ", and is tried again within " + text.Span(h.After)
			r.NotAudited = append(r.NotAudited, refusalOf(s, text.Some(refused, 3), refusal)+askedAgain)
		}
	}
	if len(unsubscribed) > 0 && len(h.repositories) > 0 {
		r.NotAudited = append(r.NotAudited, strings.Join(unsubscribed, ", ")+", to which the hook does not subscribe")
	}
	if len(filtered) > 0 {
		r.NotAudited = append(r.NotAudited, strings.Join(filtered, ", ")+", which the filters skip by the age of --audit-after")
	}
}

func refusalOf(s *source.Source, repositories, answer string) string {
	return fmt.Sprintf("%s in %s, since GitHub answered %s: the credential needs the %s permission (read)", s.Event, repositories, answer, s.Permission)
}

func (h *hookAudit) describeTimes(r *Report) {
	var holes []ledger.Range
	for _, id := range slices.Sorted(maps.Keys(h.memory.Subscriptions)) {
		holes = append(holes, h.memory.Subscriptions[id].holes(r.From)...)
	}
	if len(holes) == 0 {
		return
	}
	latest := slices.MaxFunc(holes, func(a, b ledger.Range) int { return cmp.Compare(a.To, b.To) })
	times := fmt.Sprintf("%s to %s", latest.From, latest.To)
	if len(holes) > 1 {
		times += " and " + text.Count(len(holes)-1, "other time")
	}
	r.NotAudited = append(r.NotAudited, times+", since the hook was then made or edited, and GitHub does not show what it subscribed to before")
}

// describeBacklog names the work that is due and has not been done.
func (h *hookAudit) describeBacklog(r *Report) error {
	var behind []string
	for _, repository := range h.repositories {
		if repository.ListedAt < r.Until || repository.ListedFrom > r.From {
			behind = append(behind, repository.Name)
		}
	}
	reason := cmp.Or(h.stopped, "GitHub did not give all that was asked for")
	if len(behind) > 0 {
		slices.Sort(behind)
		r.NotAudited = append(r.NotAudited, fmt.Sprintf("%s yet, since %s; the next pass goes on", text.Some(behind, 3), reason))
		return nil
	}
	// The subscription is known up to a second before it was read.
	undecided, err := h.ledger.CountWaitingFacts(h.ledgerCtx, h.hook.ID, r.Until.Add(-pairingSlack))
	if undecided > 0 {
		r.NotAudited = append(r.NotAudited, fmt.Sprintf("%s yet, since %s; the next pass tries again", text.Count(undecided, "event"), reason))
	}
	return err
}
