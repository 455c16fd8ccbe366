package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/inbox"
)

// A reload closes no listener and interrupts nothing. What has begun ends with the old settings, and what follows gets the new ones.

// settings is what a reload replaces.
type settings struct {
	receivers config.Receivers
	serve     *config.Serve
}

// answerHangups reloads at each SIGHUP, until ctx ends. apply is given the process as the file now describes it.
func (p *Process) answerHangups(ctx context.Context, apply func(*Process, config.Receivers)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.Hangups:
		}
		if p.Reread == nil {
			p.Log.Info("SIGHUP changes nothing here: only run reads its file again")
			continue
		}
		next, receivers, err := p.reread(ctx)
		if err != nil {
			p.Log.Error("the file was not read again, so the old settings hold", "error", err)
			continue
		}
		apply(next, receivers)
		p.Log.Info("reloaded", "receivers", len(receivers))
	}
}

// reread makes every check that a start makes. It also reads the credentials, since a mistake there would stop passes that work.
func (p *Process) reread(ctx context.Context) (*Process, config.Receivers, error) {
	receivers, serve, err := p.Reread()
	if err != nil {
		return nil, nil, err
	}
	wanted := &Process{Runner: &Runner{Receivers: receivers}, Serve: serve}
	switch {
	case wanted.listeners() != p.listeners():
		return nil, nil, errors.New("restart run to add or remove the inbox, or to change listen, admin-listen, console-url or console-open")
	case serve != nil && serve.LacksSecret(receivers) && !p.lacksSecret():
		return nil, nil, inbox.ErrNoSecret
	}
	for _, receiver := range receivers {
		if _, err := receiver.GitHub.Credentials(nil, nil); err != nil {
			return nil, nil, fmt.Errorf("%s: receiver %s: %w", receiver.Line, receiver.Name(), err)
		}
	}
	if err := p.refuseSharedHooks(ctx, receivers); err != nil {
		return nil, nil, err
	}
	next := &Process{Runner: p.Runner, Serve: serve}
	return next, receivers, next.registerDestinations(ctx)
}

// listeners is the settings that are fixed once a process listens.
type listeners struct {
	public, admin, consoleURL string
	isConsoleOpen             bool
}

func (p *Process) listeners() listeners {
	l := listeners{admin: p.adminAddress().HostPort, consoleURL: fmt.Sprint(p.consoleURL()), isConsoleOpen: p.isConsoleOpen()}
	if p.Serve != nil {
		l.public = p.Serve.Address.HostPort
	}
	return l
}

// schedules repeats the runs of a process's receivers.
type schedules struct {
	process *Process
	group   *errgroup.Group
	// endWaits ends the present schedules, each once it has no run under way.
	endWaits func()
	// ended is closed when the latest schedule with a receiver's name has ended.
	ended map[string]chan struct{}
}

// start replaces the schedules. Each receiver has a run at once, or as soon as its present one has ended.
func (s *schedules) start(ctx context.Context, receivers config.Receivers) {
	s.endWaits()
	waits, endWaits := context.WithCancel(ctx)
	s.endWaits = endWaits
	for _, receiver := range receivers {
		former, ended := s.ended[receiver.Name()], make(chan struct{})
		s.ended[receiver.Name()] = ended
		s.group.Go(func() error {
			defer close(ended)
			if former != nil {
				<-former
				if waits.Err() != nil {
					return nil //nolint:nilerr // a later reload has replaced this one
				}
			}
			return s.process.repeat(ctx, waits, receiver, s.process.RunEnded)
		})
	}
}

// front takes the webhooks, with an inbox and an outbox that a reload can replace.
type front struct {
	mu      sync.Mutex
	current *forwarding
	running sync.WaitGroup
}

// forwarding is the inbox and the outbox of one reading of the settings.
type forwarding struct {
	webhooks *inbox.Inbox
	requests sync.WaitGroup
	stop     func() // ends its outbox and its housekeeping
}

// replace hands new requests to next. The two outboxes overlap for a moment, as those of replicas do.
func (f *front) replace(next *forwarding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if former := f.current; former != nil {
		former.stop()
		f.running.Go(func() {
			former.requests.Wait()
			former.webhooks.Close()
		})
	}
	f.current = next
}

// close must come after the listener has closed.
func (f *front) close() {
	if f.current != nil {
		f.current.stop()
		f.current.webhooks.Close()
	}
	f.running.Wait()
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	current := f.current
	current.requests.Add(1)
	f.mu.Unlock()
	defer current.requests.Done()
	current.webhooks.ServeHTTP(w, r)
}
