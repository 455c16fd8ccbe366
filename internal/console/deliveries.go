package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/act/actions"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const (
	deliveriesOnAPage = 50
	// indexingTime is how long a search waits for subjects to be filled in.
	indexingTime = time.Second
)

type deliveriesPage struct {
	Filter    filter
	Search    string
	States    []string
	Receivers []string
	// Mistake, or else Choices and IsUnresolved, take the place of the list.
	Mistake      string
	Choices      []link
	IsUnresolved bool

	Rows         []view.ListedDelivery
	Unsearchable view.Unsearchable
	OlderURL     string
	IsFirstPage  bool
	Actions      []link
}

func (deliveriesPage) title() string { return "Deliveries" }

func (c *Console) deliveries(v *visit) (deliveriesPage, error) {
	f := filterOf(v.URL.Query())
	words := strings.Trim(text.Clean(v.URL.Query().Get("q")), " \"'`<>")
	p := deliveriesPage{
		Filter: f,
		Search: cmp.Or(words, f.Get("subject"), f.Get("repo")),
		States: []string{"delivered", "recovered", "pending", "gap", "pending,gap", "skipped", "dismissed"},
	}
	if state := f.Get("state"); state != "" && !slices.Contains(p.States, state) {
		p.States = append(p.States, state)
	}
	for _, receiver := range firstOf(v.snapshot.Receivers, listedReceivers) {
		if receiver.Name != "" {
			p.Receivers = append(p.Receivers, receiver.Name)
		}
	}
	slices.Sort(p.Receivers)

	var err error
	switch {
	case words != "":
		err = c.resolveSearch(v, &p)
	case v.URL.Query().Has("q"):
		err = redirection{to: f.Link("deliveries")} // a form sends its empty fields too, which clutter a link
	default:
		err = c.listDeliveries(v, &p)
	}
	if usage.Is(err) {
		v.status = http.StatusBadRequest
		p.Mistake = sentence(strings.TrimPrefix(err.Error(), "--"))
		return p, nil
	}
	return p, err
}

func (c *Console) resolveSearch(v *visit, p *deliveriesPage) (err error) {
	if v.isSignedIn() {
		_, _ = c.Ledger.CatchUp(v.Context(), indexingTime) // the list says how many subjects are unknown
	}
	p.Choices, err = c.search(v, p.Search, p.Filter)
	if err == nil && len(p.Choices) == 1 {
		return redirection{to: p.Choices[0].URL}
	}
	p.IsUnresolved = true
	return err
}

func (c *Console) listDeliveries(v *visit, p *deliveriesPage) error {
	query, err := p.Filter.parse(v)
	if err != nil {
		return err
	}
	after, err := parseCursor(v.URL.Query().Get("after"))
	if err != nil {
		return err
	}
	list, err := v.snapshot.Directory.ListDeliveries(v.Context(), c.Ledger, query, ledger.Now())
	if err != nil {
		return err
	}
	found, err := list.Page(v.Context(), after, deliveriesOnAPage)
	if err != nil {
		return err
	}
	p.Rows = v.visibleRows(found.Deliveries)
	p.IsFirstPage = after == view.DeliveryCursor{}
	if found.More {
		p.OlderURL = p.Filter.Link("deliveries", "after", formatCursor(found.Next))
	}
	p.Actions = bulkActions(v, p.Filter, found.Deliveries)
	p.Unsearchable, err = list.Unsearchable(v.Context())
	return err
}

// visibleRows removes what only a person who has signed in may read.
func (v *visit) visibleRows(rows []view.ListedDelivery) []view.ListedDelivery {
	if v.isSignedIn() {
		return rows
	}
	for i := range rows {
		rows[i].Subject = ""
		rows[i].URL = ""
		if rows[i].State == view.StateDismissed {
			rows[i].Reason = "" // it is the note, which can say anything
		}
	}
	return rows
}

// bulkActions offers what can be done for some row of the page. The action itself takes every match of the filter.
func bulkActions(v *visit, f filter, rows []view.ListedDelivery) (offered []link) {
	for _, kind := range []actions.Kind{actions.Replay, actions.Rebuild, actions.Redeliver, actions.Dismiss, actions.Undo} {
		if slices.ContainsFunc(rows, func(d view.ListedDelivery) bool { return slices.Contains(actions.KindsFor(d), kind) }) {
			offered = append(offered, actionLink(kind, f))
		}
	}
	if len(rows) > 0 && len(v.snapshot.eventDestinations()) > 0 {
		offered = append(offered, actionLink(actions.Resend, f))
	}
	return offered
}

func actionLink(kind actions.Kind, f filter) link {
	return link{Label: wordsOf(kind).Button + "…", URL: f.Link("actions/new", "do", string(kind))}
}
