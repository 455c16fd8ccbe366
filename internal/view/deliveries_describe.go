package view

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// describe says what each of a batch of rows is about, and where it stands.
func (list *DeliveryList) describe(ctx context.Context, rows []deliveryRow) ([]ListedDelivery, error) {
	rows, err := list.withoutRebuiltCopies(ctx, rows)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var unlogged []*ListedDelivery
	listed := make([]ListedDelivery, len(rows))
	guids := make([]string, len(rows))
	byHook := map[int64][]*ListedDelivery{}
	for i, row := range rows {
		guids[i] = row.GUID
		listed[i] = ListedDelivery{
			GUID: row.GUID, Time: row.FirstAt, Event: row.Event, Action: row.Action, Cause: row.Cause, Unforwarded: []Unforwarded{}, row: row,
		}
		switch {
		case row.fact != nil:
			unlogged = append(unlogged, &listed[i])
		case row.Source == "":
			byHook[row.HookID] = append(byHook[row.HookID], &listed[i])
		default:
			list.describeReceived(&listed[i])
		}
	}
	if err := list.describeFacts(ctx, unlogged); err != nil {
		return nil, err
	}
	for hookID, ofHook := range byHook {
		hook, isKnown := list.directory.Hook(hookID)
		if !isKnown {
			continue
		}
		if err := list.describeLogged(ctx, hook, ofHook); err != nil {
			return nil, err
		}
	}
	// A hook that a pass added after the list was prepared is left out.
	listed = slices.DeleteFunc(listed, func(d ListedDelivery) bool { return d.State == "" })
	if err := list.addSubjects(ctx, listed, guids); err != nil {
		return nil, err
	}
	return listed, list.addUnforwarded(ctx, listed, guids)
}

func (list *DeliveryList) describeReceived(d *ListedDelivery) {
	kind, id, _ := strings.Cut(string(d.row.Source), ":")
	d.HookID, _ = strconv.ParseInt(id, 10, 64) // the inbox wrote it
	d.Repository = d.row.Repository
	d.State = StateDelivered
	d.Reason = "received by the inbox"
	hook, isKnown := list.directory.HookOnGitHub(d.HookID)
	if isKnown && (hook.Kind == ledger.AppHook) == (kind == "app") {
		d.Receiver = hook.Receiver
	}
}

// describeLogged asks the planner, so that the list agrees with explain, gaps and the next pass.
func (list *DeliveryList) describeLogged(ctx context.Context, hook ledger.Hook, listed []*ListedDelivery) error {
	deliveries := make([]ledger.Delivery, len(listed))
	var repositoryIDs []int64
	for i, d := range listed {
		deliveries[i] = d.row.Delivery
		if hook.Kind != ledger.RepositoryHook {
			repositoryIDs = append(repositoryIDs, d.row.RepositoryID)
		}
	}
	entries, err := reconciler.Decide(ctx, list.ledger, hook, deliveries, list.now)
	if err != nil {
		return err
	}
	names, err := list.ledger.RepositoryNames(ctx, hook.API, repositoryIDs)
	if err != nil {
		return err
	}
	for i, d := range listed {
		d.State = deliveryStateOf(entries[i])
		d.Reason = entries[i].Reason
		d.Repository = names.Of(hook, d.row.RepositoryID)
		d.HookID = hook.GitHubID
		d.Receiver = hook.Receiver
		d.inboxSource = ledger.SourceOf(hook.Kind, hook.GitHubID)
		d.expired = entries[i].ExpiresAt <= list.now
		if d.State == StateGap {
			d.Next = nextStepOf(entries[i])
		}
	}
	return list.findInboxCopies(ctx, hook, listed)
}

// findInboxCopies corrects the next step of the gaps whose payload only the inbox holds.
func (list *DeliveryList) findInboxCopies(ctx context.Context, hook ledger.Hook, listed []*ListedDelivery) error {
	var guids []string
	for _, d := range listed {
		if d.Next == NextNone {
			guids = append(guids, d.GUID)
		}
	}
	copies, err := list.ledger.Copies(ctx, guids)
	for _, d := range listed {
		if _, isHeld := ledger.BestCopy(hook, copies[d.GUID]); isHeld {
			d.Next = NextReplay
		}
	}
	return err
}

func deliveryStateOf(e reconciler.Entry) DeliveryState {
	switch {
	case e.Recovered(), e.State == reconciler.Settled && e.SettledBy == ledger.ByReplay:
		return StateRecovered
	case e.State == reconciler.Settled:
		return StateDelivered
	case e.State == reconciler.Dismissed:
		return StateDismissed
	case e.State == reconciler.Skipped:
		return StateSkipped
	case e.GapKind() != "":
		return StateGap
	}
	return StatePending
}

func (list *DeliveryList) addSubjects(ctx context.Context, listed []ListedDelivery, guids []string) error {
	entries, err := list.ledger.IndexEntries(ctx, guids)
	if err != nil {
		return err
	}
	for i := range listed {
		d := &listed[i]
		if d.Unlogged {
			continue
		}
		entry, indexed := entries[d.GUID]
		d.Subject = entry.Subject
		d.SubjectKnown = indexed || !subject.CanHaveOne(d.Event)
		if !d.hasRepositoryName() {
			d.Repository = cmp.Or(entry.Repository, d.Repository)
		}
	}
	return nil
}

func (d ListedDelivery) hasRepositoryName() bool { return strings.Contains(d.Repository, "/") }

// addUnforwarded keeps "delivered" from hiding that an event has got no further than the inbox.
func (list *DeliveryList) addUnforwarded(ctx context.Context, listed []ListedDelivery, guids []string) error {
	type forward struct {
		GUID        string        `db:"guid"`
		Source      ledger.Source `db:"source"`
		Destination string        `db:"destination"`
		Dead        bool          `db:"dead"`
	}
	forwards, err := sqldb.All[forward](sqldb.Of(list.ledger).Read(ctx), `
		SELECT e.guid, e.source, o.destination, o.state = 'dead' AS dead
		FROM hookmend_events e CROSS JOIN hookmend_outbox o
		WHERE e.guid IN (?) AND o.receipt_id = e.id AND o.receipt_id > 0 AND o.state <> 'sent' ORDER BY o.destination`, guids)
	if err != nil {
		return err
	}
	byGUID := map[string][]forward{}
	for _, f := range forwards {
		byGUID[f.GUID] = append(byGUID[f.GUID], f)
	}
	for i := range listed {
		d := &listed[i]
		for _, f := range byGUID[d.GUID] {
			if f.Source == cmp.Or(d.row.Source, d.inboxSource) {
				d.Unforwarded = append(d.Unforwarded, Unforwarded{Destination: f.Destination, Dead: f.Dead})
			}
		}
	}
	return nil
}
