package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// The ledger knows only what the last pass read. This file asks GitHub what has reached a receiver since. It stores nothing, and so needs no lease.

// recentEnough is how old the last reading of a log may be, if GitHub cannot be asked. Passes every five minutes keep within it.
const recentEnough = 10 * time.Minute

// news is what a replay has heard about the receiver of one hook.
type news struct {
	// hook is Gone if GitHub no longer lists it, whether or not a pass has seen that.
	hook ledger.Hook
	// logs are those by which events still reach the receiver: the hook's own, or those of the hooks that replaced it.
	logs []*liveLog
	// listedAt is when it was last known which hooks there are.
	listedAt ledger.Time
	// err is why GitHub could not be asked, the last time.
	err error
}

// liveLog is the log of a hook that exists.
type liveLog struct {
	hook   ledger.Hook // its ID is zero if no pass has seen it
	readAt ledger.Time
	// successes are the 2xx attempts that could undo work and that no pass has recorded, oldest first.
	successes []ghapi.Attempt
	seen      map[int64]bool
	facts     map[string]subject.Facts // by GUID
}

// newsOf finds out once which logs bear on a hook's events.
func (j *Judge) newsOf(ctx context.Context, hook ledger.Hook) (*news, error) {
	if i := slices.IndexFunc(j.news, func(n *news) bool { return n.hook.ID == hook.ID }); i >= 0 {
		return j.news[i], nil
	}
	known, err := j.Ledger.Hooks(ctx)
	if err != nil {
		return nil, err
	}
	n := &news{hook: hook, listedAt: ledger.Now()}
	listed, err := j.hooksOfOwner(ctx, hook)
	if err != nil {
		n.err, n.listedAt = err, hook.PassedAt
	} else if hook.Kind != ledger.AppHook {
		known = asListed(known, listed, hook)
	}
	live := slices.DeleteFunc(known, func(h ledger.Hook) bool { return h.Trouble == ledger.Gone })
	if i := slices.IndexFunc(live, func(h ledger.Hook) bool { return h.ID == hook.ID }); i >= 0 {
		live = live[i : i+1]
	} else {
		n.hook.Trouble = ledger.Gone
		live = slices.DeleteFunc(live, func(h ledger.Hook) bool { return !h.Replaces(hook) })
	}
	for _, h := range live {
		n.logs = append(n.logs, &liveLog{hook: h, readAt: h.Reading.Coverage.To, seen: map[int64]bool{}, facts: map[string]subject.Facts{}})
	}
	j.news = append(j.news, n)
	return n, nil
}

// hooksOfOwner lists the hooks that a hook's owner now has. An App's one hook is never replaced, so it is not listed.
func (j *Judge) hooksOfOwner(ctx context.Context, of ledger.Hook) (hooks []ledger.Hook, err error) {
	client, err := j.ClientOf(ctx, of)
	if err != nil || of.Kind == ledger.AppHook {
		return nil, err
	}
	for page := 1; page != 0; {
		list, err := client.Hooks(ctx, of.OnGitHub().Owner, page, "")
		if err != nil {
			return nil, err
		}
		for _, h := range list.Items {
			hooks = append(hooks, ledger.Hook{API: of.API, Kind: of.Kind, GitHubID: h.ID, Name: of.Name, URL: h.URL})
		}
		page = list.NextPage
	}
	return hooks, nil
}

// asListed brings the ledger's hooks up to date with a list of those of one hook's owner.
func asListed(known, listed []ledger.Hook, of ledger.Hook) []ledger.Hook {
	for i, h := range known {
		if h.API != of.API || h.Kind != of.Kind || h.Name != of.Name {
			continue
		}
		if at := slices.IndexFunc(listed, func(other ledger.Hook) bool { return other.GitHubID == h.GitHubID }); at >= 0 {
			listed = slices.Delete(listed, at, at+1)
		} else {
			known[i].Trouble = ledger.Gone
		}
	}
	return append(known, listed...)
}

// laterArrivals is what has reached a receiver since the last pass, in the threads of some deliveries.
type laterArrivals struct {
	marks []ledger.Mark
	// unproven has the GUIDs of those whose 2xx proves nothing without a receipt.
	unproven map[string]bool
	// unreadable has the threads in which GitHub has failed to say what an arrival is about.
	unreadable map[ledger.Thread]bool
}

// catchUp reads what is new in the logs, and the details that bear on some deliveries. What GitHub will not say is no error.
func (j *Judge) catchUp(ctx context.Context, n *news, deliveries []ledger.Delivery, needsReceipt bool) (laterArrivals, error) {
	arrivals := laterArrivals{unproven: map[string]bool{}, unreadable: map[ledger.Thread]bool{}}
	for _, log := range n.logs {
		client, err := j.ClientOf(ctx, log.hook)
		if err != nil {
			n.err = err
			continue
		}
		attempts, err := log.readNew(ctx, client)
		n.err = cmp.Or(err, n.err)
		slices.Reverse(attempts)
		if err := log.keepUnrecorded(ctx, j.Ledger, attempts); err != nil {
			return arrivals, err
		}
		for _, a := range log.successes {
			thread := ledger.Thread{RepositoryID: a.RepositoryID, Event: a.Event}
			if arrivals.unreadable[thread] || !slices.ContainsFunc(deliveries, func(d ledger.Delivery) bool { return d.Thread() == thread }) {
				continue
			}
			mark, err := log.markOf(ctx, client, a)
			if err != nil {
				arrivals.unreadable[thread] = true
				continue
			}
			arrivals.marks = append(arrivals.marks, mark)
			arrivals.unproven[a.GUID] = needsReceipt
		}
	}
	return arrivals, nil
}

// readNew returns, newest first, the successes that could supersede a push or a pull request event, and that it has not returned before.
func (log *liveLog) readNew(ctx context.Context, client *ghapi.Client) (successes []ghapi.Attempt, err error) {
	policy, err := ledger.PolicyOf(log.hook)
	if err != nil {
		return nil, err
	}
	began, floor := ledger.Now(), log.readAt.Add(-policy.Grace) // GitHub logs some rows late
	for cursor := ""; ; {
		page, err := client.Attempts(ctx, log.hook.OnGitHub(), cursor, "")
		if err != nil {
			return successes, err
		}
		for _, a := range page.Attempts {
			if a.OK() && subject.CanUndoWork(a.Event) && subject.CanSupersede(a.Event, a.Action) && !log.seen[a.ID] {
				log.seen[a.ID] = true
				successes = append(successes, a)
			}
		}
		if cursor = page.Next; cursor == "" || ledger.At(page.Attempts[len(page.Attempts)-1].At) < floor {
			log.readAt = began
			return successes, nil
		}
	}
}

// keepUnrecorded leaves out the successes that the ledger has an answer about.
func (log *liveLog) keepUnrecorded(ctx context.Context, l *ledger.Ledger, successes []ghapi.Attempt) error {
	for batch := range slices.Chunk(successes, ledger.BatchSize) {
		guids := make([]string, len(batch))
		for i, a := range batch {
			guids[i] = a.GUID
		}
		recorded, err := l.HookDeliveries(ctx, log.hook.ID, guids)
		if err != nil {
			return err
		}
		log.successes = append(log.successes, slices.DeleteFunc(batch, func(a ghapi.Attempt) bool {
			return slices.ContainsFunc(recorded, func(d ledger.Delivery) bool {
				return d.GUID == a.GUID && (d.SettledAt > 0 || d.Missing && d.OKAt >= ledger.At(a.At))
			})
		})...)
	}
	return nil
}

// markOf reads an attempt's detail, once.
func (log *liveLog) markOf(ctx context.Context, client *ghapi.Client, a ghapi.Attempt) (ledger.Mark, error) {
	facts, isKnown := log.facts[a.GUID]
	if !isKnown {
		payload, err := client.Payload(ctx, log.hook.OnGitHub(), a.ID)
		if err != nil {
			return ledger.Mark{}, err
		}
		facts = subject.Of(a.Event, payload.JSON)
		log.facts[a.GUID] = facts
	}
	return ledger.Mark{Occurrence: subject.Occurrence{Facts: facts, GUID: a.GUID, RepositoryID: a.RepositoryID}, At: ledger.At(a.At)}, nil
}

// HookToReconcile returns the hook whose pass would settle a doubt about this one's events.
func (j *Judge) HookToReconcile(hook ledger.Hook) ledger.Hook {
	for _, n := range j.news {
		if n.hook.ID == hook.ID && len(n.logs) > 0 {
			return slices.MinFunc(n.logs, func(a, b *liveLog) int { return cmp.Compare(a.readAt, b.readAt) }).hook
		}
	}
	return hook
}

// whyTooOld is empty if every log has been read recently. A deleted hook that nothing has replaced has none.
func (n *news) whyTooOld() string {
	for _, log := range n.logs {
		switch {
		case log.readAt == 0:
			return fmt.Sprintf("the log of %s has not been read", log.hook)
		case ledger.Now().Sub(log.readAt) > recentEnough:
			return fmt.Sprintf("the log of %s has not been read since %s", log.hook, log.readAt)
		}
	}
	return ""
}

// AsOf says why GitHub could not be asked, and how old the oldest knowledge is that the judge has gone by instead.
// Both are zero if it could always ask, or had no need to.
func (j *Judge) AsOf() (at ledger.Time, why string) {
	for _, n := range j.news {
		if n.err == nil {
			continue
		}
		at, why = ledger.Earliest(at, n.listedAt), text.Redact(n.err.Error())
		for _, log := range n.logs {
			at = ledger.Earliest(at, log.readAt)
		}
	}
	return at, why
}
