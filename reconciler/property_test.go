package reconciler_test

import (
	"flag"
	"testing"

	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/testkit/testworld"
)

// The same few scenarios are played every time. .ci/run plays more from a fresh seed, and so can you. A failure prints its seed.
//
//	go test ./reconciler -run TestThePromise -rapid.checks 500 -rapid.seed 0
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "10", "rapid.nofailfile": "true"} {
		err := flag.Set(name, value)
		if err != nil {
			panic(err)
		}
	}
}

// TestThePromise plays random scenarios, and holds what each hook's receiver saw to the rules in property_rules_test.go.
func TestThePromise(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := anyScenario.Draw(r, "scenario")
		var transcripts []*transcript
		played := t.Run("scenario", func(t *testing.T) {
			testworld.Run(t, func(w *world) { transcripts = play(w, s) })
		})
		if !played {
			r.Fatal("the scenario could not be played")
		}
		for _, hook := range transcripts {
			err := hook.check()
			if err != nil {
				r.Log(hook)
				r.Fatal(err)
			}
		}
	})
}
