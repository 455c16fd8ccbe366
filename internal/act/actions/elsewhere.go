package actions

import (
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/group"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/view"
)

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
func (p *Plan) findSenders(abilities Abilities) {
	p.senders = map[int64]*Sender{}
	isAble := map[*Sender]bool{}
	for _, ofHook := range group.By(p.Targets, func(t Target) int64 { return t.HookID }) {
		hook, _ := p.directory.Hook(ofHook[0].HookID) // the targets came from this directory
		sender := abilities.SenderOf(hook)
		if _, wasAsked := isAble[sender]; !wasAsked {
			isAble[sender] = sender.can(p.Kind)
		}
		if isAble[sender] {
			p.senders[hook.ID] = sender
		}
	}
	others := slices.DeleteFunc(slices.Clone(p.Targets), func(t Target) bool { return p.senders[t.HookID] != nil })
	p.Targets = slices.DeleteFunc(p.Targets, func(t Target) bool { return p.senders[t.HookID] == nil })
	for _, covered := range group.By(others, p.coveredBy) {
		p.Elsewhere = append(p.Elsewhere, p.commandFor(covered))
	}
}

func (p *Plan) hookOf(target Target) view.HookRef {
	hook, _ := p.directory.Hook(target.HookID) // the targets came from this directory
	return p.directory.Ref(hook)
}

// coveredBy returns the named receiver, or else the hook, that a command for the target is about.
func (p *Plan) coveredBy(target Target) view.HookRef {
	ref := p.hookOf(target)
	if ref.Receiver != "" {
		return ref.Group()
	}
	return ref
}

func (p *Plan) commandFor(targets []Target) Command {
	guids := guidsOf(targets)
	command := Command{Count: len(targets), IsWider: len(guids) > mostNamed}
	hooks := p.coveredBy(targets[0])
	if !slices.ContainsFunc(targets, func(t Target) bool { return t.HookID != targets[0].HookID }) {
		// The receiver's other hooks may have deliveries with the same GUIDs, or from the same time.
		hooks = p.hookOf(targets[0])
	}
	if p.Kind == Replay || p.Kind == Rebuild {
		args := []string{"--gaps"}
		if !command.IsWider {
			args = nil
			for _, guid := range guids {
				args = append(args, text.Quote(guid))
			}
		}
		if p.Kind == Rebuild {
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
	if p.Kind == Repeat {
		args = append(args, "--force")
	} else {
		args = append(args, "--retry-now")
	}
	command.Words = hooks.Suggest("reconcile", args...)
	return command
}
