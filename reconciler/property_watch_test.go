package reconciler_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/reconciler"
)

// This file puts a watch into a scenario of TestThePromise, and holds the rules for the runs that it starts.

// longestWatch is the part of each pause that is watched, since looks are most of a scenario's cost.
const longestWatch = 135 * time.Second

// letPass plays the watch's runs one at a time, like any others.
func (p *player) letPass(length time.Duration) {
	end := time.Now().Add(length)
	defer func() { p.Wait(time.Until(end)) }()
	if p.watch == nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.T.Context(), min(length, longestWatch))
	defer cancel()
	cues, played := make(chan runPlan), make(chan struct{})
	go func() {
		defer close(cues)
		p.watch.Run(ctx, func(cue reconciler.Cue) {
			cues <- runPlan{cue: cue, cuedAt: time.Now()}
			<-played
		})
	}()
	for plan := range cues {
		p.playRun(plan)
		p.checkStates("a run on cue")
		played <- struct{}{}
	}
}

// checkCuesAreRare holds a hook to one pass on cue a minute, and to one knock of one request.
func (t *transcript) checkCuesAreRare() error {
	for _, areKnocks := range []bool{false, true} {
		runs := slices.DeleteFunc(slices.Clone(t.runs), func(run *playedRun) bool {
			return !run.cue.IsGiven() || !run.tookPart || run.cue.IsKnock() != areKnocks
		})
		for i, run := range runs {
			if requests := len(t.attempts.in(run)); areKnocks && requests > 1 {
				return fmt.Errorf("%s made %d requests", run, requests)
			}
			if i > 0 && run.cuedAt.Sub(runs[i-1].cuedAt) < time.Minute-2*time.Second {
				return fmt.Errorf("%s came too soon after %s", run, runs[i-1])
			}
		}
	}
	return nil
}
