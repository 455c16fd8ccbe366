package main

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestASuggestedReconcileParsesBackToTheStoredPolicy(t *testing.T) {
	unusual := ledger.Policy{
		Window:          49*time.Hour + time.Second,
		Backoff:         90 * time.Second,
		MaxRedeliveries: 3,
		DownAfter:       2 * time.Hour,
		Filter: ledger.Filter{
			Events:        []string{"push", "issues.opened"},
			SkipEvents:    []string{"star"},
			MaxAges:       []ledger.MaxAge{{Event: "workflow_job", Age: 30 * time.Minute}, {Age: 48 * time.Hour}},
			FinalStatuses: []string{"403", "timeout"},
			Superseded:    "skip",
		},
	}
	for _, api := range []string{"http://127.0.0.1:1", "http://127.0.0.1:1/api/v3"} {
		for _, policy := range []ledger.Policy{unusual, reconciler.Defaults().Policy} {
			stored, err := json.Marshal(policy)
			want.NoError(t, err)
			hook := ledger.Hook{API: api, Kind: ledger.RepositoryHook, GitHubID: 7, Name: "acme/api", Policy: string(stored)}
			words := strings.Fields(view.RefOf(hook).Suggest("reconcile"))

			flags := newApp(io.Discard, io.Discard, nil).reconcileCommand().Flags()
			want.NoError(t, flags.Parse(words[1:]))
			environment := map[string]string{"GH_TOKEN": "made-up"}
			sources := config.Sources{Flags: flags, Getenv: func(name string) string { return environment[name] }}
			receivers, err := sources.Receivers(config.ForReconcile, nil)
			want.NoError(t, err)
			want.Equal(t, strings.Join(words, " "), receivers[0].Options.Policy, policy)
		}
	}
}
