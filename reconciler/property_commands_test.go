package reconciler_test

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/ledger"
)

// This file plays what an operator does between the runs of TestThePromise.

func (p *player) playCommand(c command) {
	switch c {
	case dismissTwo:
		p.dismissTwo()
	case dismissGaps:
		p.dismissGaps()
	case dismissBefore:
		p.dismissBefore(time.Now().Add(-10 * time.Minute).Truncate(time.Second))
	case undoDismissals:
		p.undoDismissals()
	case retryDeadLetters, dropDeadLetters:
		p.inbox.clearDeadLetters(c == dropDeadLetters)
	}
	for _, r := range p.receivers {
		r.commands = append(r.commands, time.Now().UTC().Format(time.StampMilli)+"   "+string(c))
	}
}

func (p *player) dismiss(request act.DismissRequest) {
	_, err := act.Dismiss(p.T.Context(), p.Ledger, request, ledger.Now())
	p.Must(err)
}

func (p *player) undismiss(request act.DismissRequest) {
	_, err := act.Undismiss(p.T.Context(), p.Ledger, request, ledger.Now())
	p.Must(err)
}

func (p *player) dismissTwo() {
	for _, r := range p.receivers {
		unsettled, _ := p.survey(r)
		for _, e := range r.someEvents() {
			if _, found := unsettled[e.guid]; found {
				p.dismiss(act.DismissRequest{IDs: []string{e.guid}})
				e.isDismissed = true
			}
		}
	}
}

func (p *player) dismissGaps() {
	for _, r := range p.receivers {
		unsettled, standing := p.survey(r)
		r.dismissedBlind = append(r.dismissedBlind, standing.Blind...)
		for _, e := range r.events {
			e.isDismissed = e.isDismissed || unsettled[e.guid].GapKind() != ""
		}
	}
	p.dismiss(act.DismissRequest{AllGaps: true})
}

func (p *player) dismissBefore(before time.Time) {
	p.dismiss(act.DismissRequest{Before: before})
	p.dismissedBefore = append(p.dismissedBefore, before)
	for _, r := range p.receivers {
		for _, e := range r.events {
			e.isDismissed = e.isDismissed || e.at.Before(before)
		}
	}
}

func (p *player) undoDismissals() {
	for _, before := range slices.Backward(slices.Compact(p.dismissedBefore)) {
		p.undismiss(act.DismissRequest{Before: before})
	}
	p.dismissedBefore = nil
	p.undismiss(act.DismissRequest{AllGaps: true})
	for _, r := range p.receivers {
		unsettled, _ := p.survey(r)
		r.dismissedBlind = nil
		for _, e := range r.events {
			if _, found := unsettled[e.guid]; found && e.isDismissed {
				p.undismiss(act.DismissRequest{IDs: []string{e.guid}})
			}
			e.isDismissed = false
		}
	}
}
