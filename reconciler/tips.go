package reconciler

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// GitHub may build a payload late, so no rule on payloads is certain. Before a pass withholds a push, it asks where the ref is now.

// tips is what a pass has heard of refs.
type tips struct {
	byMark map[tipQuestion]tip
	// hidden has the repositories whose refs the credential may not read.
	hidden map[string]bool
}

// tipQuestion is asked again once another push has become the ref's mark.
type tipQuestion struct {
	ref         subject.Subject
	markGUID    string
	forDeletion bool
}

type tip struct {
	ghapi.Tip
	hasFailed bool
}

// checkAgainstTip lets a push go, whatever its mark says, if it is the one that left its ref where it is now.
// It withholds a push if that is true of its rival.
func (p *pass) checkAgainstTip(ctx context.Context, d ledger.Delivery, answer ledger.Staleness) (ledger.Staleness, error) {
	mark := cmp.Or(answer.Later, answer.Rival)
	if d.Event != "push" || mark.GUID == "" && answer.Doubt != ledger.DoubtBlind {
		return answer, nil
	}
	now, err := p.tipOf(ctx, tipQuestion{
		ref: cmp.Or(mark.Subject, answer.Facts.Subject), markGUID: mark.GUID,
		forDeletion: subject.IsNoCommit(answer.Facts.After) || answer.Rival.GUID != "" && subject.IsNoCommit(answer.Rival.After),
	})
	switch {
	case p.run.stop.explains(err):
		return ledger.Staleness{Doubt: ledger.DoubtUnread}, nil
	case err != nil:
		return answer, err
	case now.hasFailed && !d.HasBeenUnreadableTooLong(p.now()):
		return ledger.Staleness{Doubt: ledger.DoubtUnreadable}, p.ledger.NoteUnreadable(p.ctx, d, p.now())
	case now.isWhereLeftBy(answer.Facts):
		return ledger.Staleness{}, nil
	case now.isWhereLeftBy(answer.Rival.Facts):
		return ledger.Staleness{Facts: answer.Facts, Later: answer.Rival}, nil
	}
	return answer, nil
}

func (t tip) isWhereLeftBy(push subject.Facts) bool {
	return push.After != "" && (t.Commit == push.After || t.IsDeleted && subject.IsNoCommit(push.After))
}

// tipOf is zero if the credential cannot read the ref.
func (p *pass) tipOf(ctx context.Context, question tipQuestion) (tip, error) {
	tips, repository := &p.stale.tips, question.ref.Repository()
	if tips.byMark == nil {
		tips.byMark, tips.hidden = map[tipQuestion]tip{}, map[string]bool{}
	}
	if known, isKnown := tips.byMark[question]; isKnown || tips.hidden[repository] {
		return known, nil
	}
	var heard tip
	client, err := p.clientForRefs(ctx, repository)
	if client != nil {
		heard.Tip, err = client.Tip(ctx, repository, question.ref.Ref(), question.forDeletion)
	}
	refused, isRefusal := errors.AsType[*ghapi.Error](err)
	switch {
	case p.run.stop.explains(err):
		return heard, err
	case isRefusal && refused.Status < http.StatusInternalServerError, err == nil && client == nil:
		tips.hidden[repository] = true
	case err != nil:
		p.log.Warn("ref not read", "ref", question.ref, "error", err)
		heard.hasFailed = true
	}
	tips.byMark[question] = heard
	return heard, nil
}

// clientForRefs returns nil if no credential can ask.
func (p *pass) clientForRefs(ctx context.Context, repository string) (*ghapi.Client, error) {
	if p.hook.Kind != ledger.AppHook {
		for _, candidate := range append([]*pass{p}, p.stale.successors...) {
			if candidate.found.Client != nil {
				return candidate.found.Client, nil
			}
		}
		return nil, nil
	}
	account, name, _ := strings.Cut(repository, "/")
	return p.run.finder.credentials.For(ctx, ghapi.Owner{Account: account, Repository: name})
}
