package reconciler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// A pass asks the ledger whether a delivery is stale just before it sends it, and at its end about those that it did not send.
// It lends the ledger a way to read details, and records the answers.

// mostRowsForTheHarmless is how many later rows a pass reads to judge the events that cannot undo work, such as a job's, or that are forced. It then sends them.
const mostRowsForTheHarmless = 200

// withholding is what a pass remembers about stale deliveries. A pass that withholds nothing has none.
type withholding struct {
	logs []ledger.HookLog
	// successors are the passes over the hooks that have replaced one that is gone.
	successors []*pass
	// oldestOwed is the time of the oldest delivery in the plan that could be withheld.
	oldestOwed ledger.Time
	// awaited has the deliveries that, as the plan was made, were waiting for an earlier pass's request or for a receipt.
	awaited  map[string]ledger.Delivery
	timeouts map[ledger.Thread]timeouts
	// shouldYield says when the rest of the run's time or quota is needed for sending.
	shouldYield func() bool

	rowsForTheHarmless int
	failedReads        sync.Map // has the GUIDs whose details GitHub has failed to give in this pass
	copied             map[ledger.Thread]bool
	tips               tips

	inDoubt    map[int64]ledger.Doubt
	passedOver map[string]bool
}

// prepareWithholding decides whether the pass looks for superseded deliveries.
func (p *pass) prepareWithholding() (err error) {
	when := p.rules.Filter.Superseded
	if when == subject.Send && !p.run.options.Force {
		return nil
	}
	if isInbox, err := p.deliversToInbox(); isInbox || err != nil {
		if isInbox && when == subject.Skip {
			p.note("it delivers to hookmend's inbox, so --superseded skip withholds nothing here")
		}
		return err
	}
	p.stale = &withholding{
		shouldYield: never, rowsForTheHarmless: mostRowsForTheHarmless,
		copied: map[ledger.Thread]bool{}, inDoubt: map[int64]ledger.Doubt{}, passedOver: map[string]bool{},
	}
	return nil
}

// deliversToInbox is true for a hook from which nothing is withheld. The inbox takes everything, and only a destination withholds.
func (p *pass) deliversToInbox() (bool, error) {
	since, err := p.run.origin.InboxSince(p.ctx, p.hook)
	return since > 0 || p.rules.Pulls(), err
}

// mayWithhold reports whether a delivery has to be judged before it is sent.
func (p *pass) mayWithhold(e Entry) bool {
	return p.stale != nil && !e.Forward.Exists() && p.rules.Filter.Superseded.Withholds(e.Event, e.Action)
}

// isOwed reports whether a delivery is wanted, and has not been answered with a 2xx that may yet count.
func isOwed(e Entry) bool {
	return slices.Contains([]ledger.Verdict{ledger.VerdictDue, ledger.VerdictWaiting, ledger.VerdictExpired, ledger.VerdictExhausted}, e.State)
}

func (w *withholding) startPlan() {
	if w != nil {
		w.oldestOwed, w.awaited, w.timeouts = 0, map[string]ledger.Delivery{}, map[ledger.Thread]timeouts{}
	}
}

// considerWithholding takes each unsettled delivery of a plan.
func (p *pass) considerWithholding(e Entry) {
	if !p.mayWithhold(e) {
		return
	}
	if isOwed(e) {
		p.stale.oldestOwed = ledger.Earliest(p.stale.oldestOwed, e.FirstAt)
	}
	awaitsReceipt := e.State == ledger.VerdictUnjudged && e.OKAt > 0
	awaitsAttempt := e.State == ledger.VerdictWaiting && e.Wait.Kind == ledger.ForLoggedResult
	if subject.CanUndoWork(e.Event) && (awaitsReceipt || awaitsAttempt) {
		p.stale.awaited[e.GUID] = e.Delivery
	}
	if isOwed(e) && e.LastAnswer.TimedOut {
		p.stale.noteTimeout(e.Delivery, e.OwnFailures > 0)
	}
}

// noteNews keeps track of the deliveries that got a 2xx and have no receipt yet, and of those that timed out.
func (w *withholding) noteNews(n news) {
	if w == nil || w.awaited == nil || !subject.CanUndoWork(n.Event) {
		return
	}
	if n.SettledAt == 0 && n.OKAt > 0 && !n.Missing {
		w.awaited[n.GUID] = n.Delivery
	} else if n.SettledAt > 0 || len(n.Attempts) > 0 {
		delete(w.awaited, n.GUID)
	}
	if got, _ := newAnswer(n.Finding); got.TimedOut && n.SettledAt == 0 {
		w.noteTimeout(n.Delivery, false)
	}
}

// underWay returns the deliveries that may be arriving.
func (p *pass) underWay() []ledger.Delivery {
	deliveries := slices.Collect(maps.Values(p.stale.awaited))
	for _, t := range p.toHook.followUp.outstanding {
		deliveries = append(deliveries, t.Delivery)
	}
	for _, successor := range p.stale.successors {
		deliveries = append(deliveries, successor.result.underWay...)
	}
	slices.SortFunc(deliveries, ledger.CompareAge)
	return deliveries
}

// hasRestToJudge reports whether anything may have arrived after a delivery that is still owed.
func (p *pass) hasRestToJudge() bool {
	if p.stale == nil || p.stale.oldestOwed == 0 || p.state != working || p.run.options.DryRun {
		return false
	}
	return p.presence == gone || p.stale.oldestOwed <= max(p.plannedBy.LastSuccess(), p.rules.SeenSuccess).Add(time.Second)
}

// withholdRest judges what the pass has not sent. So a stale delivery opens no gap, and later rows are read while GitHub still has them.
func (p *pass) withholdRest(ctx context.Context) error {
	rules, err := p.currentRules()
	if err != nil {
		return err
	}
	var (
		batch    []Entry
		judgeErr error
	)
	judge := func() {
		if judgeErr == nil {
			_, judgeErr = p.withholdStale(ctx, batch, false)
		}
		batch = nil
	}
	add := func(e Entry) {
		if batch = append(batch, e); len(batch) == ledger.BatchSize {
			judge()
		}
	}
	err = p.ledger.VisitUnsettled(p.ctx, rules.Rules, p.now(), func(e Entry) {
		if p.mayWithhold(e) && isOwed(e) && p.isWorthJudging(e) {
			add(e)
		}
	}, func(older Entry) {
		if p.mayJudgeOlder(older) {
			add(older)
		}
	})
	judge()
	return errors.Join(err, judgeErr)
}

// mayJudgeOlder picks, from what is owed from before --since, what a restore may have released. Its payload was saved when it was withheld.
// Once the event that withheld it has arrived again, it is withheld again, and is not left pending.
func (p *pass) mayJudgeOlder(e Entry) bool {
	return p.mayWithhold(e) && e.Saved && subject.CanUndoWork(e.Event)
}

// isWorthJudging is about a delivery that is not being sent. Reading on for it in every pass is worth while only if it could undo work one day.
func (p *pass) isWorthJudging(e Entry) bool {
	isNewGap := e.Gap == "" && e.GapKind() != ""
	canBeSent := e.State != ledger.VerdictExpired || e.Saved
	return isNewGap || canBeSent && (subject.CanUndoWork(e.Event) || p.run.options.DryRun)
}

// withholdStale takes out of the pass those of a batch that are stale or in doubt, and records why.
func (p *pass) withholdStale(ctx context.Context, batch []Entry, isAboutToSend bool) (map[string]ledger.Staleness, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	deliveries := make([]ledger.Delivery, len(batch))
	for i, e := range batch {
		deliveries[i] = e.Delivery
	}
	inquiry, err := p.inquiryInto(ctx, deliveries, isAboutToSend || p.run.options.DryRun)
	if err != nil {
		return nil, err
	}
	answers, err := p.ledger.JudgeStaleness(p.ctx, inquiry, deliveries)
	if err != nil {
		return nil, err
	}
	staleFor := map[string][]ledger.Delivery{} // by the later event's GUID
	for _, e := range batch {
		answer, err := p.checkAgainstTip(ctx, e.Delivery, answers[e.GUID])
		switch {
		case err != nil:
		case answer.Doubt == "" && answer.Later.GUID != "":
			staleFor[answer.Later.GUID] = append(staleFor[answer.Later.GUID], e.Delivery)
		case e.State == ledger.VerdictDue:
			err = p.noteDoubt(e.Delivery, answer.Doubt)
		}
		if err != nil {
			return nil, err
		}
	}
	for later, stale := range staleFor {
		if err := p.withhold(ctx, stale, later); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// noteDoubt leaves a delivery pending, or with no doubt, free to go.
func (p *pass) noteDoubt(d ledger.Delivery, doubt ledger.Doubt) error {
	stored, isOfThisPass := p.stale.inDoubt[d.ID]
	if !isOfThisPass {
		stored = d.Doubt
	}
	if doubt != "" {
		p.toHook.queue.close(d.ID)
		p.log.Info("in doubt", "guid", d.GUID, "event", d.Name(), "reason", doubt.Reason())
	}
	if doubt != "" || stored != "" {
		p.stale.inDoubt[d.ID] = doubt
	}
	if doubt == stored {
		return nil
	}
	return p.ledger.NoteDoubt(p.ctx, []int64{d.ID}, doubt)
}

// withhold also saves the payloads that a person may want to send anyway, even after the window.
func (p *pass) withhold(ctx context.Context, stale []ledger.Delivery, laterGUID string) error {
	// The inbox may have had its first delivery from this hook since the pass began.
	if isInbox, err := p.deliversToInbox(); isInbox || err != nil {
		return err
	}
	var ids []int64
	for _, d := range stale {
		ids = append(ids, d.ID)
		if !p.rules.IsInRange(d) {
			p.result.olderThanSince--
		}
		p.result.withheldAPush = p.result.withheldAPush || d.Event == "push"
		delete(p.stale.inDoubt, d.ID)
		p.toHook.queue.close(d.ID)
		p.log.Info("superseded", "guid", d.GUID, "event", d.Name(), "by", laterGUID)
	}
	if err := p.ledger.Withhold(p.ctx, ids, laterGUID, p.now()); err != nil {
		return err
	}
	keepsPayloads := p.run.options.RescueAfter != Never || p.run.options.DryRun
	unsaved := slices.DeleteFunc(stale, func(d ledger.Delivery) bool {
		return d.Saved || !subject.CanUndoWork(d.Event) || p.rules.HasExpired(d, p.now())
	})
	if !keepsPayloads || p.presence != listed {
		return nil
	}
	_, err := p.readDetails(ctx, unsaved, true, func() bool { return !p.stale.shouldYield() }) // a later pass saves the rest
	return err
}

// inquiryInto says how far the pass will go to judge some deliveries. Unless it needs the answer now, it spends only the quota that details may have.
func (p *pass) inquiryInto(ctx context.Context, deliveries []ledger.Delivery, needsAnswerNow bool) (ledger.Inquiry, error) {
	w := p.stale
	if err := p.findLogs(); err != nil {
		return ledger.Inquiry{}, err
	}
	if err := p.copyArrivalsForDryRun(deliveries); err != nil {
		return ledger.Inquiry{}, err
	}
	mayRead := func() bool {
		return !w.shouldYield() && (needsAnswerNow || p.presence == gone || p.hasQuotaForDetails())
	}
	read := func(some []ledger.Delivery) ([]ledger.Delivery, error) {
		return p.readDetails(ctx, some, false, mayRead)
	}
	return ledger.Inquiry{
		Logs: w.logs, Now: p.now(), UnderWay: p.underWay(), TimedOut: p.mayHaveArrivedLate(), Read: read,
		AlwaysReadsPushes: needsAnswerNow && !p.run.options.DryRun && p.hasQuotaForDetails(),
		ReadLater: func(some []ledger.Delivery) ([]ledger.Delivery, error) {
			if !subject.CanUndoWork(some[0].Event) || p.run.options.Force {
				some = some[:min(len(some), w.rowsForTheHarmless)]
				w.rowsForTheHarmless -= len(some)
			}
			return read(some)
		},
		PassedOver: func(d ledger.Delivery) {
			cannotBeSent := d.SettledAt == 0 && !d.Saved && p.rules.HasExpired(d, p.now())
			if subject.CanUndoWork(d.Event) && !cannotBeSent {
				w.passedOver[d.GUID] = true
			}
		},
	}, nil
}

func (p *pass) findLogs() (err error) {
	if p.stale.logs != nil {
		return nil
	}
	hook := p.hook
	hook.Trouble = ""
	if p.presence == gone {
		hook.Trouble = ledger.Gone
	}
	if p.stale.logs, err = p.ledger.LogsJudging(p.ctx, hook, p.now()); err != nil {
		return err
	}
	own := &p.stale.logs[0]
	own.NeedsReceipt = own.NeedsReceipt || p.receipts.source != nil
	if p.presence == listed {
		own.ReadableFrom = p.now().Add(-p.rules.Window)
	}
	return nil
}

// readDetails fetches the payloads of some deliveries of one hook, a few at once, for as long as mayRead allows.
// It returns those that GitHub failed to give, and asks for none of those twice.
func (p *pass) readDetails(ctx context.Context, deliveries []ledger.Delivery, keep bool, mayRead func() bool) (failed []ledger.Delivery, err error) {
	var reading errgroup.Group
	reading.SetLimit(detailsAtOnce)
	for _, d := range deliveries {
		reader := p.readerOf(d.HookID)
		if _, hasFailed := p.stale.failedReads.Load(d.GUID); hasFailed || reader == nil || ctx.Err() != nil || !mayRead() {
			continue
		}
		reading.Go(func() error {
			_, err := reader.fetchPayload(ctx, d, keep)
			if !isFetchFailure(err) {
				return err
			}
			if !p.run.stop.explains(err) {
				p.log.Warn("detail not read", "guid", d.GUID, "error", err)
				p.stale.failedReads.Store(d.GUID, true)
			}
			return nil
		})
	}
	err = reading.Wait()
	return where(deliveries, func(d ledger.Delivery) bool {
		_, hasFailed := p.stale.failedReads.Load(d.GUID)
		return hasFailed
	}), err
}

// noteDoubts tells of what the pass could not find out.
func (p *pass) noteDoubts() {
	if p.stale == nil {
		return
	}
	counts := map[ledger.Doubt]int{}
	for _, doubt := range p.stale.inDoubt {
		counts[doubt]++
	}
	delete(counts, "")
	for _, doubt := range slices.Sorted(maps.Keys(counts)) {
		p.note("it held back " + text.Count(counts[doubt], "delivery") + " for the next pass, because " + doubt.Reason())
	}
	if count := len(p.stale.passedOver); count > 0 {
		p.note("it passed over " + text.Count(count, "detail") + " that GitHub no longer gives, or has failed to give for " + text.Span(ledger.PassOverAfter) +
			", so a push or pull request event may go after a newer one: check that the receiver is on the newest commits")
	}
}
