package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

// PostmortemQuery selects the deliveries of a post-mortem, by the time of their first attempt.
type PostmortemQuery struct {
	Since ledger.Time
	Until ledger.Time // zero for now
	// Receivers and Repositories select everything if they are empty.
	Receivers    []string
	Repositories []string
}

func (q PostmortemQuery) wantsRepository(name string) bool {
	return len(q.Repositories) == 0 || slices.ContainsFunc(q.Repositories, func(wanted string) bool { return strings.EqualFold(wanted, name) })
}

// Postmortem is the result of ReadPostmortem.
type Postmortem struct {
	Time         ledger.Time `json:"time"`
	Since        ledger.Time `json:"since"`
	Until        ledger.Time `json:"until"`
	Receivers    []string    `json:"only_receivers"`
	Repositories []string    `json:"only_repositories"`
	Hooks        int         `json:"hooks"` // how many were looked at

	Totals          Fates           `json:"totals"`
	UnknownSubjects UnknownSubjects `json:"unknown_subjects"`
	// IndexBehind is always false, since each payload is indexed as it is stored. Scripts may still read it.
	IndexBehind bool `json:"index_behind"`
	// Unattributed counts the failed deliveries that Repositories left out although their repository's name is unknown.
	Unattributed int `json:"unattributed"`

	Outages    []*Outage   `json:"outages"` // oldest first
	BlindSpots []BlindSpot `json:"blind_spots"`

	Unlogged UnloggedEvents `json:"unlogged,omitzero"`
	Withheld
}

// ReadPostmortem describes each outage in a range of time, and what became of its deliveries.
func ReadPostmortem(ctx context.Context, l *ledger.Ledger, query PostmortemQuery, now ledger.Time) (Postmortem, error) {
	query.Until = ledger.Earliest(query.Until, now)
	chosen, err := query.resolve(ctx, l)
	if err != nil {
		return Postmortem{}, err
	}
	p := Postmortem{
		Time:         now,
		Since:        query.Since,
		Until:        query.Until,
		Receivers:    ListOrEmpty(query.Receivers),
		Repositories: ListOrEmpty(query.Repositories),
		Hooks:        len(chosen.Hooks),
		Outages:      []*Outage{},
		BlindSpots:   []BlindSpot{},
	}
	counter := &failureCounter{chosen: chosen, query: query, now: now}
	// An outage is of the hooks of one named receiver, or of other hooks that share a URL.
	for _, hooks := range group.By(chosen.Hooks, func(h ledger.Hook) string { return cmp.Or(h.Receiver, h.URL) }) {
		outages, err := findOutages(ctx, l, hooks, query)
		if err != nil {
			return Postmortem{}, err
		}
		for _, hook := range hooks {
			if err := counter.countHook(ctx, hook, outages); err != nil {
				return Postmortem{}, err
			}
		}
		p.addOutages(outages)
	}
	p.Unattributed = counter.unattributed
	slices.SortStableFunc(p.Outages, func(a, b *Outage) int { return cmp.Compare(a.Start, b.Start) })

	for _, hook := range chosen.Hooks {
		spots, err := blindSpotsOf(ctx, l, hook, query)
		if err != nil {
			return Postmortem{}, err
		}
		p.BlindSpots = append(p.BlindSpots, spots...)
	}
	if p.Withheld, err = chosen.withheldDuring(ctx, query, now); err != nil {
		return Postmortem{}, err
	}
	p.Unlogged, err = chosen.unloggedEvents(ctx, query)
	return p, err
}

// FetchPostmortemSubjects fetches the payloads that would fill in a post-mortem's unknown subjects, at one call each.
func FetchPostmortemSubjects(ctx context.Context, l *ledger.Ledger, query PostmortemQuery, now ledger.Time, credentialsOf CredentialsOf) error {
	failed := DeliveryQuery{Since: query.Since, Until: query.Until, Receivers: query.Receivers, Repositories: query.Repositories, OnlyFailed: true}
	list, err := ListDeliveries(ctx, l, failed, now)
	if err != nil {
		return err
	}
	return list.FetchSubjects(ctx, 0, credentialsOf)
}

// addOutages leaves out those that touched none of the chosen repositories.
func (p *Postmortem) addOutages(outages []*Outage) {
	for _, outage := range outages {
		if outage.Failed == 0 {
			continue
		}
		outage.sortAffected()
		if outage.RecoveredAt > 0 && outage.End > 0 && outage.Pending == 0 {
			outage.RecoverySeconds = new(int(outage.RecoveryTook().Round(time.Second).Seconds()))
		}
		p.Totals.merge(outage.Fates)
		p.UnknownSubjects.merge(outage.UnknownSubjects)
		p.Outages = append(p.Outages, outage)
	}
}

// resolve refuses a name that selects nothing, since "no outage" would be false comfort.
func (q PostmortemQuery) resolve(ctx context.Context, l *ledger.Ledger) (Selection, error) {
	chosen, err := Scope{Receivers: q.Receivers}.Resolve(ctx, l)
	if err != nil {
		return chosen, err
	}
	if len(chosen.Hooks) == 0 {
		return chosen, fmt.Errorf("the ledger %s has no hooks to report on: check --ledger, or run reconcile to read their logs", l)
	}
	for _, name := range q.Repositories {
		if !slices.ContainsFunc(chosen.Hooks, func(h ledger.Hook) bool { return mayDeliverFor(h, name) }) {
			return chosen, usage.Errorf("--repo: none of the hooks delivers events of %s: see hookmend status", text.Quote(name))
		}
	}
	chosen.keep(func(h *ledger.Hook) bool {
		return len(q.Repositories) == 0 || slices.ContainsFunc(q.Repositories, func(name string) bool { return mayDeliverFor(*h, name) })
	})
	return chosen, nil
}

func (q PostmortemQuery) times() ledger.Range { return ledger.Range{From: q.Since, To: q.Until} }

func mayDeliverFor(hook ledger.Hook, repository string) bool {
	account, _, _ := strings.Cut(repository, "/")
	switch hook.Kind {
	case ledger.RepositoryHook:
		return strings.EqualFold(hook.Name, repository)
	case ledger.OrganizationHook:
		return strings.EqualFold(hook.Name, account)
	default:
		return true
	}
}

// mostUnloggedEvents bounds the memory of a post-mortem.
const mostUnloggedEvents = 5000

// UnloggedEvents is what the audit saw happen in the time of a post-mortem, and could find no delivery of.
// Count is the sum of the other numbers.
type UnloggedEvents struct {
	Count      int `json:"count"`
	Gaps       int `json:"gaps"`
	Rebuilt    int `json:"rebuilt"`
	Superseded int `json:"superseded"`
	Skipped    int `json:"skipped"` // left out by the filters, or outdated
	Dismissed  int `json:"dismissed"`
	// Events has the open gaps and then the others, each oldest first, as far as they fit.
	Events []UnloggedEvent `json:"events"`
}

// UnloggedEvent is one of UnloggedEvents.
type UnloggedEvent struct {
	Hook HookRef `json:"hook"`
	AuditedEvent
}

func (s Selection) unloggedEvents(ctx context.Context, query PostmortemQuery) (UnloggedEvents, error) {
	var (
		found       UnloggedEvents
		open, ended []UnloggedEvent
	)
	err := s.VisitFacts(ctx, query.Since, query.Until, func(f NamedFact) {
		if !isListed(f.Fact) || !query.wantsRepository(f.Repository) {
			return
		}
		found.count(f.Described)
		group := &ended
		if f.Described.IsOpenGap() {
			group = &open
		}
		if len(*group) < mostUnloggedEvents {
			*group = append(*group, UnloggedEvent{Hook: RefOf(s.Hook(f.HookID)), AuditedEvent: f.Described})
		}
	})
	found.Events = append(found.Events, open...)
	found.Events = append(found.Events, ended[:min(len(ended), mostUnloggedEvents-len(open))]...)
	return found, err
}

func (u *UnloggedEvents) count(e AuditedEvent) {
	u.Count++
	switch {
	case e.Dismissed:
		u.Dismissed++
	case e.Status == ledger.FactMissing:
		u.Gaps++
	case e.Status == ledger.FactRebuilt:
		u.Rebuilt++
	case e.Status == ledger.FactSuperseded:
		u.Superseded++
	default:
		u.Skipped++
	}
}

// usualReadingLag is how far behind the present a log may be read without that being worth a mention.
const usualReadingLag = 15 * time.Minute

// BlindSpot is a time in which a hook may have lost events that the ledger does not show.
type BlindSpot struct {
	Hook HookRef       `json:"hook"`
	Kind BlindSpotKind `json:"kind"`
	ledger.Range
}

// BlindSpotKind says why the ledger cannot tell what happened.
type BlindSpotKind string

// The kinds of blind spot.
const (
	BlindSpotDropped  BlindSpotKind = "blind"    // a blind gap, dismissed or not
	BlindSpotUnread   BlindSpotKind = "unread"   // no pass has read that part of the log
	BlindSpotPruned   BlindSpotKind = "pruned"   // the deliveries that settled are no longer in the ledger
	BlindSpotDisabled BlindSpotKind = "disabled" // GitHub sent and logged nothing
	BlindSpotGone     BlindSpotKind = "gone"
)

func blindSpotsOf(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, query PostmortemQuery) ([]BlindSpot, error) {
	var spots []BlindSpot
	explained := hook.Reading.Ranges()
	add := func(kind BlindSpotKind, r ledger.Range) {
		explained = append(explained, r)
		r = ledger.Range{From: max(r.From, query.Since), To: min(r.To, query.Until)}
		if r.From < r.To {
			spots = append(spots, BlindSpot{Hook: RefOf(hook), Kind: kind, Range: r})
		}
	}
	add(BlindSpotPruned, ledger.Range{To: hook.PrunedBefore})
	gaps, err := l.BlindGaps(ctx, hook.ID)
	if err != nil {
		return nil, err
	}
	for _, gap := range gaps {
		add(BlindSpotDropped, gap.Range)
	}
	for _, disabled := range hook.Reading.Disabled {
		add(BlindSpotDisabled, disabled)
	}
	switch hook.Trouble {
	case ledger.Disabled:
		add(BlindSpotDisabled, ledger.Range{From: hook.TroubleSince, To: query.Until})
	case ledger.Gone:
		add(BlindSpotGone, ledger.Range{From: hook.GoneAt, To: query.Until})
	default:
	}

	// Coverage starts anew after a blind gap, so the oldest delivery shows how far back earlier passes read.
	oldest, err := l.FirstSettled(ctx, hook.ID)
	if err != nil {
		return nil, err
	}
	if len(gaps) > 0 && oldest > 0 {
		explained = append(explained, ledger.Range{From: oldest, To: hook.Reading.Accounted})
	}
	for _, unread := range query.times().Without(explained) {
		isUsualLag := unread.From > query.Since && unread.To == query.Until && unread.To.Sub(unread.From) <= usualReadingLag
		if !isUsualLag {
			add(BlindSpotUnread, unread)
		}
	}
	slices.SortStableFunc(spots, func(a, b BlindSpot) int { return cmp.Compare(a.From, b.From) })
	return spots, nil
}
