package verifyapi

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/text"
)

// repository is where the audit's assumptions are tested. With err, nothing else is set.
type repository struct {
	path   string
	id     int64 // zero for a repository's own hook, all of whose rows are about it
	client *ghapi.Client
	err    error
}

// chooseRepository takes the hook's own repository, or else the one of the log's latest push.
func (r *reader) chooseRepository(ctx context.Context, log hookLog) repository {
	if r.hook.Owner.Repository != "" {
		return repository{path: r.hook.Owner.Path(), client: r.client}
	}
	i := slices.IndexFunc(log.rows, func(row ghapi.Attempt) bool { return row.Event == "push" && row.RepositoryID != 0 })
	if i < 0 {
		return repository{err: obstacle("the log has no push that would name a repository")}
	}
	row, client, err := log.rows[i], r.client, r.mayRead()
	if err == nil && r.hook.Owner.Account == "" {
		client, err = r.credentials.Installation(row.InstallationID)
	}
	if err != nil {
		return repository{err: err}
	}
	fullName, err := client.RepositoryName(ctx, row.RepositoryID)
	if err != nil {
		return repository{err: err}
	}
	account, name, _ := strings.Cut(fullName, "/")
	return repository{path: ghapi.Owner{Account: account, Repository: name}.Path(), id: row.RepositoryID, client: client}
}

// pushesIn returns the first attempts of the repository's pushes.
func (repo repository) pushesIn(log hookLog) []ghapi.Attempt {
	return slices.DeleteFunc(slices.Clone(log.rows), func(row ghapi.Attempt) bool {
		return row.Event != "push" || row.Redelivery || repo.id != 0 && row.RepositoryID != repo.id
	})
}

// sameMoment is how far apart two of GitHub's times may be and still belong to one change.
const sameMoment = 2 * time.Second

// hookSettings is what the hook subscribes to, and since when. With err, nothing else is set.
type hookSettings struct {
	Active    bool      `json:"active"`
	Events    []string  `json:"events"`
	UpdatedAt time.Time `json:"updated_at"`

	err error
}

// readSettings must follow the reading of the log, so that no row is newer than what it returns.
func (r *reader) readSettings(ctx context.Context) hookSettings {
	if r.hook.Owner == (ghapi.Owner{}) {
		return hookSettings{err: obstacle("an App's hook does not show its events or its last edit")}
	}
	settings, _, err := get[hookSettings](ctx, r, r.client, r.hook.Path())
	if err == nil && settings.UpdatedAt.IsZero() {
		err = obstacle("the hook has no updated_at")
	}
	if err != nil {
		return hookSettings{err: err}
	}
	return settings
}

// wantedPushAt reports whether the hook is known to have been subscribed to pushes at a time.
func (s hookSettings) wantedPushAt(at time.Time) bool {
	wantsPush := slices.Contains(s.Events, "push") || slices.Contains(s.Events, "*")
	return s.Active && wantsPush && at.Sub(s.UpdatedAt) > sameMoment
}

func checkUpdatedAt(log hookLog, settings hookSettings) observation {
	if settings.err != nil {
		return hinderedBy(settings.err)
	}
	// A ping comes with the making or editing of a hook, so its time proves nothing.
	log.rows = slices.DeleteFunc(slices.Clone(log.rows), func(row ghapi.Attempt) bool { return row.Event == "ping" })
	if len(log.rows) == 0 {
		return notObserved("the log has no delivery other than a ping")
	}
	sinceEdit := log.newest().Sub(settings.UpdatedAt)
	switch {
	case sinceEdit > time.Minute:
		return holds("the newest delivery came %s after it", roughly(sinceEdit))
	case sinceEdit.Abs() <= sameMoment && log.newest().Sub(log.oldest()) > time.Minute:
		return doesNotHold("it is the time of the newest delivery; if you edited the hook just then, check again later")
	}
	return notObserved("no delivery came more than a minute after the hook's last edit")
}

const mostActivityPages = 3

type activityRow struct {
	push
	At   time.Time `json:"timestamp"`
	Kind string    `json:"activity_type"`
}

func (a activityRow) isBranchPush() bool {
	return a.isToBranch() && slices.Contains(source.PushActivities, a.Kind)
}

// activityList is the head of a repository's activity list. With err, nothing else is set.
type activityList struct {
	rows    []activityRow
	isWhole bool
	err     error
}

func (r *reader) readActivity(ctx context.Context, repo repository) activityList {
	var list activityList
	query := "per_page=100"
	for range mostActivityPages {
		rows, next, err := r.activityPage(ctx, repo, query)
		if err != nil {
			return activityList{err: err}
		}
		list.rows = append(list.rows, rows...)
		if next == "" {
			list.isWhole = true
			break
		}
		query = "per_page=100&" + next
	}
	return list
}

func (r *reader) activityPage(ctx context.Context, repo repository, query string) (rows []activityRow, next string, err error) {
	if repo.err != nil {
		return nil, "", repo.err
	}
	rows, next, err = get[[]activityRow](ctx, r, repo.client, repo.path+"/activity?"+query)
	if slices.ContainsFunc(rows, func(row activityRow) bool { return row.At.IsZero() }) {
		return nil, "", errWrongShape
	}
	return rows, next, err
}

func (l activityList) times() (times []time.Time) {
	for _, row := range l.rows {
		times = append(times, row.At)
	}
	return times
}

// reaches reports whether the list was read to well before a time, allowing for a delivery that came late.
func (l activityList) reaches(at time.Time) bool {
	return slices.ContainsFunc(l.rows, func(row activityRow) bool { return at.Sub(row.At) > latestDelivery })
}

func checkActivityOrder(list activityList) observation {
	if list.err != nil {
		return hinderedBy(list.err)
	}
	times := list.times()
	if len(slices.CompactFunc(slices.Clone(times), time.Time.Equal)) < 2 {
		return notObserved("the list has no two rows with different times")
	}
	if disorder := largestDisorder(times); disorder > sameMoment {
		return doesNotHold("a row is %s newer than one above it", text.Span(disorder))
	}
	if times[0].Sub(times[len(times)-1]) <= sameMoment {
		return notObserved("the list's rows are too close in time")
	}
	return holds("%s are in order", text.Count(len(times), "row"))
}

func (r *reader) checkActivityRetention(ctx context.Context, repo repository, list activityList, sample pushSample) observation {
	const kept = 30 * 24 * time.Hour
	if list.err != nil {
		return hinderedBy(list.err)
	}
	if !list.isWhole {
		first, _, err := r.activityPage(ctx, repo, "per_page=1&direction=asc")
		if err != nil {
			return hinderedBy(err)
		}
		list.rows = slices.Concat(list.rows, first)
	}
	if len(list.rows) == 0 {
		return notObserved("the list is empty")
	}
	oldest := slices.MinFunc(list.times(), time.Time.Compare)
	isEarlier := func(p loggedPush) bool { return oldest.Sub(p.at) > time.Hour }
	switch age := r.age(oldest); {
	case age >= kept:
		return holds("its oldest row is %s old", roughly(age))
	case list.isWhole && slices.ContainsFunc(sample.pushes, isEarlier):
		return doesNotHold("the list ends %s back, though the hook's log has an earlier push to a branch", roughly(age))
	default:
		return notObserved("its oldest row is only %s old, and the repository may have been quiet before that", roughly(age))
	}
}

func (r *reader) checkClosedIssues(ctx context.Context, repo repository) observation {
	type issue struct {
		UpdatedAt time.Time `json:"updated_at"`
		ClosedAt  time.Time `json:"closed_at"`
	}
	if repo.err != nil {
		return hinderedBy(repo.err)
	}
	issues, _, err := get[[]issue](ctx, r, repo.client, repo.path+"/issues?state=all&sort=updated&direction=desc&per_page=100")
	if err != nil {
		return hinderedBy(err)
	}
	moved, unmoved := 0, 0
	for _, shown := range issues {
		sinceClosing := shown.UpdatedAt.Sub(shown.ClosedAt)
		switch {
		case shown.ClosedAt.IsZero(), shown.UpdatedAt.IsZero():
		case sinceClosing < -time.Minute:
			unmoved++
		case sinceClosing.Abs() <= sameMoment:
			moved++
		}
	}
	switch {
	case unmoved > 0:
		return doesNotHold("updated_at is earlier than closed_at in %s", text.Count(unmoved, "row"))
	case moved > 0:
		return holds("updated_at is the time of closing in %s", text.Count(moved, "row"))
	}
	return notObserved("no recent issue or pull request has its closing as its last change")
}

// latestDelivery is how long after its event a delivery is still looked for. GitHub has been over four hours late.
const latestDelivery = 6 * time.Hour

// push is what a push's payload and its row in the activity list have in common.
type push struct {
	Ref    string `json:"ref"`
	Before string `json:"before"`
	After  string `json:"after"`
}

func (p push) isToBranch() bool { return strings.HasPrefix(p.Ref, "refs/heads/") }

type loggedPush struct {
	push
	at time.Time
}

// pushSample is some of the log's pushes to branches. err is the last reason why one could not be read.
type pushSample struct {
	pushes []loggedPush
	err    error
}

func (r *reader) readPush(ctx context.Context, row ghapi.Attempt) (push, error) {
	if known, isKnown := r.pushes[row.ID]; isKnown {
		return known, nil
	}
	shown, err := readDetail[push](ctx, r, row)
	if err != nil {
		return push{}, err
	}
	if shown.Request.Payload == nil {
		return push{}, obstacle("GitHub has no payload for a push")
	}
	r.pushes[row.ID] = *shown.Request.Payload
	return *shown.Request.Payload, nil
}

// samplePushes reads the newest few pushes and the oldest. It leaves out those that the activity list may not show yet.
func (r *reader) samplePushes(ctx context.Context, log hookLog, repo repository) (sample pushSample) {
	const newestRead = 5
	if repo.err != nil {
		return pushSample{err: repo.err}
	}
	rows := slices.DeleteFunc(repo.pushesIn(log), func(row ghapi.Attempt) bool { return r.age(row.At) < r.grace })
	if len(rows) > newestRead {
		rows = slices.Delete(rows, newestRead, len(rows)-1)
	}
	for _, row := range rows {
		p, err := r.readPush(ctx, row)
		if err != nil {
			sample.err = err
		} else if p.isToBranch() {
			sample.pushes = append(sample.pushes, loggedPush{push: p, at: row.At})
		}
	}
	return sample
}

func checkPushesAreListed(list activityList, sample pushSample) observation {
	if list.err != nil {
		return hinderedBy(list.err)
	}
	listed, missing := 0, 0
	for _, logged := range sample.pushes {
		switch {
		case slices.ContainsFunc(list.rows, func(row activityRow) bool { return row.push == logged.push }):
			listed++
		case list.isWhole || list.reaches(logged.at):
			missing++
		}
	}
	switch {
	case missing > 0:
		return doesNotHold("the list lacks %d of %s", missing, text.Count(listed+missing, "sampled push"))
	case listed > 0:
		return holds("seen in %s", text.Count(listed, "sampled push"))
	case sample.err != nil:
		return hinderedBy(sample.err)
	}
	return notObserved("no sampled push is to a branch, older than --grace, and within the part of the list that was read")
}

// checkActivityCausesPushes looks in the log for the latest activity of each kind.
func (r *reader) checkActivityCausesPushes(ctx context.Context, log hookLog, settings hookSettings, repo repository, list activityList) observation {
	if err := cmp.Or(list.err, settings.err); err != nil {
		return hinderedBy(err)
	}
	if len(log.rows) == 0 {
		return notObserved("the log is empty")
	}
	logBegins := log.oldest()
	var delivered, undelivered []string
	for _, kind := range source.PushActivities {
		i := slices.IndexFunc(list.rows, func(row activityRow) bool {
			return row.Kind == kind && row.isToBranch() && settings.wantedPushAt(row.At) && row.At.After(logBegins) && r.age(row.At) > r.grace
		})
		if i < 0 {
			continue
		}
		switch r.findDelivery(ctx, repo.pushesIn(log), list.rows[i]) {
		case Holds:
			delivered = append(delivered, kind)
		case DoesNotHold:
			undelivered = append(undelivered, kind)
		}
	}
	switch {
	case len(undelivered) > 0:
		return doesNotHold("the log has no delivery for an activity of these kinds: %s", strings.Join(undelivered, ", "))
	case len(delivered) > 0:
		return holds("seen for %s; no other kind could be compared", strings.Join(delivered, ", "))
	}
	return notObserved("no activity could be compared with the log, from a time when the hook is known to have wanted pushes")
}

// findDelivery reads the pushes that were logged nearest to an activity. It says DoesNotHold only if it has read all that could be its delivery.
func (r *reader) findDelivery(ctx context.Context, pushes []ghapi.Attempt, activity activityRow) Verdict {
	const mostRead = 3
	candidates := slices.DeleteFunc(slices.Clone(pushes), func(row ghapi.Attempt) bool {
		delay := row.At.Sub(activity.At)
		return delay < -time.Minute || delay > latestDelivery
	})
	slices.SortFunc(candidates, func(a, b ghapi.Attempt) int {
		return cmp.Compare(a.At.Sub(activity.At).Abs(), b.At.Sub(activity.At).Abs())
	})
	hasReadAll := len(candidates) <= mostRead
	for _, row := range candidates[:min(len(candidates), mostRead)] {
		p, err := r.readPush(ctx, row)
		if err != nil {
			hasReadAll = false
		} else if p == activity.push {
			return Holds
		}
	}
	if hasReadAll && r.age(activity.At) > latestDelivery {
		return DoesNotHold
	}
	return NotObserved
}
