package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/reconciler"
)

// mostAuditsTried bounds the calls of doctor, since trying one hook takes about seven.
const mostAuditsTried = 20

// checkAudit tries to read what the audit would list for each hook.
func (e *examination) checkAudit(ctx context.Context, credentials *ghapi.Credentials, receiver *config.Receiver, found []reconciler.Found) {
	if receiver.Audit == nil {
		return
	}
	for _, hook := range found[:min(len(found), mostAuditsTried)] {
		name := hook.Hook.String()
		access, err := audit.Check(ctx, credentials, hook.Hook, receiver.Options.Filter, *receiver.Audit)
		for _, refusal := range access.Refusals {
			e.add("audit", Warning, name+": not audited: "+refusal, "grant that permission; until then the other kinds are still audited")
		}
		switch {
		case err != nil:
			e.add("audit", Failure, name+": "+err.Error(), "")
		case len(access.Events) > 0:
			covered := text.Count(access.Repositories, "repository")
			e.add("audit", OK, fmt.Sprintf("%s: it can audit %s; the hook covers %s", name, strings.Join(access.Events, ", "), covered), "")
		case len(access.Refusals) == 0:
			e.add("audit", Warning, name+": there is nothing to audit", "check that the hook covers a repository, and that it and the filters allow a kind that the audit covers")
		}
	}
	if untried := len(found) - mostAuditsTried; untried > 0 {
		e.add("audit", Note, text.Count(untried, "more hook")+" not tried; each pass's summary names what it cannot audit", "")
	}
	if receiver.Rebuilds && receiver.Replay.Secret == "" {
		e.add("audit", Failure, "--rebuilt has no webhook secret, and the inbox takes only signed events", "set HOOKMEND_WEBHOOK_SECRET to the inbox's secret")
	}
}
