package reconciler

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Every pull request event carries the title and labels of its time. One that is sent after a newer one, of any action, can put old ones back.
// It goes all the same, since the receiver needs its news, and the pass names the pull request.

const (
	// mostReadsForLateEvents is how many later details a pass reads to learn which pull requests they are about.
	mostReadsForLateEvents = 100
	mostLaterEvents        = 5000
)

// noteSent takes each delivery that the pass sends, or in a dry run would send. The order of forwards is the outbox's to tell.
func (p *pass) noteSent(e Entry) {
	if e.Event == "pull_request" && !e.Forward.Exists() {
		p.result.sentPullRequests = append(p.result.sentPullRequests, e.Delivery)
	}
}

// lateSearch looks for the newer events that had arrived before those which a pass has sent.
type lateSearch struct {
	*pass
	turnOf    map[string]int // by GUID: when the pass last sent it, counting from 1
	readsLeft int
	unsure    []string // the pull requests about which it ran out of calls
}

// findSentLate records which of the pull request events that the pass has sent came after a newer one.
func (p *pass) findSentLate(ctx context.Context) error {
	for _, e := range p.result.due {
		p.noteSent(e)
	}
	sent := p.result.sentPullRequests
	p.result.sentPullRequests = nil
	if len(sent) == 0 {
		return nil
	}
	if isInbox, err := p.deliversToInbox(); isInbox || err != nil {
		return err
	}
	search := lateSearch{pass: p, turnOf: map[string]int{}, readsLeft: mostReadsForLateEvents}
	for i, d := range sent {
		search.turnOf[d.GUID] = i + 1
	}
	for _, thread := range group.By(sent, ledger.Delivery.Thread) {
		if err := search.inThread(ctx, thread); err != nil {
			return err
		}
	}
	if slices.Sort(search.unsure); len(search.unsure) > 0 {
		p.note("later pull request events have not all been read, so the receiver may now have an old title and old labels for " +
			text.Some(slices.Compact(search.unsure), 10))
	}
	return nil
}

func (s *lateSearch) inThread(ctx context.Context, sent []ledger.Delivery) error {
	oldest := slices.MinFunc(sent, ledger.CompareAge)
	if s.run.options.DryRun {
		if err := s.run.scratch.CopyArrivals(s.run.uncancelledCtx, s.hook.ID, oldest); err != nil {
			return err
		}
	}
	arrived, err := s.ledger.ArrivedAfter(s.ctx, s.hook.ID, oldest, mostLaterEvents)
	if err != nil {
		return err
	}
	slices.Reverse(arrived)
	entries, err := s.ledger.IndexEntries(s.ctx, ledger.GUIDsOf(slices.Concat(sent, arrived)))
	if err != nil {
		return err
	}
	known := map[string]subject.Facts{}
	for guid, entry := range entries {
		known[guid] = entry.Facts
	}
	for _, d := range slices.CompactFunc(slices.SortedFunc(slices.Values(sent), ledger.CompareAge), func(a, b ledger.Delivery) bool { return a.ID == b.ID }) {
		if err := s.judge(ctx, d, arrived, known); err != nil {
			return err
		}
	}
	return nil
}

// judge takes the thread's arrivals, oldest first, and adds what it reads to known.
func (s *lateSearch) judge(ctx context.Context, d ledger.Delivery, arrived []ledger.Delivery, known map[string]subject.Facts) error {
	place, hasArrived := slices.BinarySearchFunc(arrived, d, ledger.CompareAge)
	if hasArrived {
		d = arrived[place]
	}
	_, mayYetArrive := s.toHook.followUp.outstanding[d.GUID]
	if !hasArrived && !mayYetArrive && !s.run.options.DryRun {
		return nil
	}
	ahead := where(arrived[place:], func(newer ledger.Delivery) bool {
		return newer.ID != d.ID && s.turnOf[newer.GUID] < s.turnOf[d.GUID] && (!hasArrived || newer.SettledAt <= d.SettledAt)
	})
	if len(ahead) == 0 {
		return nil
	}
	if err := s.learn(ctx, d, known); err != nil {
		return err
	}
	own, isSure := known[d.GUID]
	isNewer := func(other ledger.Delivery) bool {
		facts := known[other.GUID]
		return own.Subject != "" && facts.Subject.Key() == own.Subject.Key() && facts.ChangedAt >= own.ChangedAt
	}
	i := slices.IndexFunc(ahead, isNewer)
	for next := 0; i < 0 && own.Subject != "" && next < len(ahead); next++ {
		if err := s.learn(ctx, ahead[next], known); err != nil {
			return err
		}
		_, isKnown := known[ahead[next].GUID]
		isSure = isSure && isKnown
		if isNewer(ahead[next]) {
			i = next
		}
	}
	if i < 0 {
		if !isSure {
			s.unsure = append(s.unsure, cmp.Or(string(own.Subject), "the pull request of "+d.GUID))
		}
		return nil
	}
	late := d.AsStale(ahead[i].GUID, true)
	s.result.staleEvents = append(s.result.staleEvents, late)
	s.log.Info("sent after a newer event", "guid", d.GUID, "event", d.Name(), "subject", own.Subject, "newer", late.LaterGUID)
	return s.ledger.NoteSentLate(s.ctx, late)
}

func (s *lateSearch) learn(ctx context.Context, d ledger.Delivery, known map[string]subject.Facts) error {
	if _, isKnown := known[d.GUID]; isKnown || s.readsLeft == 0 {
		return nil
	}
	s.readsLeft--
	facts, wasRead, err := s.readIfAffordable(ctx, d, false)
	if wasRead {
		known[d.GUID] = facts
	}
	return err
}
