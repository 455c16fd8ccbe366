package verifyapi

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/text"
)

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
