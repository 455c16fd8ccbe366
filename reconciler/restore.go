package reconciler

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// A 2xx from before a hook's first receipt settles by status alone, since an application may have given it.
// But so may the inbox, in a ledger that has since been restored or lost. This file tells the two apart by the answers in GitHub's log.

// findForgotten reopens the deliveries that an inbox took, and that the ledger has no receipt for.
func (p *pass) findForgotten(ctx context.Context) error {
	options := p.run.options
	usesInbox := options.Receipts == AutoReceipts && !p.receipts.external && p.receipts.canJudge() && !p.rules.Pulls()
	if !usesInbox || !p.result.read.whole || p.state != working {
		return nil
	}
	inbox, err := p.run.origin.Inbox(p.ctx)
	if err != nil || inbox.ID() == 0 {
		return err
	}
	search := answerSearch{pass: p, inbox: inbox, hasReceipts: p.receipts.from > 0}
	progress := p.hook.Reading.InboxSearch
	if progress.HadReceipts != search.hasReceipts {
		progress.HadReceipts, progress.To = search.hasReceipts, 0
	}
	oldestReadable := p.now().Add(p.rules.Grace - min(p.rules.Window, p.rules.githubWindow))
	successes, err := search.successesAfter(max(progress.To, oldestReadable))
	if err != nil || len(successes) == 0 {
		return err
	}
	newest := successes[len(successes)-1]
	progress.To = newest.OKAt
	if p.rules.Since > 0 {
		progress.To = 0 // older rows may yet be read
	}
	if search.successes, err = p.withoutReceipts(successes); err != nil {
		return err
	}
	if n := len(search.successes); n > 0 && search.successes[n-1] != newest && !search.hasReceipts {
		// Its receipt is from before a pass saw the URL change, so only its answer shows where the hook delivers now.
		search.successes, search.heldID = append(search.successes, newest), newest.DeliveryID
	}
	if err := search.findAnswerers(ctx); err != nil {
		p.note("it is not yet known whether the inbox took deliveries that this ledger lacks; the next pass asks again: " + causeOf(err))
		return nil
	}
	search.findReplacedInbox(ctx)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the question may have been cut short, so the next pass asks again
	}
	return p.reopenForgotten(&search, progress)
}

// reopenForgotten acts on a finished search, and records it.
func (p *pass) reopenForgotten(search *answerSearch, progress ledger.InboxSearch) error {
	forgotten, lastTakenHere := search.forgotten()
	for batch := range slices.Chunk(forgotten, ledger.BatchSize) {
		if err := p.ledger.Reopen(p.ctx, p.lease, batch, ledger.CauseMissing); err != nil {
			return err
		}
	}
	if len(forgotten) > 0 {
		p.note("the inbox took " + text.Count(len(forgotten), "delivery") + " that this ledger lacks, as after a restore")
	}
	if lastTakenHere > 0 {
		progress.TookAt = max(progress.TookAt, lastTakenHere, p.hook.URLChangedAt)
		p.stale = nil // nothing is withheld from the inbox
	}
	p.hook.Reading.InboxSearch = progress
	if err := p.save(nil); err != nil {
		return err
	}
	return p.openReceipts()
}

func (p *pass) withoutReceipts(successes []ledger.Success) (lacking []ledger.Success, err error) {
	for batch := range slices.Chunk(successes, ledger.BatchSize) {
		guids := make([]string, len(batch))
		for i, success := range batch {
			guids[i] = success.GUID
		}
		held, err := p.run.origin.Receipts(p.ctx, ledger.SourceOf(p.hook.Kind, p.hook.GitHubID), guids)
		if err != nil {
			return nil, err
		}
		lacking = append(lacking, slices.DeleteFunc(batch, func(s ledger.Success) bool { return slices.Contains(held, s.GUID) })...)
	}
	return lacking, nil
}

// answerSearch finds who answered each of a hook's successes. That seldom changes, so it reads a few and bisects where they differ.
type answerSearch struct {
	pass        *pass
	inbox       ledger.Inbox
	hasReceipts bool // the hook is known to deliver to this ledger's inbox
	successes   []ledger.Success
	answerers   []ghapi.Answerer // of each success
	heldID      int64            // of the one among them that has a receipt, if any
	replaced    ghapi.Answerer   // see findReplacedInbox
}

// successesAfter returns nothing unless a restore can have lost one of them. So a hook that delivers elsewhere is asked about
// only when the inbox has started again.
func (s *answerSearch) successesAfter(from ledger.Time) ([]ledger.Success, error) {
	p := s.pass
	if s.hasReceipts {
		return p.ledger.SettledByLog(p.ctx, p.hook.ID, from, p.receipts.from)
	}
	beforeRestart, err := p.ledger.SettledByLog(p.ctx, p.hook.ID, from, s.inbox.LastStartedAt.Add(p.rules.Grace))
	if err != nil || len(beforeRestart) == 0 {
		return nil, err
	}
	return p.ledger.SettledByLog(p.ctx, p.hook.ID, from, p.now().Add(p.rules.Grace))
}

// samplingDepth has a hook with receipts sampled in eighths, even where the ends agree. Other hooks may be a whole fleet.
const samplingDepth = 3

func (s *answerSearch) findAnswerers(ctx context.Context) error {
	if len(s.successes) == 0 {
		return nil
	}
	s.answerers = make([]ghapi.Answerer, len(s.successes))
	last := len(s.successes) - 1
	for _, end := range slices.Compact([]int{0, last}) {
		if err := s.read(ctx, end); err != nil {
			return err
		}
	}
	if s.hasReceipts {
		return s.bisect(ctx, 0, last, samplingDepth)
	}
	return s.bisect(ctx, 0, last, 0)
}

// bisect fills in the answerers between two that are known.
func (s *answerSearch) bisect(ctx context.Context, first, last, depth int) error {
	if last-first < 2 || depth <= 0 && s.answerers[first] == s.answerers[last] {
		for i := first + 1; i < last; i++ {
			s.answerers[i] = s.answerers[first]
		}
		return nil
	}
	middle := (first + last) / 2
	if err := s.read(ctx, middle); err != nil {
		return err
	}
	if err := s.bisect(ctx, first, middle, depth-1); err != nil {
		return err
	}
	if depth == 1 && last == len(s.successes)-1 {
		depth++ // a restore loses the newest, so the samples get ever closer towards that end
	}
	return s.bisect(ctx, middle, last, depth-1)
}

// read lets a neighbour speak for a success whose detail GitHub cannot give.
func (s *answerSearch) read(ctx context.Context, place int) (err error) {
	found := s.pass.found
	for _, i := range []int{place, place + 1, place - 1} {
		if i < 0 || i >= len(s.successes) {
			continue
		}
		if s.answerers[place], err = found.Client.Answerer(ctx, found.GitHub, s.successes[i].AttemptID); err == nil {
			break
		}
	}
	return err
}

// forgotten returns the ids of the deliveries to send again, and when this ledger's inbox last took one of them at the hook's present URL.
// They include what followed the inbox's answers at the same URL, which is what a proxy with nobody behind it looks like.
func (s *answerSearch) forgotten() (ids []int64, lastTakenHere ledger.Time) {
	inboxURLs := map[string]bool{}
	for i, success := range s.successes {
		who := s.answerers[i]
		switch {
		case who.InboxID == s.inbox.ID() || s.isLostLedgersInbox(who):
			inboxURLs[who.URL] = true
		case who.InboxID != 0 || !inboxURLs[who.URL]:
			continue
		}
		if success.DeliveryID != s.heldID {
			ids = append(ids, success.DeliveryID)
		}
		if who.InboxID == s.inbox.ID() && who.URL == s.pass.found.GitHub.URL {
			lastTakenHere = success.OKAt
		}
	}
	return ids, lastTakenHere
}

// isLostLedgersInbox reports whether another ledger's inbox has given way to this one's.
func (s *answerSearch) isLostLedgersInbox(who ghapi.Answerer) bool {
	return who.InboxID != 0 && (s.hasReceipts || who == s.replaced)
}

// findReplacedInbox is for a hook with no receipt to show that it delivers here. Another ledger's inbox has given way
// if it was the last to answer, fell silent before this one began, and is not found at the hook's URL.
// GitHub's log alone cannot tell a lost ledger from a quiet hook of a live one.
func (s *answerSearch) findReplacedInbox(ctx context.Context) {
	last := len(s.successes) - 1
	if s.hasReceipts || last < 0 || s.successes[last].OKAt > s.inbox.FirstStartedAt {
		return
	}
	who, inboxAt := s.answerers[last], s.pass.run.options.InboxAt
	if who.InboxID == 0 || who.InboxID == s.inbox.ID() {
		return
	}
	// Only a URL at which an inbox has answered is asked, so no application gets a stray request.
	isStillThere := inboxAt != nil && who.URL == s.pass.found.GitHub.URL && inboxAt(ctx, who.URL) == who.InboxID
	if !isStillThere {
		s.replaced = who
	}
}
