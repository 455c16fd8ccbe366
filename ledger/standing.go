package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// expiringWithin is how near its expiry a pending delivery must be to count as expiring.
const expiringWithin = 24 * time.Hour

// Standing is what a hook is still owed.
type Standing struct {
	Pending  Digest
	Expiring Digest // the pending that expire within a day
	Lost     Digest // the deliveries that are open gaps
	Blind    []BlindGap
	// Unlogged is what the audit saw happen on GitHub, and can find no delivery of.
	Unlogged Digest
	// Stalled is what was first attempted after the hook last settled a delivery. DownSince is set once that has lasted too long.
	Stalled     Digest
	DownSince   Time
	Skipped     int
	Final       int // those of Skipped whose last answer is one of Filter.FinalStatuses
	Superseded  int // those of Skipped that a later event supersedes
	Dismissed   int
	NewestGap   Time // when a pass last opened one of the open gaps
	NextRequest Time // when the first wait ends

	// SomeGetThrough is set if the hook is down because most deliveries fail. Stalled is then all that is pending.
	SomeGetThrough bool
}

// Gaps is the number of open gaps.
func (s Standing) Gaps() int { return s.Lost.Count + len(s.Blind) + s.Unlogged.Count }

func (s *Standing) add(e Entry, r *Rules, now Time) {
	switch e.Summary() {
	case StateDismissed:
		s.Dismissed++
		return
	case StateSkipped:
		s.Skipped++
		if e.LaterGUID != "" || e.Forward.Ending() == endedSuperseded {
			s.Superseded++
		} else if r.IsFinal(e.LastAnswer) || e.Forward.Ending() == endedFinal {
			s.Final++
		}
		return
	case StateGap:
		s.Lost.add(e)
		s.NewestGap = max(s.NewestGap, e.GapAt)
	default:
		s.Pending.add(e)
		s.NextRequest = Earliest(s.NextRequest, e.NotBefore)
		if e.Destination == "" && e.ExpiresAt.Sub(now) < expiringWithin {
			s.Expiring.add(e)
		}
	}
	if e.FirstAt > r.LastSuccess() && e.Cause != "" {
		s.Stalled.add(e)
		s.DownSince = Earliest(s.DownSince, r.downSince(e.FirstAt, now))
	}
}

// downSince takes the time of a failure after which nothing has got through. It returns that time if it makes the hook down.
func (p Policy) downSince(stalledAt, now Time) Time {
	if now.Sub(stalledAt) < p.DownAfter {
		return 0
	}
	return stalledAt
}

// Standing is a hook's standing by a pass's rules, which come from LoadRules.
func (l *Ledger) Standing(ctx context.Context, r Rules, now Time, visit func(Entry)) (Standing, error) {
	standings, err := l.survey(ctx, rulesByHook{r.hook.ID: &r}, cmp.Or(r.Origin, l), now, visit)
	return *standings[r.hook.ID], err
}

// Survey is SurveyHooks for one hook.
func (l *Ledger) Survey(ctx context.Context, hook Hook, now Time, visit func(Entry)) (Standing, error) {
	standings, err := l.SurveyHooks(ctx, []Hook{hook}, now, visit)
	if err != nil {
		return Standing{}, err
	}
	return *standings[hook.ID], nil
}

// SurveyHooks returns the standing of each hook by the policy of its last pass, by the hook's id.
// visit, if not nil, sees each hook's unsettled deliveries, oldest first. It judges every one of them, so counts come from Totals.
func (l *Ledger) SurveyHooks(ctx context.Context, hooks []Hook, now Time, visit func(Entry)) (map[int64]*Standing, error) {
	rules, err := loadReadersRules(l.db.Read(ctx), hooks...)
	if err != nil {
		return nil, err
	}
	return l.survey(ctx, rules, l, now, visit)
}

// survey takes the audit's gaps from origin, which differs from l in a dry run.
func (l *Ledger) survey(ctx context.Context, rules rulesByHook, origin *Ledger, now Time, visit func(Entry)) (map[int64]*Standing, error) {
	standings := make(map[int64]*Standing, len(rules))
	for id := range rules {
		standings[id] = &Standing{}
	}
	err := l.visitUnsettled(ctx, rules, now, func(e Entry) {
		if r := rules[e.HookID]; r.IsInRange(e.Delivery) {
			standings[e.HookID].add(e, r, now)
			if visit != nil {
				visit(e)
			}
		}
	})
	if err != nil {
		return standings, err
	}
	blindGaps, err := blindGapsOfHooks(l.db.Read(ctx), rules.hookIDs())
	if err != nil {
		return standings, err
	}
	for id, s := range standings {
		if s.DownSince == 0 {
			if s.DownSince, err = rules[id].mostlyFailingSince(origin.db.Read(ctx), id, s.Pending.Count+s.Lost.Count, now); err != nil {
				return standings, err
			}
			if s.SomeGetThrough = s.DownSince > 0; s.SomeGetThrough {
				s.Stalled = s.Pending
			}
		}
		s.Blind = rules[id].openBlindGaps(blindGaps[id], now)
		for _, gap := range s.Blind {
			s.NewestGap = max(s.NewestGap, gap.OpenedAt)
		}
	}
	missing, err := sqldb.AllIn[Fact](origin.db.Read(ctx), `
		SELECT guid, hook_id, repository, event, action, happened_at, opened_at FROM hookmend_facts
		WHERE hook_id IN (?) AND status = 'missing' AND dismissed_at = 0 ORDER BY repository_id, happened_at, guid`, rules.hookIDs())
	for _, fact := range missing {
		standings[fact.HookID].addUnlogged(fact, rules[fact.HookID], now)
	}
	return standings, err
}

// addUnlogged applies a pass's range, GUIDs and filters. A reader shows every gap.
func (s *Standing) addUnlogged(fact Fact, r *Rules, now Time) {
	entry := Entry{Delivery: fact.Delivery()}
	isLeftOut := r.InPass && (!r.IsInRange(entry.Delivery) || r.SkipReason(entry.Delivery, now) != "")
	if isLeftOut || fact.IsDismissed(r.dismissal.Before) {
		return
	}
	if r.hook.IsShared() {
		entry.Repository = fact.Repository
	}
	s.Unlogged.add(entry)
	s.NewestGap = max(s.NewestGap, fact.OpenedAt)
}

// Digest sums up any number of deliveries in a bounded space.
type Digest struct {
	Count          int
	Saved          int // how many have their payload in the ledger
	Events         Tally
	Causes         Tally
	Repositories   Tally    // as Entry names them
	GUIDs          []string // the first few
	EarliestExpiry Time
}

func (d *Digest) add(e Entry) {
	one := Digest{
		Count:          1,
		Events:         Tally{{Name: e.Event, Count: 1}},
		Causes:         Tally{{Name: e.Cause, Count: 1}},
		GUIDs:          []string{e.GUID},
		EarliestExpiry: e.ExpiresAt,
	}
	if e.Destination != "" {
		one.EarliestExpiry = 0 // the inbox keeps it
	}
	one.Repositories.Add(e.Repository, 1)
	if e.Saved || e.InInbox {
		one.Saved = 1
	}
	d.Merge(one)
}

// Merge adds another digest to d.
func (d *Digest) Merge(other Digest) {
	const mostGUIDs = 5
	d.Count += other.Count
	d.Saved += other.Saved
	d.Events.Merge(other.Events)
	d.Causes.Merge(other.Causes)
	d.Repositories.Merge(other.Repositories)
	fitting := min(len(other.GUIDs), mostGUIDs-len(d.GUIDs))
	d.GUIDs = append(d.GUIDs, other.GUIDs[:fitting]...)
	d.EarliestExpiry = Earliest(d.EarliestExpiry, other.EarliestExpiry)
}

// Tally counts by name. Past fifty names, the rest are counted as "other".
type Tally []Share

// Share is one name's count.
type Share struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// Add counts a name.
func (t *Tally) Add(name string, count int) {
	const mostNames = 50
	if name == "" {
		return
	}
	i := slices.IndexFunc(*t, func(s Share) bool { return s.Name == name })
	switch {
	case i >= 0:
		(*t)[i].Count += count
	case len(*t) < mostNames || name == "other":
		*t = append(*t, Share{Name: name, Count: count})
	default:
		t.Add("other", count)
	}
}

// Merge adds another tally to t.
func (t *Tally) Merge(other Tally) {
	for _, share := range other {
		t.Add(share.Name, share.Count)
	}
}

// Sorted returns the shares, largest first.
func (t Tally) Sorted() []Share {
	sorted := append([]Share{}, t...)
	slices.SortFunc(sorted, func(a, b Share) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name)) })
	return sorted
}

// String lists the largest shares: "12 push, 3 issues".
func (t Tally) String() string {
	var parts []string
	for _, share := range t.Sorted() {
		parts = append(parts, fmt.Sprintf("%d %s", share.Count, share.Name))
	}
	return text.Some(parts, 5)
}
