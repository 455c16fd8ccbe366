package act

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Sender reaches one receiver. Its URL comes from the configuration, and never from a request.
type Sender struct {
	// Redeliver makes a run for just these deliveries, and returns how many it asked GitHub for.
	Redeliver   func(ctx context.Context, redelivery Redelivery) (int, error)
	Credentials func() (*ghapi.Credentials, error)
	// ReplayURL is empty if the receiver has no replay-to.
	ReplayURL, ReplaySecret string
}

// Redelivery names the deliveries of one run.
type Redelivery struct {
	GUIDs   []string
	HookIDs []int64 // GitHub's
	Force   bool
}

func (s *Sender) can(kind ledger.ActionKind) bool {
	if s == nil || kind.IsReplay() && s.ReplayURL == "" {
		return false
	}
	if kind == ledger.ActionReplay {
		return true
	}
	_, err := s.Credentials()
	return err == nil
}

// send sends targets that have the same Sender.
func (p ActionPlan) send(ctx context.Context, targets []ledger.ActionTarget) (int, error) {
	sender := p.senders[targets[0].HookID]
	hookIDs := p.gitHubIDsOf(targets)
	if !p.Kind.IsReplay() {
		return sender.Redeliver(ctx, Redelivery{GUIDs: guidsOf(targets), HookIDs: hookIDs, Force: p.Kind == ledger.ActionRepeat})
	}
	plan, err := PlanReplay(ctx, p.ledger, ReplayRequest{
		GUIDs:         guidsOf(targets),
		Scope:         p.all.ScopeOf(hookIDs...),
		To:            sender.ReplayURL,
		Secret:        sender.ReplaySecret,
		Rebuilt:       p.Kind == ledger.ActionRebuild,
		CredentialsOf: func(ledger.Hook) (*ghapi.Credentials, error) { return sender.Credentials() },
	}, ledger.Now())
	if err != nil {
		return 0, err
	}
	result, err := plan.Apply(ctx)
	return result.Replayed, err
}

// ReplayURLs lists where a replay or a rebuild sends, without the secrets that a URL can carry.
func (p ActionPlan) ReplayURLs() (urls []string) {
	if !p.Kind.IsReplay() {
		return nil
	}
	for _, sender := range p.senders {
		urls = append(urls, text.Redact(sender.ReplayURL))
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// mostNamed is the most GUIDs that a suggested command lists.
const mostNamed = 20

// Command does on the command line a part of an action that this process cannot.
type Command struct {
	Count int    // of the targets that it is for
	Words string // without the leading "hookmend"
	// IsWider is set if it chooses by time or by --gaps, and so may take in more than the filter does.
	IsWider bool
}

// findSenders keeps the targets that this process can send, and makes commands of the others.
func (p *ActionPlan) findSenders(abilities Abilities) {
	p.senders = map[int64]*Sender{}
	isAble := map[*Sender]bool{}
	for _, ofHook := range byHook(p.Targets) {
		hook := p.all.Hook(ofHook[0].HookID)
		sender := abilities.SenderOf(hook)
		if _, wasAsked := isAble[sender]; !wasAsked {
			isAble[sender] = sender.can(p.Kind)
		}
		if isAble[sender] {
			p.senders[hook.ID] = sender
		}
	}
	others := slices.DeleteFunc(slices.Clone(p.Targets), func(t ledger.ActionTarget) bool { return p.senders[t.HookID] != nil })
	p.Targets = slices.DeleteFunc(p.Targets, func(t ledger.ActionTarget) bool { return p.senders[t.HookID] == nil })
	for _, covered := range group.By(others, p.coveredBy) {
		p.Elsewhere = append(p.Elsewhere, p.commandFor(covered))
	}
}

// coveredBy returns the named receiver, or else the hook, that a command for the target is about.
func (p *ActionPlan) coveredBy(target ledger.ActionTarget) view.HookRef {
	ref := p.all.RefOf(p.all.Hook(target.HookID))
	if ref.Receiver != "" {
		return ref.Group()
	}
	return ref
}

func (p *ActionPlan) commandFor(targets []ledger.ActionTarget) Command {
	guids := guidsOf(targets)
	command := Command{Count: len(targets), IsWider: len(guids) > mostNamed}
	hooks := p.coveredBy(targets[0])
	if !slices.ContainsFunc(targets, func(t ledger.ActionTarget) bool { return t.HookID != targets[0].HookID }) {
		// The receiver's other hooks may have deliveries with the same GUIDs, or from the same time.
		hooks = p.all.RefOf(p.all.Hook(targets[0].HookID))
	}
	if p.Kind.IsReplay() {
		args := []string{"--gaps"}
		if !command.IsWider {
			args = nil
			for _, guid := range guids {
				args = append(args, text.Quote(guid))
			}
		}
		if p.Kind == ledger.ActionRebuild {
			args = append(args, "--rebuilt")
		}
		command.Words = hooks.Suggest("replay", append(args, "--to", "RECEIVER_URL")...)
		return command
	}
	args := []string{"--guid", text.Quote(strings.Join(guids, ","))}
	if command.IsWider {
		since := targets[0].Time.UTC()
		until := targets[len(targets)-1].Time.UTC().Add(time.Second)
		args = []string{"--since", since.Format(time.RFC3339), "--until", until.Format(time.RFC3339)}
	}
	if p.Kind == ledger.ActionRepeat {
		args = append(args, "--force")
	} else {
		args = append(args, "--retry-now")
	}
	command.Words = hooks.Suggest("reconcile", args...)
	return command
}
