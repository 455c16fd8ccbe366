package reconciler

import "github.com/hookmend/hookmend/ledger"

// A dry run is a real one on a throwaway copy of the ledger, whose plan is reported in place of being queued.

// rehearse moves the run onto a copy. The function that it returns deletes the copy.
func (r *run) rehearse() (func() error, error) {
	scratch, err := r.ledger.Scratch(r.lasting)
	if err != nil {
		return nil, err
	}
	r.scratch, r.ledger, r.options.RescueAfter = scratch, scratch.Ledger, Never
	return scratch.Close, nil
}

// borrowHook copies what a pass over the hook starts from.
func (p *pass) borrowHook() error {
	if p.run.scratch == nil {
		return nil
	}
	floor, _ := p.rules.floor(p.hook.Reading, ledger.Now())
	return p.run.scratch.CopyDeliveries(p.run.lasting, p.hook.ID, floor)
}

// borrow copies the deliveries that a page names, which would otherwise look new.
func (p *pass) borrow(guids []string) error {
	if p.run.scratch == nil {
		return nil
	}
	return p.run.scratch.CopyNamed(p.run.lasting, p.hook.ID, guids)
}
