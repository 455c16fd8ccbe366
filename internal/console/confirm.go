package console

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

// How much of a plan the page lists.
const (
	listedTargets  = 10
	listedCommands = 10
)

var actionIDShape = regexp.MustCompile(`^[a-z2-7]{26}$`)

// confirmPage says what an action will touch, and asks.
type confirmPage struct {
	act.ActionPlan
	Words      actionWords
	Filter     filter
	Heading    string
	Sample     []ledger.ActionTarget
	Commands   []act.Command
	NotHere    int // the targets of all commands
	Waiting    int // the destination's unsent events
	CanConfirm bool
	// Destinations is the choice for an action that lacks one.
	Destinations []link

	// These fill the form.
	FormURL, ID, Note, Notice string
}

func (p confirmPage) title() string { return p.Heading }

func (c *Console) confirm(v *visit) (p confirmPage, err error) {
	if err := v.requireAdmin(); err != nil {
		return p, err
	}
	query := v.URL.Query()
	p.Filter = filterOf(query)
	p.ActionRequest = act.ActionRequest{
		Kind:        ledger.ActionKind(query.Get("do")),
		Destination: query.Get("destination"),
		BlindGap:    query.Get("blind"),
		Dismissal:   text.Clean(query.Get("dismissal")),
	}
	p.Words = wordsByKind[p.Kind]
	if p.Words == (actionWords{}) {
		return p, notFound("There is no such action.")
	}
	p.Query, err = p.Filter.parse(v)
	if err != nil {
		return p, err
	}
	if p.Kind == ledger.ActionResend && p.Destination == "" {
		p.Heading = "Resend to which destination?"
		for _, name := range v.snapshot.eventDestinations() {
			p.Destinations = append(p.Destinations, link{Label: name, URL: v.hereWith("destination", name)})
		}
		if len(p.Destinations) == 1 {
			return p, redirection{to: p.Destinations[0].URL}
		}
		return p, nil
	}
	return p, c.addPlan(v, &p)
}

func (c *Console) addPlan(v *visit, p *confirmPage) (err error) {
	if p.Kind.NeedsDestination() {
		destination, err := v.snapshot.destinationNamed(p.Destination)
		if err != nil {
			return err
		}
		p.Waiting = destination.Depth
	} else {
		p.Destination = ""
	}
	p.ActionPlan, err = c.actions.Plan(v.Context(), p.ActionRequest)
	if err != nil {
		return err
	}
	p.Sample = firstOf(p.Targets, listedTargets)
	p.Commands = firstOf(p.Elsewhere, listedCommands)
	for _, command := range p.Elsewhere {
		p.NotHere += command.Count
	}
	p.CanConfirm = len(p.Targets) > 0 || p.Words.Noun == ""
	p.Heading = p.heading()
	p.ID = strings.ToLower(rand.Text())
	p.FormURL = v.here()
	// What happens while the person reads the page is not part of the yes.
	if len(p.Targets) > 0 && p.Dismissal == "" && !p.Filter.Has("guid") {
		p.FormURL = v.hereWith("until", typedTime(p.Targets[len(p.Targets)-1].Time))
	}
	return nil
}

func (p confirmPage) heading() string {
	switch {
	case p.BlindGap != "" && p.CanConfirm:
		return "Dismiss " + text.Count(len(p.Targets), "blind gap") + "?"
	case p.CanConfirm:
		return describeAction(p.Kind, len(p.Targets), p.Destination) + "?"
	case p.NotHere > 0:
		return describeAction(p.Kind, p.NotHere, "") + " from the command line"
	}
	return "There is nothing to " + strings.ToLower(p.Words.Button)
}

// describeAction returns words such as "Resend 3 events to app".
func describeAction(kind ledger.ActionKind, targets int, destination string) string {
	words := wordsByKind[kind]
	destination = text.Clip(text.Clean(destination), longestText)
	if kind == ledger.ActionForget {
		return "Forget what is no longer wanted"
	}
	if words.Noun == "" {
		return words.Button + " destination " + destination
	}
	described := words.Button + " " + text.Count(targets, words.Noun)
	if destination != "" {
		described += " to " + destination
	}
	return described
}

// startAction plans again, and asks again if that would touch more than the person agreed to.
func (c *Console) startAction(v *visit) (p confirmPage, err error) {
	if err := v.requireAdmin(); err != nil {
		return p, err
	}
	id := v.PostFormValue("id")
	agreed, err := strconv.Atoi(v.PostFormValue("count"))
	if err != nil || !actionIDShape.MatchString(id) {
		return p, usage.Errorf("the form is incomplete or too long, so nothing was done")
	}
	started := redirection{to: "actions/" + id}
	earlier, err := c.Ledger.Action(v.Context(), id)
	if err != nil {
		return p, err
	}
	if earlier.ID != "" {
		return p, started
	}
	p, err = c.confirm(v)
	if err != nil {
		return p, err
	}
	p.Note = strings.TrimSpace(v.PostFormValue("note"))
	p.Notice = p.objection(agreed)
	if p.Notice != "" {
		v.status = http.StatusConflict
		return p, nil
	}
	order := ledger.Action{ID: id, Actor: v.actor, Filter: p.Filter.Encode(), Note: p.Note}
	if p.BlindGap != "" {
		order.Filter = strings.TrimPrefix(order.Filter+"&blind="+url.QueryEscape(p.BlindGap), "&")
	}
	if err := c.actions.Start(v.Context(), p.ActionPlan, order); err != nil {
		return p, err
	}
	return p, started
}

// objection says why the action must not start, or nothing.
func (p confirmPage) objection(agreed int) string {
	switch {
	case !p.CanConfirm:
		return "That has changed since you looked, so nothing was done."
	case len(p.Targets) > agreed:
		return "More match now than the " + strconv.Itoa(agreed) + " that you saw, so nothing was done. Look again."
	case p.Kind == ledger.ActionDismiss && p.Note == "":
		return "Say why in the note, for whoever finds this later."
	case utf8.RuneCountInString(p.Note) > act.LongestNote:
		return "A note has at most " + strconv.Itoa(act.LongestNote) + " characters."
	}
	return ""
}
