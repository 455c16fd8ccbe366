package alert

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	// toldApart is the most incidents of one kind that a run starts, or that one receiver has, before the rest are gathered.
	toldApart = 5
	// In a long outage every pass opens new gaps. After freeRepeats messages they are gathered too.
	freeRepeats = 3
	gatherFor   = time.Hour
	// otherViewFor is how long an alert outlives runs that look with other flags, and so cannot see its cause.
	otherViewFor = 2 * time.Hour
)

// round is one comparison of what holds with what has been told. It does no I/O.
type round struct {
	conditions []condition
	channels   []string
	now        ledger.Time
	only       Kind              // the one kind that was looked for, if not all
	views      map[string]string // each hook's filter by subject, and under "" the run's scope

	alerts []ledger.Alert
	rows   []ledger.OutboxRow
}

func (r *round) decide(before []ledger.Alert) ([]ledger.Alert, []ledger.OutboxRow) {
	r.resolve(before)
	r.repeat()
	r.start()
	return r.alerts, r.rows
}

func (r *round) send(m Message, channels []string) {
	m.Time = r.now
	for _, channel := range channels {
		r.rows = append(r.rows, ledger.OutboxRow{
			Destination: channel, Event: "alert." + string(m.Kind), Body: string(encode(m)), Series: channel + " " + m.Incident, CreatedAt: r.now,
		})
	}
}

func (r *round) conditionOf(a ledger.Alert) (condition, bool) {
	if i := slices.IndexFunc(r.conditions, func(c condition) bool { return c.is(a) }); i >= 0 {
		return r.conditions[i], true
	}
	return condition{}, false
}

func (r *round) viewOf(subject string) string {
	if strings.HasPrefix(subject, scopeSubject) {
		subject = ""
	}
	return r.views[subject]
}

// resolve drops the alerts whose cause has ended. An incident ends with the last of its alerts, on the channels that were told of it.
func (r *round) resolve(before []ledger.Alert) {
	var ended []ledger.Alert
	for _, a := range before {
		switch _, holds := r.conditionOf(a); {
		case r.only != "" && Kind(a.Kind) != r.only:
		case holds && r.only == "":
			a.SeenAt, a.View = r.now, r.viewOf(a.Subject)
		case !holds && (a.View == r.viewOf(a.Subject) || r.now.Sub(a.SeenAt) >= otherViewFor):
			ended = append(ended, a)
			continue
		}
		r.alerts = append(r.alerts, a)
	}
	for _, incident := range groupBy(ended, func(a ledger.Alert) string { return a.Incident }) {
		if !slices.ContainsFunc(r.alerts, func(a ledger.Alert) bool { return a.Incident == incident[0].Incident }) {
			r.send(resolved(incident), strings.Fields(incident[0].Channels))
		}
	}
}

// repeat tells again of incidents that have got worse, and tells a channel that is new of all that are open.
func (r *round) repeat() {
	var open []*ledger.Alert
	for i := range r.alerts {
		if r.alerts[i].Incident != "" {
			open = append(open, &r.alerts[i])
		}
	}
	for _, incident := range groupBy(open, func(a *ledger.Alert) string { return a.Incident }) {
		told := strings.Fields(incident[0].Channels)
		untold := slices.DeleteFunc(slices.Clone(r.channels), func(channel string) bool { return slices.Contains(told, channel) })
		to := untold
		var group []condition
		for _, a := range incident {
			if c, holds := r.conditionOf(*a); holds && c.mayFire {
				if group = append(group, c); c.kind == Gap && c.since > a.NewsAt && (a.Repeats < freeRepeats || r.now.Sub(a.NewsAt) >= gatherFor) {
					a.NewsAt, a.Repeats, to = c.since, a.Repeats+1, slices.Concat(told, untold)
				}
			}
		}
		if len(group) > 0 && len(to) > 0 {
			r.send(describe(group, incident[0].Incident), to)
			for _, a := range incident {
				a.Channels = strings.Join(slices.Concat(told, untold), " ")
			}
		}
	}
}

// start opens incidents for the conditions that have none.
func (r *round) start() {
	var fresh []condition
	for _, c := range r.conditions {
		if c.mayFire && r.isFresh(c) && !r.joins(c) && !r.gathering(c) {
			fresh = append(fresh, c)
		}
	}
	for _, group := range incidents(fresh) {
		incident := "hookmend-" + string(group[0].kind) + "-" + strings.ToLower(rand.Text())
		for _, c := range group {
			r.record(c, ledger.Alert{Incident: incident, StartedAt: r.now, Channels: strings.Join(r.channels, " ")})
		}
		r.send(describe(group, incident), r.channels)
	}
}

func (r *round) record(c condition, like ledger.Alert) {
	r.alerts = append(slices.DeleteFunc(r.alerts, c.is), ledger.Alert{
		Subject: c.subject, Name: c.name, Kind: string(c.kind), Cause: c.cause, NewsAt: c.since, View: r.viewOf(c.subject), SeenAt: r.now,
		Incident: like.Incident, StartedAt: like.StartedAt, Channels: like.Channels,
	})
}

// isFresh reports whether a condition has no incident, and has held for long enough. One that must wait is recorded without an incident.
func (r *round) isFresh(c condition) bool {
	if i := slices.IndexFunc(r.alerts, c.is); i >= 0 {
		return r.alerts[i].Incident == "" && r.now.Sub(r.alerts[i].StartedAt) >= c.after
	} else if c.after > 0 {
		r.record(c, ledger.Alert{StartedAt: r.now})
	}
	return c.after == 0
}

// joins adds a hook to an incident with the same cause that began with it, and reports whether there was one.
func (r *round) joins(c condition) bool {
	i := slices.IndexFunc(r.alerts, func(a ledger.Alert) bool {
		return c.cause != "" && a.Cause == c.cause && a.Incident != "" && c.since.Sub(a.NewsAt).Abs() <= c.hook.Policy.DownAfter
	})
	if i >= 0 {
		r.record(c, r.alerts[i])
	}
	return i >= 0
}

// gathering reports whether a condition should wait for others. The hooks of one dead receiver go down one by one.
func (r *round) gathering(c condition) bool {
	var (
		hooks  int
		latest ledger.Time
	)
	for _, other := range r.conditions {
		if other.kind == c.kind && c.kind != Unreadable && c.hook.Hook.URL != "" && other.hook.Hook.URL == c.hook.Hook.URL {
			if i := slices.IndexFunc(r.alerts, other.is); i >= 0 {
				hooks, latest = hooks+1, max(latest, r.alerts[i].StartedAt)
			}
		}
	}
	return hooks >= toldApart && r.now.Sub(latest) < gatherFor
}

// incidents puts together the conditions of one kind that share a cause, or that are too many to tell apart.
func incidents(fresh []condition) (groups [][]condition) {
	for _, ofKind := range groupBy(fresh, func(c condition) string { return string(c.kind) }) {
		apart := groupBy(ofKind, func(c condition) string { return cmp.Or(c.cause, c.subject) })
		if len(apart) > toldApart {
			apart = [][]condition{ofKind}
		}
		groups = append(groups, apart...)
	}
	return groups
}

// groupBy keeps the order in which keys first appear.
func groupBy[T any](items []T, key func(T) string) (groups [][]T) {
	index := map[string]int{}
	for _, item := range items {
		i, seen := index[key(item)]
		if !seen {
			i, index[key(item)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}
