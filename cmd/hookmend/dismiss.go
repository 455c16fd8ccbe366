package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

type dismissCommand struct {
	*app
	ids    []string
	gaps   bool
	before time.Time
	note   string
}

func (a *app) dismissCommand() *cobra.Command {
	d := &dismissCommand{app: a}
	cmd := &cobra.Command{
		Use:   "dismiss ID... | --gaps | --before TIME",
		Short: "Stop requests and alerts for deliveries or gaps",
		Long:  "Give up on deliveries or blind gaps: no more requests and no more alerts for them.\nAn ID is a GUID, on every hook that has it, or a blind gap's id from gaps.",
		Example: `  hookmend dismiss 72d3162e-cc78-11e3-81ab-4c9367dc0958 --note "built by hand"
  hookmend dismiss --gaps
  hookmend dismiss --before 2026-12-24`,
		RunE: func(cmd *cobra.Command, args []string) error {
			d.ids = parseIDs(args)
			if chosen := []bool{len(d.ids) > 0, d.gaps, !d.before.IsZero()}; len(slices.DeleteFunc(chosen, func(c bool) bool { return !c })) != 1 {
				return usagef("say what to dismiss, in one way: IDs, --gaps or --before TIME")
			}
			with := a.withExistingLedger
			if !d.before.IsZero() {
				with = a.withLedger // it may come before the first pass
			}
			return with(cmd.Context(), func(l *ledger.Ledger) error { return d.run(cmd.Context(), l) })
		},
	}
	cmd.Flags().BoolVar(&d.gaps, "gaps", false, "every open gap")
	cmd.Flags().Var(past(&d.before), "before", "everything older than this, on every hook, read yet or not")
	cmd.Flags().StringVar(&d.note, "note", "", "why; explain shows this `text`")
	return cmd
}

func (d *dismissCommand) run(ctx context.Context, l *ledger.Ledger) error {
	dismissal := ledger.Dismissal{Before: ledger.At(d.before), Note: text.Clean(d.note)}
	open, err := report.ReadGaps(ctx, l, ledger.Now())
	if err != nil {
		return err
	}
	for _, gap := range open.Gaps {
		if gap.Kind == ledger.Blind && (d.gaps || slices.Contains(d.ids, gap.ID)) {
			dismissal.BlindGaps = append(dismissal.BlindGaps, gap.Blind)
		} else if d.gaps {
			dismissal.Deliveries = append(dismissal.Deliveries, gap.Delivery.ID)
		}
	}
	deliveries, err := knownDeliveries(ctx, l, slices.DeleteFunc(d.ids, func(id string) bool {
		return slices.ContainsFunc(dismissal.BlindGaps, func(g ledger.BlindGap) bool { return g.ID() == id })
	}))
	if err != nil {
		return err
	}
	for _, delivery := range deliveries {
		if delivery.SettledAt == 0 && delivery.DismissedAt == 0 {
			dismissal.Deliveries = append(dismissal.Deliveries, delivery.ID)
		}
	}
	if err := l.Dismiss(ctx, dismissal, ledger.Now()); err != nil {
		return err
	}
	return d.print(dismissed{len(dismissal.Deliveries), len(dismissal.BlindGaps), dismissal.Before, d.before, l.String()})
}

type dismissed struct {
	Deliveries int         `json:"deliveries"`
	BlindGaps  int         `json:"blind_gaps"`
	Before     ledger.Time `json:"before"`
	typed      time.Time
	ledger     string
}

func (d dismissed) Text(p *report.Page) {
	if d.Before > 0 {
		p.Line("Dismissed everything older than %s, in the ledger %s.", d.typed.Format(report.TypedTime), d.ledger)
	} else {
		p.Line("Dismissed %s and %s.", text.Count(d.Deliveries, "delivery"), text.Count(d.BlindGaps, "blind gap"))
	}
}
