package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Item is one event for one hook. It comes from GitHub's log, or from the inbox if no pass has read it there,
// or from the audit if no delivery of it can be found.
type Item struct {
	GUID       string          `json:"guid"`
	Time       ledger.Time     `json:"time"`
	Repository string          `json:"repository"`
	Event      string          `json:"event"`
	Action     string          `json:"action"`
	Subject    subject.Subject `json:"subject"`
	// SubjectKnown tells an event that has no subject from one whose payload has not been seen.
	SubjectKnown bool         `json:"subject_known"`
	State        ledger.State `json:"state"`
	Reason       string       `json:"reason"`
	Cause        string       `json:"cause"` // what first went wrong, if anything did
	HookID       int64        `json:"hook_id,string"`
	Receiver     string       `json:"receiver"`
	// Unforwarded has the destinations that have not taken the inbox's copy.
	Unforwarded []ledger.Unforwarded `json:"unforwarded"`
	// Unlogged is set for what the audit found. Only that has a URL, of its page on GitHub.
	Unlogged bool   `json:"unlogged,omitempty"`
	URL      string `json:"url,omitempty"`

	// Next is set for a gap.
	Next NextStep `json:"-"`
	// Row is what the ledger has of it. Its HookID is the ledger's, or zero for an event that only the inbox has.
	Row ledger.ListRow `json:"-"`
	// IsAtGitHub is set while GitHub can still redeliver it.
	IsAtGitHub bool `json:"-"`

	hook          *ledger.Hook // nil for an event that only the inbox has
	gapKind       ledger.GapKind
	inInbox       bool // its payload is there, and is not saved
	isPullRequest bool
}

// Name is the event with its action.
func (it Item) Name() string { return ledger.Delivery{Event: it.Event, Action: it.Action}.Name() }

func (it Item) hasRepositoryName() bool { return strings.Contains(it.Repository, "/") }

// source is how the inbox knows the item's hook.
func (it Item) source() ledger.Source {
	if it.hook == nil {
		return it.Row.Source
	}
	return ledger.SourceOf(it.hook.Kind, it.hook.GitHubID)
}

// NextStep is the best way left to close a gap.
type NextStep string

// The next steps.
const (
	NextReplay    NextStep = "replay"    // GitHub has dropped it, and hookmend holds its payload
	NextRebuild   NextStep = "rebuild"   // GitHub never sent it, and its API shows enough
	NextRedeliver NextStep = "redeliver" // GitHub still has it
	NextNone      NextStep = "none"      // it is lost
	NextUnknown   NextStep = "unknown"   // a blind gap, in which nobody knows what failed
)

// NextSteps is every step, in the order to take them: what has expired is older than what GitHub still has.
var NextSteps = []NextStep{NextReplay, NextRebuild, NextRedeliver, NextNone, NextUnknown}

// recovers reports whether the step brings the event back.
func (n NextStep) recovers() bool { return n == NextReplay || n == NextRebuild || n == NextRedeliver }

// newItem fills in what every row has. The selection must have the row's hook, if it has one.
func (s Selection) newItem(row ledger.ListRow) Item {
	it := Item{GUID: row.GUID, Time: row.FirstAt, Event: row.Event, Action: row.Action, Cause: row.Cause, Row: row}
	if row.HookID != 0 {
		it.hook = &s.Hooks[s.places[row.HookID]]
		it.HookID = it.hook.GitHubID
		it.Receiver = it.hook.Receiver
	}
	return it
}

// loggedItem takes the state from the ledger, and only the reason and the next step from the rule.
func (s Selection) loggedItem(e ledger.Entry, now ledger.Time) Item {
	it := s.newItem(ledger.ListRow{Delivery: e.Delivery})
	it.State = e.StateAt(now)
	it.Reason = e.Reason
	it.Repository = e.Repository
	if !it.hook.IsShared() {
		it.Repository = it.hook.Name
	}
	it.IsAtGitHub = e.ExpiresAt > now
	it.inInbox = e.InInbox
	if it.State != ledger.StateGap {
		return it
	}
	it.gapKind = e.GapKind()
	switch {
	case e.State != ledger.VerdictExpired:
		it.Next = NextRedeliver
	case e.Saved, e.InInbox:
		it.Next = NextReplay
	default:
		it.Next = NextNone
	}
	return it
}

func (s Selection) receivedItem(row ledger.ListRow) Item {
	it := s.newItem(row)
	kind, id, _ := strings.Cut(string(row.Source), ":")
	it.HookID, _ = strconv.ParseInt(id, 10, 64) // the inbox wrote it
	it.Repository = row.Repository
	it.State = ledger.StateDelivered
	it.Reason = "received by the inbox"
	if i, isKnown := s.gitHubPlaces[it.HookID]; isKnown && (s.Hooks[i].Kind == ledger.AppHook) == (kind == "app") {
		it.Receiver = s.Hooks[i].Receiver
	}
	return it
}

func (s Selection) unloggedItem(f NamedFact) Item {
	it := s.newItem(f.ListRow())
	it.State = f.Described.state()
	it.Reason = f.Described.Reason
	it.Cause = string(ledger.Unlogged)
	it.Unlogged = true
	it.Repository = f.Repository
	it.Subject = f.Subject
	it.SubjectKnown = true
	it.URL = f.Described.URL
	if it.State == ledger.StateGap {
		it.gapKind = ledger.Unlogged
		it.Next = nextStepOfFact(f.Fact)
	}
	return it
}

func nextStepOfFact(f ledger.Fact) NextStep {
	if f.Obstacle != "" {
		return NextNone
	}
	return NextRebuild
}

// describe says what each of a batch of rows is about, and where it stands. It keeps their order.
// It leaves out the rows of a hook that a pass has added since the selection was made.
func (s Selection) describe(ctx context.Context, rows []ledger.ListRow, now ledger.Time) ([]Item, error) {
	isUnknown := func(row ledger.ListRow) bool { return row.HookID != 0 && !s.has(row.HookID) }
	if slices.ContainsFunc(rows, isUnknown) {
		rows = slices.DeleteFunc(slices.Clone(rows), isUnknown)
	}
	entries, err := s.judgeLogged(ctx, rows, now)
	if err != nil {
		return nil, err
	}
	var wholeLedger ledger.Dismissal
	if slices.ContainsFunc(rows, func(row ledger.ListRow) bool { return row.Fact != nil }) {
		if wholeLedger, err = s.Ledger.DismissedBefore(ctx); err != nil {
			return nil, err
		}
	}
	items := make([]Item, len(rows))
	for i, row := range rows {
		switch {
		case row.Fact != nil:
			items[i] = s.unloggedItem(NamedFact{Fact: *row.Fact, Described: AuditedEventOf(*row.Fact, wholeLedger)})
		case row.Source != "":
			items[i] = s.receivedItem(row)
		default:
			items[i], entries = s.loggedItem(entries[0], now), entries[1:]
		}
	}
	return items, addSubjects(ctx, s.Ledger, items)
}

func (s Selection) judgeLogged(ctx context.Context, rows []ledger.ListRow, now ledger.Time) ([]ledger.Entry, error) {
	logged := make([]ledger.Delivery, 0, len(rows))
	hooks := map[int64]ledger.Hook{}
	for _, row := range rows {
		if row.Fact == nil && row.Source == "" {
			logged = append(logged, row.Delivery)
			hooks[row.HookID] = s.Hook(row.HookID)
		}
	}
	return s.Ledger.Judge(ctx, slices.Collect(maps.Values(hooks)), logged, now)
}

func guidsOf(items []Item) []string {
	guids := make([]string, len(items))
	for i := range items {
		guids[i] = items[i].GUID
	}
	return guids
}

func addSubjects(ctx context.Context, l *ledger.Ledger, items []Item) error {
	entries, err := l.IndexEntries(ctx, guidsOf(items))
	if err != nil {
		return err
	}
	repositories, err := l.RepositoriesInPayloads(ctx, guidsOf(slices.DeleteFunc(slices.Clone(items), Item.hasRepositoryName)))
	for i := range items {
		it := &items[i]
		if it.Unlogged {
			continue
		}
		entry, indexed := entries[it.GUID]
		it.Subject = entry.Subject
		it.SubjectKnown = indexed || !subject.CanHaveOne(it.Event)
		it.isPullRequest = entry.PullRequest
		if !it.hasRepositoryName() {
			it.Repository = cmp.Or(repositories[it.GUID], it.Repository)
		}
	}
	return err
}

// addUnforwarded keeps "delivered" from hiding that an event has got no further than the inbox.
func addUnforwarded(ctx context.Context, l *ledger.Ledger, items []Item) error {
	forwards, err := l.Unforwarded(ctx, guidsOf(items))
	byGUID := map[string][]ledger.Unforwarded{}
	for _, f := range forwards {
		byGUID[f.GUID] = append(byGUID[f.GUID], f)
	}
	for i := range items {
		it := &items[i]
		it.Unforwarded = slices.DeleteFunc(ListOrEmpty(byGUID[it.GUID]), func(f ledger.Unforwarded) bool { return f.Source != it.source() })
	}
	return err
}

// survey shows visit each chosen hook's unsettled deliveries, and then each listed fact, oldest first.
// It returns the standing of each hook, by the ledger's id.
func (s Selection) survey(ctx context.Context, now ledger.Time, visit func(Item)) (map[int64]*ledger.Standing, error) {
	standings, err := s.Ledger.SurveyHooks(ctx, s.Hooks, now, func(e ledger.Entry) { visit(s.loggedItem(e, now)) })
	if err != nil {
		return nil, err
	}
	return standings, s.VisitFacts(ctx, 0, 0, func(f NamedFact) {
		if isListed(f.Fact) {
			visit(s.unloggedItem(f))
		}
	})
}
