package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/console"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// LocalConsole is the console alone, for the person who started it. It makes no pass unless that person asks for one.
type LocalConsole struct {
	*Runner
	// GitHub, if set, redelivers for the hooks that have no named receiver.
	GitHub *config.GitHub
	// User is who the sign-in link signs in.
	User string
	// Ready is given the sign-in link once the console listens.
	Ready func(link string) error
}

// Run serves until ctx ends.
func (c LocalConsole) Run(ctx context.Context, listener net.Listener) error {
	tuneGarbageCollector()
	pages := console.New(console.Config{Ledger: c.Ledger, Log: c.Log, Abilities: newAbilities(c.Runner, c.GitHub)})
	defer pages.Close()
	if err := c.Ready("http://" + listener.Addr().String() + pages.NewSignInLink(c.User)); err != nil {
		return err
	}
	return serveHTTP(ctx, listener, pages, c.Log)
}

// leaseWait is the time between a redelivery's tries while a pass has the hook.
const leaseWait = 2 * time.Second

// abilities lets the console act with this process's receivers.
type abilities struct {
	runner *Runner
	// github, if set, redelivers for the hooks that have no named receiver.
	github  *config.GitHub
	senders sync.Map // the one *act.Sender of each *config.Receiver
}

func newAbilities(runner *Runner, github *config.GitHub) *abilities {
	return &abilities{runner: runner, github: github}
}

func (a *abilities) SenderOf(hook ledger.Hook) *act.Sender {
	for _, receiver := range a.runner.receivers() {
		if receiver.Selects(hook) || receiver.Name() == hook.Receiver && a.runner.hasFound(hook) {
			sender, _ := a.senders.LoadOrStore(receiver, a.runner.newSender(receiver))
			return sender.(*act.Sender)
		}
	}
	if a.github == nil {
		return nil
	}
	receiver := a.github.ReceiverOfHook(hook)
	if receiver == nil {
		return nil
	}
	return a.runner.newSender(receiver)
}

// rememberHooks notes the hooks that a run has found for its receiver. One that is gone may have been anybody's.
func (r *Runner) rememberHooks(report reconciler.Report) {
	for _, found := range report.Hooks {
		if found.Reached || found.HeldElsewhere {
			r.foundHooks.Store(found.Hook.ID, true)
		}
	}
}

func (r *Runner) hasFound(hook ledger.Hook) bool {
	_, isFound := r.foundHooks.Load(hook.ID)
	return isFound
}

// DestinationFilter goes by what serve has recorded, so that every console on a ledger gives the same answer.
func (a *abilities) DestinationFilter(ctx context.Context, name string) (func(ledger.Event) bool, error) {
	recorded, err := a.runner.Ledger.RecordedDestinationFilters(ctx)
	if err != nil {
		return nil, err
	}
	filter, err := config.Sources{}.FilterOfDestination(name, recorded)
	return filter.Wants, err
}

func (r *Runner) newSender(receiver *config.Receiver) *act.Sender {
	return &act.Sender{
		ReplayURL:    receiver.Replay.URL,
		ReplaySecret: receiver.Replay.Secret,
		Credentials:  func() (*ghapi.Credentials, error) { return r.credentialsOf(receiver) },
		Redeliver: func(ctx context.Context, redelivery act.Redelivery) (int, error) {
			return r.redeliver(ctx, receiver, redelivery)
		},
	}
}

// redeliver is reconcile --guid, by hand. It tells no watcher, and leaves the hook's policy and coverage as they are.
// It waits for each hook that a pass is working on.
func (r *Runner) redeliver(ctx context.Context, receiver *config.Receiver, redelivery act.Redelivery) (requested int, err error) {
	options, done, err := receiver.Open(r.logOf(receiver))
	if err != nil {
		return 0, err
	}
	defer done()
	options.GUIDs = redelivery.GUIDs
	options.Force = redelivery.Force
	options.RetryNow = !redelivery.Force
	options.Receiver.ByHand = true
	credentials, err := r.credentialsOf(receiver)
	if err != nil {
		return 0, err
	}
	hookIDs := redelivery.HookIDs
	options.Only = func(hook ledger.Hook) bool { return slices.Contains(hookIDs, hook.GitHubID) }
	for {
		report, runErr := reconciler.Run(ctx, r.Ledger, credentials, options)
		if runErr != nil {
			return requested, errors.Join(err, runErr)
		}
		hookIDs = nil
		for i, hook := range report.Hooks {
			requested += hook.Requested + hook.Forwarded
			if hook.HeldElsewhere {
				hookIDs = append(hookIDs, hook.Hook.GitHubID)
				report.Hooks[i].Err = nil // the next round sends what this one could not
			}
		}
		err = errors.Join(err, report.Err(), whyUnfinished(report))
		if len(hookIDs) == 0 {
			return requested, err
		}
		if waitErr := pause.For(ctx, leaseWait); waitErr != nil {
			return requested, errors.Join(err, waitErr)
		}
	}
}

// whyUnfinished tells of a run that had no error, and still did not send all that it was asked to.
func whyUnfinished(report reconciler.Report) (err error) {
	if reason := report.StopReason(); reason != "" {
		return errors.New(reason)
	}
	if len(report.Hooks) == 0 && report.Err() == nil {
		return errors.New("GitHub does not list the hook among those that this process works on")
	}
	for _, hook := range report.Hooks {
		if hook.Probing {
			err = errors.Join(err, fmt.Errorf("%s: no probe got through, so the rest were held back; passes send them once the receiver is up", hook.Hook))
		}
		if hook.Refused > 0 {
			err = errors.Join(err, fmt.Errorf("%s: GitHub refused a request: %s", hook.Hook, hook.Refusal))
		}
	}
	return err
}
