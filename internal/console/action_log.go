package console

import (
	"net/url"
	"strconv"

	"github.com/hookmend/hookmend/internal/act/actions"
	"github.com/hookmend/hookmend/internal/base/text"
)

const actionsOnAPage = 50

// actionRow is an action as one reader may see it.
type actionRow struct {
	actions.Record
	Description string
}

func (v *visit) actionRows(records []actions.Record) (rows []actionRow) {
	for _, record := range records {
		row := actionRow{Record: record, Description: describeAction(record.Kind, record.Targets, record.Destination)}
		query, _ := url.ParseQuery(record.Filter) // the console wrote it
		if query.Has("blind") {
			row.Description = "Dismiss " + text.Count(record.Targets, "blind gap")
		}
		if !v.isSignedIn() {
			// Any of these can name a subject.
			row.Note = ""
			row.Filter = ""
			if row.Error != "" {
				row.Error = "Sign in to see why."
			}
		}
		rows = append(rows, row)
	}
	return rows
}

type actionLogPage struct {
	Rows  []actionRow
	Pager pager
}

func (actionLogPage) title() string { return "Actions" }

func (c *Console) actionLog(v *visit) (actionLogPage, error) {
	number := v.pageNumber()
	records, err := actions.Newest(v.Context(), c.Ledger, (number-1)*actionsOnAPage, actionsOnAPage+1)
	p := actionLogPage{Rows: v.actionRows(firstOf(records, actionsOnAPage))}
	if number > 1 {
		p.Pager.Previous = v.hereWith("page", strconv.Itoa(number-1))
	}
	if len(records) > actionsOnAPage {
		p.Pager.Next = v.hereWith("page", strconv.Itoa(number+1))
	}
	return p, err
}

type actionPage struct {
	actionRow
	Words      actionWords
	Conditions []condition
	// Arrived is set if CountsArrivals is.
	Arrived        int
	CountsArrivals bool
	Links          []link
}

func (p actionPage) title() string { return p.Description }

func (c *Console) action(v *visit) (p actionPage, err error) {
	record, err := actions.Find(v.Context(), c.Ledger, text.Clean(v.PathValue("id")))
	if err != nil {
		return p, err
	}
	if record.ID == "" {
		return p, notFound("This ledger has no record of that action.")
	}
	p = actionPage{actionRow: v.actionRows([]actions.Record{record})[0], Words: wordsOf(record.Kind)}
	query, _ := url.ParseQuery(p.Filter) // the console wrote it
	f := filterOf(query)
	p.Conditions = f.Conditions()
	if f.Has("guid") {
		p.Links = append(p.Links, link{Label: "Open delivery", URL: "deliveries/" + url.PathEscape(f.Get("guid"))})
	}
	if record.Destination != "" {
		p.Links = append(p.Links, link{Label: "Open destination", URL: "destination?name=" + url.QueryEscape(record.Destination)})
	}
	if v.snapshot.gaps > 0 {
		p.Links = append(p.Links, link{Label: "Open gaps", URL: "gaps"})
	}
	p.Links = append(p.Links, link{Label: "Overview", URL: "./"})
	if record.Kind == actions.Dismiss && record.State() != actions.Running {
		p.Links = append(p.Links, link{Label: "Undo…", URL: "actions/new?do=undo&dismissal=" + record.ID})
	}
	p.Arrived, p.CountsArrivals, err = actions.Arrived(v.Context(), c.Ledger, record)
	return p, err
}

func (c *Console) stopAction(v *visit) error {
	if err := v.requireSignIn(); err != nil {
		return err
	}
	id := text.Clean(v.PathValue("id"))
	if err := actions.RequestStop(v.Context(), c.Ledger, id, v.actor); err != nil {
		return err
	}
	return redirection{to: "actions/" + url.PathEscape(id)}
}
