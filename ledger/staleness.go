package ledger

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// GitHub's log does not say what an event is about, so a hook's marks know only of the arrivals whose payloads someone has read.
// This file brings them up to date as far as a question needs, and then asks them. Passes, replays and the audit all come here.

// Doubt is why nobody can tell yet whether a push or a pull request event is stale. It is not sent meanwhile.
type Doubt string

// The doubts.
const (
	DoubtUnread     Doubt = "unread"
	DoubtUnreadable Doubt = "unreadable"
	DoubtUnderWay   Doubt = "under way"
	DoubtTimedOut   Doubt = "timed out"
	DoubtBlind      Doubt = "blind"
)

// Reason says it in words that follow "because".
func (d Doubt) Reason() string {
	switch d {
	case DoubtUnread:
		return "the later events that may have arrived have not all been read yet"
	case DoubtUnreadable:
		return "GitHub has failed to show whether a later event has arrived"
	case DoubtUnderWay:
		return "a later event about the same thing may be arriving"
	case DoubtTimedOut:
		return "a later event about the same thing timed out, and may have been acted on"
	case DoubtBlind:
		return "a later event may have arrived unseen, in a blind gap; only replay --force sends it"
	}
	return ""
}

// PassOverAfter is how long a detail may stay unreadable before the events that wait for it go without.
const PassOverAfter = 15 * time.Minute

// Staleness is the answer about one event. It may be sent if Later has no GUID and there is no Doubt.
type Staleness struct {
	Facts subject.Facts // zero if they were not needed
	Later Mark
	Doubt Doubt
	// Rival is the mark of a push's ref if it is no older, but the payloads do not show it to be later.
	Rival Mark
}

// HookLog is a hook whose arrivals count.
type HookLog struct {
	HookID int64
	// NeedsReceipt is set if a 2xx alone does not show that an event arrived.
	NeedsReceipt bool
	// ReadableFrom is the time before which GitHub has dropped the details.
	ReadableFrom Time
	// BlindUntil is the end of its last blind gap.
	BlindUntil Time
}

// tooWeak is the proof that moves no mark, if there is one.
func (log HookLog) tooWeak() Proof {
	if log.NeedsReceipt {
		return ByLog
	}
	return ""
}

// LogsJudging returns the log of a hook, and if that is gone, those of the hooks that replaced it.
func (l *Ledger) LogsJudging(ctx context.Context, hook Hook, now Time) (logs []HookLog, err error) {
	hooks := []Hook{hook}
	if hook.Trouble == Gone {
		all, err := l.Hooks(ctx)
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, slices.DeleteFunc(all, func(other Hook) bool { return other.ID == hook.ID || !other.Replaces(hook) })...)
	}
	for _, h := range hooks {
		policy, err := PolicyOf(h)
		if err != nil {
			return nil, err
		}
		log := HookLog{HookID: h.ID, ReadableFrom: now.Add(-policy.Window)}
		if h.Trouble == Gone {
			log.ReadableFrom = math.MaxInt64
		}
		if log.NeedsReceipt, err = l.ReceiptsApply(ctx, h, now, policy.Window); err != nil {
			return nil, err
		}
		blind, err := l.BlindGaps(ctx, h.ID)
		if err != nil {
			return nil, err
		}
		for _, gap := range (Rules{Policy: policy}).withUnopened(h, blind, now) {
			log.BlindUntil = max(log.BlindUntil, gap.To)
		}
		logs = append(logs, log)
	}
	return logs, nil
}

// DetailReader fetches the details of a few deliveries of one hook, and indexes their payloads.
// It returns those that GitHub failed to give. It may also leave some out, for want of time or quota.
type DetailReader func([]Delivery) (failed []Delivery, err error)

// Inquiry is how to find out whether a hook's events are stale.
type Inquiry struct {
	Logs []HookLog
	Now  Time
	// Read is nil to go by the ledger alone. ReadLater, for the later arrivals, may have a smaller allowance.
	Read, ReadLater DetailReader
	// AlwaysReadsPushes has a push read even if the log shows no later arrival, since GitHub may have sent two in the wrong order.
	AlwaysReadsPushes bool
	// Unlogged has the facts of events that have no payload, by GUID.
	Unlogged map[string]subject.Facts
	// Arrived is what the caller knows to have arrived, beyond what the marks and the logs show.
	Arrived []Mark
	// UnderWay is the deliveries that may be arriving: their outcomes or receipts have not been seen yet.
	UnderWay []Delivery
	// TimedOut is those that the receiver may have acted on, although it answered too late.
	TimedOut []Delivery
	// ChangesNothing keeps what the inquiry learns out of the ledger.
	ChangesNothing bool
	// PassedOver, if set, is told of each delivery whose detail was needed and cannot be had.
	PassedOver func(Delivery)
}

// JudgeStaleness says, by GUID, which of a batch of one hook's events must not be sent, and why.
func (l *Ledger) JudgeStaleness(ctx context.Context, in Inquiry, batch []Delivery) (map[string]Staleness, error) {
	answers := make(map[string]Staleness, len(batch))
	for _, thread := range group.By(batch, Delivery.Thread) {
		j := threadJudge{Inquiry: in, ledger: l, ctx: ctx, q: l.db.Read(ctx), thread: thread[0].Thread(), answers: answers}
		if err := j.judge(thread); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// Thread is the deliveries of one kind of event from one repository. Any of them may supersede another, until their payloads are known.
type Thread struct {
	RepositoryID int64
	Event        string
}

// Thread returns the delivery's.
func (d Delivery) Thread() Thread { return Thread{RepositoryID: d.RepositoryID, Event: d.Event} }

// asMark lacks what the payload says.
func (d Delivery) asMark() Mark {
	return Mark{Occurrence: subject.Occurrence{GUID: d.GUID, RepositoryID: d.RepositoryID}, At: d.FirstAt}
}

func deliveriesWithFacts(q sqldb.Querier, deliveries []Delivery) ([]Mark, error) {
	events := make([]Mark, len(deliveries))
	for i, d := range deliveries {
		events[i] = d.asMark()
	}
	return withFacts(q, events)
}
