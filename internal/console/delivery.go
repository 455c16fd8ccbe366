package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// These keep the page of a delivery with a very long story small.
const (
	listedHooks    = 10
	listedLines    = 30
	listedForwards = 10
	listedTries    = 10
	listedActions  = 20
	// shownPayload is in bytes before escaping, which can make text five times as long.
	shownPayload = 40 << 10
)

type deliveryPage struct {
	GUID, Name, Repository string
	Subject                subject.Subject
	Time                   ledger.Time
	Stories                []story
	Audit                  []auditStory
	Receipts               []receipt
	ResendURL              string
	Actions                []actionRow
	Payload                shownText
}

func (p deliveryPage) title() string { return text.Clean(p.Name) + " " + p.GUID }

// standing is where an event stands on one hook, and what can be done about it.
type standing struct {
	State   ledger.State
	Reason  string
	Next    string
	Actions []link
}

type story struct {
	standing
	Hook        view.HookRef
	Lines       []report.HistoryLine
	Earlier     int // lines that are left out
	ReplayTries ledger.Replays
}

type auditStory struct {
	standing
	Hook          view.HookRef
	Time, FoundAt ledger.Time
	URL           string
	OtherGUID     string
}

type receipt struct {
	HookID     int64
	ReceivedAt ledger.Time
	Forwards   []forward
}

type forward struct {
	view.Forward
	Earlier  int // tries that are left out
	RetryURL string
}

// shownText is the start of a payload.
type shownText struct {
	Text, Size string
	IsCut      bool
}

// lastOf returns at most n items from the end, and how many come before them.
func lastOf[T any](items []T, n int) (last []T, earlier int) {
	earlier = max(len(items)-n, 0)
	return items[earlier:], earlier
}

// guidOf returns the GUID that a page is about.
func (c *Console) guidOf(v *visit) (string, error) {
	guid := strings.ToLower(text.Clean(v.PathValue("guid")))
	isKnown, err := c.Ledger.HasGUID(v.Context(), guid)
	if err == nil && !isKnown {
		err = notFound("This ledger has no delivery with that GUID. It may be newer than the last pass, belong to another hook, or have been pruned.")
	}
	return guid, err
}

func (c *Console) delivery(v *visit) (p deliveryPage, err error) {
	guid, err := c.guidOf(v)
	if err != nil {
		return p, err
	}
	explanation, err := view.Explain(v.Context(), c.Ledger, v.snapshot.Chosen.ScopeOf(), guid, ledger.Now())
	if err != nil {
		return p, err
	}
	list, err := v.snapshot.Chosen.ListDeliveries(v.Context(), view.DeliveryQuery{GUID: guid}, ledger.Now())
	if err != nil {
		return p, err
	}
	listed, err := list.Page(v.Context(), ledger.Cursor{}, deliveriesOnAPage)
	if err != nil {
		return p, err
	}
	p = describeDelivery(v, explanation, v.visibleRows(listed.Deliveries))
	records, err := c.Ledger.ActionsOn(v.Context(), guid, listedActions)
	if err != nil {
		return p, err
	}
	p.Actions = v.actionRows(records)
	// A payload never changes, so a refresh goes without it.
	if v.isAdmin() && v.Header.Get(refreshHeader) == "" {
		payload, err := v.snapshot.Chosen.HeldPayload(v.Context(), guid)
		p.Payload = startOfPayload(payload)
		return p, err
	}
	return p, nil
}

func describeDelivery(v *visit, e view.Explanation, rows []view.Item) deliveryPage {
	p := deliveryPage{GUID: e.GUID}
	if v.isAdmin() {
		p.Subject = e.Subject
	}
	for _, row := range rows {
		p.Name = row.Name()
		p.Repository = cmp.Or(p.Repository, row.Repository)
		p.Time = ledger.Earliest(p.Time, row.Time)
	}
	for _, s := range firstOf(e.Deliveries, listedHooks) {
		p.Stories = append(p.Stories, storyOf(v, s, standingOn(s.Hook, rows)))
	}
	for _, s := range firstOf(e.Audit, listedHooks) {
		p.Name = s.Name()
		p.Repository = s.Repository
		p.Time = s.Time
		p.Audit = append(p.Audit, auditStoryOf(v, s, standingOn(s.Hook, rows)))
	}
	for _, r := range firstOf(e.Receipts, listedHooks) {
		p.Receipts = append(p.Receipts, receiptOf(v, r))
	}
	if len(e.Receipts) > 0 && len(v.snapshot.eventDestinations()) > 0 {
		p.ResendURL = actionLink(ledger.ActionResend, filter{Values: url.Values{"guid": {e.GUID}}}).URL
	}
	return p
}

// standingOn returns the zero standing if the event is not listed for the hook.
func standingOn(hook view.HookRef, rows []view.Item) standing {
	i := slices.IndexFunc(rows, func(row view.Item) bool { return row.HookID == hook.ID && row.Row.HookID != 0 })
	if i < 0 {
		return standing{}
	}
	row := rows[i]
	s := standing{State: row.State, Reason: row.Reason}
	if row.State == ledger.StateGap {
		words := report.WordStep(row.Next)
		s.Next = words.Why + " " + words.Advice + "."
	}
	if len(row.Unforwarded) > 0 && row.State != ledger.StateGap {
		s.Next = "It has reached the inbox, but not every destination. See its forwards below."
	}
	only := filter{Values: url.Values{"guid": {row.GUID}, "hook": {strconv.FormatInt(hook.ID, 10)}}}
	for _, kind := range act.KindsFor(row) {
		s.Actions = append(s.Actions, actionLink(kind, only))
	}
	return s
}

func storyOf(v *visit, s view.Story, stands standing) story {
	if !v.isAdmin() {
		s.Responses = nil
	}
	told := story{standing: stands, Hook: s.Hook, ReplayTries: s.ReplayTries}
	told.Lines, told.Earlier = lastOf(report.HistoryOf(s), listedLines)
	told.Next = cmp.Or(told.Next, sentence(report.WhatHappensNext(s, ledger.Now())))
	return told
}

func auditStoryOf(v *visit, s view.AuditStory, stands standing) auditStory {
	told := auditStory{standing: stands, Hook: s.Hook, Time: s.Time, FoundAt: s.OpenedAt, OtherGUID: s.OtherGUID}
	if v.isAdmin() {
		told.URL = s.URL
	}
	if stands.State == "" && !s.Dismissed {
		told.Reason = s.Reason
	}
	return told
}

func receiptOf(v *visit, r view.Receipt) receipt {
	told := receipt{HookID: r.HookID, ReceivedAt: r.ReceivedAt}
	newest, _ := lastOf(r.Forwards, listedForwards)
	for _, f := range newest {
		shown := forward{Forward: f}
		shown.LastError = "" // the tries have it
		shown.Tries, shown.Earlier = lastOf(f.Tries, listedTries)
		for i, try := range shown.Tries {
			shown.Tries[i].Error = v.visibleError(try.Error)
		}
		if f.State == ledger.Dead {
			shown.RetryURL = filter{Values: url.Values{"guid": {f.GUID}}}.Link("actions/new", "do", string(ledger.ActionRetry), "destination", f.Destination)
		}
		told.Forwards = append(told.Forwards, shown)
	}
	return told
}

func startOfPayload(payload []byte) shownText {
	if payload == nil {
		return shownText{}
	}
	shown := shownText{Size: humanize.Bytes(uint64(len(payload)))}
	// Indenting all of a huge or deeply nested payload would take much memory, for a part that is not shown.
	const deepestIndented = 20
	var indented bytes.Buffer
	if len(payload) <= 25*shownPayload && !text.IsNestedDeeperThan(deepestIndented, payload) && json.Indent(&indented, payload, "", "  ") == nil {
		payload = indented.Bytes()
	}
	escaped := text.EscapeInJSON(firstOf(payload, shownPayload))
	shown.IsCut = max(len(payload), len(escaped)) > shownPayload
	shown.Text = strings.ToValidUTF8(string(firstOf(escaped, shownPayload)), "")
	return shown
}

func (c *Console) downloadPayload(v *visit) error {
	if err := v.requireAdmin(); err != nil {
		return err
	}
	guid, err := c.guidOf(v)
	if err != nil {
		return err
	}
	payload, err := v.snapshot.Chosen.HeldPayload(v.Context(), guid)
	if err != nil {
		return err
	}
	if payload == nil {
		return notFound("This ledger does not hold the payload of that delivery.")
	}
	v.w.Header().Set("Content-Type", "application/json")
	v.w.Header().Set("Content-Disposition", `attachment; filename="payload.json"`)
	_, _ = v.w.Write(payload) // the client may have gone
	return nil
}
