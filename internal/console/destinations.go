package console

import (
	"slices"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const listedDeadLetters = 50

type destinationsPage struct {
	Problems     problemList
	Destinations []view.Destination
	Pager        pager
}

func (destinationsPage) title() string { return "Destinations" }

func (c *Console) destinations(v *visit) (destinationsPage, error) {
	p := destinationsPage{Problems: ownProblems(v, func(p view.Problem) bool { return p.Destination.Name != "" })}
	p.Destinations, p.Pager = pageOf(v, v.snapshot.Destinations, listedDestinations)
	return p, nil
}

type destinationPage struct {
	view.Destination
	IsAlertChannel bool
	Problems       problemList
	DeadLetters    []ledger.Letter
	Waiting        []ledger.WaitingLetter
	Withheld       withheldList
}

func (p destinationPage) title() string { return "Destination " + p.Name }

func (s *snapshot) destinationNamed(name string) (view.Destination, error) {
	i := slices.IndexFunc(s.Destinations, func(d view.Destination) bool { return d.Name == name })
	if i < 0 {
		return view.Destination{}, notFound("This ledger knows no destination with that name.")
	}
	return s.Destinations[i], nil
}

// lastErrorOf adds the body of the destination's answer, for an admin.
func (v *visit) lastErrorOf(h view.DestinationHealth) string {
	withoutBody := httpsend.WithoutAnswer(h.LastError)
	if !v.isAdmin() || h.LastAnswer == "" {
		return withoutBody
	}
	return withoutBody + ": " + h.LastAnswer
}

// eventDestinations names the destinations that are not alert channels.
func (s *snapshot) eventDestinations() (names []string) {
	for _, d := range s.Destinations {
		if !ledger.IsAlertChannel(d.Name) {
			names = append(names, d.Name)
		}
	}
	return firstOf(names, listedDestinations)
}

func (c *Console) destination(v *visit) (p destinationPage, err error) {
	name := v.URL.Query().Get("name")
	p.Destination, err = v.snapshot.destinationNamed(name)
	if err != nil {
		return p, err
	}
	p.IsAlertChannel = ledger.IsAlertChannel(name)
	p.Problems = ownProblems(v, func(problem view.Problem) bool { return problem.Destination.Name == name })
	p.Health.LastError = v.lastErrorOf(p.Health)
	p.Health.LastAnswer = ""

	for letters, err := range c.Ledger.DeadLetters(v.Context(), name) {
		if err != nil {
			return p, err
		}
		p.DeadLetters = firstOf(letters, listedDeadLetters)
		break
	}
	for i, letter := range p.DeadLetters {
		p.DeadLetters[i].LastError = v.visibleError(letter.LastError)
	}
	if p.Withheld, err = v.withheldFrom(nil, name); err != nil {
		return p, err
	}
	p.Waiting, err = c.Ledger.OldestUnsent(v.Context(), name, view.UnsentShown)
	for i, row := range p.Waiting {
		p.Waiting[i].LastError = v.visibleError(row.LastError)
	}
	return p, err
}
