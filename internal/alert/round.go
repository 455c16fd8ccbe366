package alert

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	// mostSeparateIncidents is the most incidents of one kind that a run starts, or that the hooks with one URL have, before the rest are gathered.
	mostSeparateIncidents = 5
	// In a long outage every pass opens new gaps. After immediateRepeats messages they are gathered too, as are new dead letters.
	immediateRepeats = 3
	gatherFor        = time.Hour
)

// round compares the conditions that hold now with the alerts that are open, and works out the messages to send. It does no I/O.
// It runs inside the ledger's write transaction, so it finds conditions and alerts by key and never by a search.
type round struct {
	receiver   reconciler.Receiver // the zero value for serve, and for a run that has only flags
	conditions []condition
	channels   []string
	now        ledger.Time
	isServe    bool                  // only the conditions of destinations were looked for
	runOwner   owner                 // of the alerts about the run itself
	hookOwners map[string]owner      // of every hook's alerts, by subject
	selected   map[string]*view.Hook // the hooks that are the run's own, by subject

	addresses          map[string]string // the name of each channel, by the digest of its address
	isHookRetired      map[string]bool   // by subject
	forgottenReceivers []string

	conditionOf map[key]*condition
	alerts      []*ledger.Alert
	alertOf     map[key]*ledger.Alert
	rows        []ledger.OutboxRow
	lackDetails []*condition // of those that it would tell of
}

// key names a condition, and the alert that records it.
type key struct {
	subject string
	kind    Kind
}

func keyOf(a *ledger.Alert) key { return key{subject: a.Subject, kind: Kind(a.Kind)} }

// decide returns the alerts that hold from now on, and the messages that tell of the change.
// It changes nothing if it lacks the details for one of those.
func (r *round) decide(before []ledger.Alert) ([]ledger.Alert, []ledger.OutboxRow) {
	r.conditionOf = make(map[key]*condition, len(r.conditions))
	r.alertOf = make(map[key]*ledger.Alert, len(before))
	for i := range r.conditions {
		r.conditionOf[r.conditions[i].key()] = &r.conditions[i]
	}
	var own, others, untold []ledger.Alert
	wanted := before
	if !r.isServe {
		wanted, untold = r.resolveRetired(before)
	}
	for _, a := range wanted {
		if r.mayChange(&a) {
			own = append(own, a)
		} else {
			others = append(others, a)
		}
	}
	r.adopt(own, others)
	r.resolve(own, others)
	r.repeat()
	r.start()
	if len(r.lackDetails) > 0 {
		return before, nil
	}

	after := slices.Concat(others, untold)
	for _, a := range r.alerts {
		after = append(after, *a)
	}
	return after, r.rows
}

// tell sends one message about conditions of one kind.
func (r *round) tell(group []*condition, incident string, channels []string) {
	for _, c := range group {
		if c.details == nil {
			r.lackDetails = append(r.lackDetails, c)
		}
	}
	if len(r.lackDetails) == 0 {
		r.send(describe(group, incident, r.receiver, r.now), channels)
	}
}

func (r *round) send(m Message, channels []string) {
	m.Time = r.now
	m.Receiver = cmp.Or(m.Receiver, r.receiver.Name)
	for _, channel := range channels {
		r.rows = append(r.rows, ledger.OutboxRow{
			Destination: channel,
			Event:       "alert." + string(m.Kind),
			Body:        string(encode(m)),
			Series:      channel + " " + m.Incident,
			CreatedAt:   r.now,
		})
	}
}

// keep adds an alert to the result, in place of any that has the same key.
func (r *round) keep(a ledger.Alert) *ledger.Alert {
	kept := r.alertOf[keyOf(&a)]
	if kept == nil {
		kept = new(ledger.Alert)
		r.alertOf[keyOf(&a)] = kept
		r.alerts = append(r.alerts, kept)
	}
	*kept = a
	return kept
}

// resolve drops the alerts whose cause has ended. An incident ends with the last of its alerts, on the channels that were told of it.
func (r *round) resolve(before, others []ledger.Alert) {
	var ended []ledger.Alert
	stillOpen := map[string]bool{}
	for _, a := range others {
		stillOpen[a.Incident] = true
	}
	for _, a := range before {
		if r.hasEnded(&a) {
			ended = append(ended, a)
			continue
		}
		// serve looks every few seconds, and has no flags that could hide a condition, so it need not write that one still holds.
		if c := r.conditionOf[keyOf(&a)]; c != nil && !r.isServe {
			if strings.HasPrefix(a.Subject, scopeSubject) {
				a.SeenBeforeAt = a.SeenAt
			}
			a.Backlog = c.backlog
			a.SeenAt = r.now
			a.View = string(r.ownerOf(a.Subject))
		}
		a.Addresses = cmp.Or(a.Addresses, r.withAddresses("")) // an earlier release kept none
		r.keep(a)
		stillOpen[a.Incident] = true
	}
	for _, incident := range group.By(ended, func(a ledger.Alert) string { return a.Incident }) {
		if !stillOpen[incident[0].Incident] {
			r.sendResolved(incident)
		}
	}
}

// sendResolved tells of the end of an incident, if anybody was told of its start.
func (r *round) sendResolved(incident []ledger.Alert) {
	if incident[0].Incident == "" {
		return
	}
	recipients := strings.Fields(incident[0].Channels)
	if len(recipients) == 0 {
		recipients = r.channels // it was adopted, and has not been repeated since
	}
	r.send(resolved(incident, r.receiver), recipients)
}

// hasEnded reports whether an alert's cause is gone, and not merely hidden by this run's flags.
func (r *round) hasEnded(a *ledger.Alert) bool {
	if r.conditionOf[keyOf(a)] != nil || r.mayRelapse(a) {
		return false
	}
	return storedOwner(a) == r.ownerOf(a.Subject) || r.now.Sub(a.SeenAt) >= otherFlagsWaitFor
}

// mayRelapse reports whether a hook was lately down, and its backlog has not shrunk since. One success does not show that it is mended.
func (r *round) mayRelapse(a *ledger.Alert) bool {
	const upForDownAfters = 4
	h := r.selected[a.Subject]
	if Kind(a.Kind) != Down || h == nil {
		return false
	}
	hasShrunk := h.Pending == 0 || h.Pending+h.Gaps < a.Backlog
	return !hasShrunk && r.now.Sub(a.SeenAt) < upForDownAfters*h.Policy.DownAfter
}

// repeat tells again of incidents that have got worse, and tells a channel that is new, or has a new address, of all that are open.
func (r *round) repeat() {
	for _, incident := range group.By(r.alerts, func(a *ledger.Alert) string { return a.Incident }) {
		if incident[0].Incident != "" {
			r.repeatIncident(incident)
		}
	}
}

func (r *round) repeatIncident(incident []*ledger.Alert) {
	told := strings.Fields(incident[0].Channels)
	added := slices.DeleteFunc(slices.Clone(r.channels), func(channel string) bool { return slices.Contains(told, channel) })
	everyone := slices.Concat(told, added)

	recipients := added
	for address, channel := range r.addresses {
		if slices.Contains(told, channel) && !slices.Contains(strings.Fields(incident[0].Addresses), address) {
			recipients = append(recipients, channel)
		}
	}
	var group []*condition
	for _, a := range incident {
		c := r.conditionOf[keyOf(a)]
		if c == nil || !c.mayFire {
			continue
		}
		group = append(group, c)
		hasGotWorse := (c.kind == Gap || c.kind == DeadLetters) && c.since > a.NewsAt
		if hasGotWorse && (a.Repeats < immediateRepeats || r.now.Sub(a.NewsAt) >= gatherFor) {
			a.NewsAt = c.since
			a.Repeats++
			recipients = everyone
		}
	}
	if len(group) == 0 || len(recipients) == 0 {
		return
	}
	r.tell(group, incident[0].Incident, recipients)
	for _, a := range incident {
		a.Channels = strings.Join(everyone, " ")
		a.Addresses = r.withAddresses(a.Addresses)
	}
}

// start opens incidents for the conditions that have none.
func (r *round) start() {
	causes := indexByCause(r.alerts)
	byURL := r.alertsByURL()
	var fresh []*condition
	for i := range r.conditions {
		c := &r.conditions[i]
		if !c.mayFire {
			continue
		}
		if c.after > 0 && r.alertOf[c.key()] == nil {
			r.record(c, ledger.Alert{StartedAt: r.now}) // without an incident, until it has held for long enough
		}
		if !r.isReadyToTell(c) {
			continue
		}
		if sibling := causes.beganWith(c); sibling != nil {
			causes.add(r.record(c, *sibling))
		} else if !byURL[urlKeyOf(c)].isGathering(r.now) {
			fresh = append(fresh, c)
		}
	}
	for _, group := range incidents(fresh) {
		incident := "hookmend-" + string(group[0].kind) + "-" + strings.ToLower(rand.Text())
		for _, c := range group {
			r.record(c, ledger.Alert{Incident: incident, StartedAt: r.now, Channels: strings.Join(r.channels, " "), Addresses: r.withAddresses("")})
		}
		r.tell(group, incident, r.channels)
	}
}

// record keeps an alert for a condition. Its incident, start, channels and addresses are those of like.
func (r *round) record(c *condition, like ledger.Alert) *ledger.Alert {
	earlier := cmp.Or(r.alertOf[c.key()], &ledger.Alert{})
	return r.keep(ledger.Alert{
		Subject:      c.subject,
		Name:         c.name,
		Kind:         string(c.kind),
		Cause:        c.cause,
		NewsAt:       c.since,
		Backlog:      c.backlog,
		View:         string(r.ownerOf(c.subject)),
		SeenAt:       r.now,
		SeenBeforeAt: earlier.SeenBeforeAt,
		Incident:     like.Incident,
		StartedAt:    like.StartedAt,
		Channels:     like.Channels,
		Addresses:    like.Addresses,
	})
}

// isReadyToTell reports whether a condition has no incident, and has held for long enough.
func (r *round) isReadyToTell(c *condition) bool {
	a := r.alertOf[c.key()]
	return a == nil || a.Incident == "" && r.now.Sub(a.StartedAt) >= c.after
}

// causeIndex holds the alerts of open incidents by their cause, in the order in which their trouble began.
type causeIndex map[string][]*ledger.Alert

func indexByCause(alerts []*ledger.Alert) causeIndex {
	index := causeIndex{}
	for _, a := range alerts {
		if a.Cause != "" && a.Incident != "" {
			index[a.Cause] = append(index[a.Cause], a)
		}
	}
	for _, sameCause := range index {
		slices.SortStableFunc(sameCause, func(a, b *ledger.Alert) int { return compareNews(a, b.NewsAt) })
	}
	return index
}

func compareNews(a *ledger.Alert, at ledger.Time) int { return cmp.Compare(a.NewsAt, at) }

func (index causeIndex) add(a *ledger.Alert) {
	i, _ := slices.BinarySearchFunc(index[a.Cause], a.NewsAt+1, compareNews)
	index[a.Cause] = slices.Insert(index[a.Cause], i, a)
}

// beganWith returns an alert that has a condition's cause and began within --down-after of it, or nil.
// The condition then joins that alert's incident.
func (index causeIndex) beganWith(c *condition) *ledger.Alert {
	sameCause := index[c.cause]
	margin := c.policy.DownAfter
	i, _ := slices.BinarySearchFunc(sameCause, c.since.Add(-margin), compareNews)
	if i < len(sameCause) && sameCause[i].NewsAt <= c.since.Add(margin) {
		return sameCause[i]
	}
	return nil
}

// urlKey names one kind of alert about the hooks that deliver to one URL.
type urlKey struct {
	url  string
	kind Kind
}

func urlKeyOf(c *condition) urlKey { return urlKey{url: c.hook.URL, kind: c.kind} }

// urlAlerts sums up the alerts under one urlKey.
type urlAlerts struct {
	count       int
	latestStart ledger.Time
}

// isGathering reports whether a further hook should wait for others. The hooks of one dead receiver go down one by one.
func (a urlAlerts) isGathering(now ledger.Time) bool {
	return a.count >= mostSeparateIncidents && now.Sub(a.latestStart) < gatherFor
}

// alertsByURL sums up the alerts that still hold. It leaves out unreadable hooks and tokens, which are not their receiver's doing.
func (r *round) alertsByURL() map[urlKey]urlAlerts {
	byURL := map[urlKey]urlAlerts{}
	for _, a := range r.alerts {
		c := r.conditionOf[keyOf(a)]
		if c == nil || c.kind == Unreadable || c.kind == Credential || c.hook.URL == "" {
			continue
		}
		sum := byURL[urlKeyOf(c)]
		byURL[urlKeyOf(c)] = urlAlerts{count: sum.count + 1, latestStart: max(sum.latestStart, a.StartedAt)}
	}
	return byURL
}

// incidents puts together the conditions of one kind that share a cause, or that are too many to tell apart.
func incidents(fresh []*condition) (groups [][]*condition) {
	for _, ofKind := range group.By(fresh, func(c *condition) string { return string(c.kind) }) {
		apart := group.By(ofKind, func(c *condition) string { return cmp.Or(c.cause, c.subject) })
		if len(apart) > mostSeparateIncidents {
			apart = [][]*condition{ofKind}
		}
		groups = append(groups, apart...)
	}
	return groups
}
