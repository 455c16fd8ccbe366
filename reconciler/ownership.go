package reconciler

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// role is what a run may do with one hook.
type role int

const (
	owner    role = iota // the run defines the hook's policy, health and retention
	byHand               // it sends and records attempts, and changes nothing else
	outsider             // it leaves the hook alone
)

// access is a run's role for one hook. refusal is set if an outsider has selected another receiver's hook.
type access struct {
	role    role
	refusal error
}

// claims reports whether the run takes its hooks for a named receiver.
func (r Receiver) claims() bool { return r.Name != "" && !r.ByHand }

// accessTo decides the run's role for a hook. It holds for certain only while the run has the hook's lease.
func (r *run) accessTo(hook ledger.Hook, presence presence) (access, error) {
	receiver := r.options.Receiver
	given := access{role: owner}
	if receiver.ByHand {
		given.role = byHand
	}
	now := r.clock.now()
	switch {
	case hook.Receiver == receiver.Name:
		return given, nil
	case hook.Receiver == "" && (presence == listed || now.Sub(hook.PassedAt) >= ledger.ClaimLifetime):
		return given, nil
	case receiver.Name != "" && presence != listed:
		// Without GitHub's list, a scope may seem to take in a hook that others are looking after.
		return access{role: outsider}, nil
	}

	freeAt := hook.FreeAt()
	isFree := now >= freeAt && !r.clock.isWrong()
	switch {
	case receiver.Name == "" && (!isFree || presence != listed || r.options.Narrow()):
		return access{role: byHand}, nil
	case isFree:
		return given, nil
	}
	refusal := fmt.Errorf("it belongs to receiver %s, so receiver %s left it alone: %s", hook.Receiver, receiver.Name, hook.ClaimAdvice())
	return access{role: outsider, refusal: refusal}, nil
}

// registerReceiver records a named receiver and its file. The first release would mishandle its hooks, so it is shut out first.
func (r *run) registerReceiver() error {
	receiver := r.options.Receiver
	if !receiver.claims() || r.options.DryRun {
		return nil
	}
	if err := r.requireNewFormat("named receivers"); err != nil {
		return err
	}
	return sqldb.Of(r.ledger).Write(r.uncancelledCtx, func(q sqldb.Querier) error { return saveReceiver(q, receiver, r.clock.now()) })
}

func saveReceiver(q sqldb.Querier, receiver Receiver, now ledger.Time) error {
	return q.Exec(`
		INSERT INTO hookmend_receivers AS r (name, config_file, added_at) VALUES (?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET config_file = excluded.config_file WHERE r.config_file <> excluded.config_file`,
		receiver.Name, receiver.ConfigFile, now)
}

func (p *pass) takesPart() bool { return p.access.role != outsider }

// takeRole settles the pass's role, now that it has the lease. An owner takes the hook over from whoever had it.
func (p *pass) takeRole() error {
	// Until the role is known, the pass must redefine nothing.
	p.record.byHand = true
	decided, err := p.run.accessTo(p.record.hook, p.presence)
	if err != nil {
		return err
	}
	p.access = decided
	if decided.role != owner {
		return nil
	}
	if receiver := p.run.options.Receiver; p.record.hook.Receiver != receiver.Name {
		if err := p.record.moveTo(receiver); err != nil {
			return err
		}
	}
	p.record.byHand = false
	return nil
}

// moveTo gives the hook to a receiver. With no name, it then belongs to none.
func (r *hookRecord) moveTo(receiver Receiver) error {
	err := sqldb.Of(r.ledger).Write(r.ctx, func(q sqldb.Querier) error {
		return q.Exec(`UPDATE hookmend_hooks SET receiver = ?, claimed_at = ? WHERE id = ?`, receiver.Name, r.clock.now(), r.hook.ID)
	})
	if err != nil {
		return err
	}
	r.hook.Receiver = receiver.Name
	r.hook.ConfigFile = receiver.ConfigFile
	return nil
}

// renewClaims records which of its hooks a named receiver has read in this run.
func (r *run) renewClaims(ctx context.Context, passes []*pass) error {
	receiver := r.options.Receiver
	if !receiver.claims() || r.clock.isWrong() {
		return nil
	}
	read := where(passes, func(p *pass) bool { return p.result.read.reached })
	for batch := range slices.Chunk(hookIDsOf(read), sqldb.BatchSize) {
		err := sqldb.Of(r.ledger).Exec(ctx, `UPDATE hookmend_hooks SET claimed_at = ? WHERE receiver = ? AND id IN (?)`,
			r.clock.now(), receiver.Name, batch)
		if err != nil {
			return err
		}
	}
	return nil
}

func hookIDsOf(passes []*pass) []int64 {
	ids := make([]int64, len(passes))
	for i, p := range passes {
		ids[i] = p.record.hook.ID
	}
	return ids
}
