package audit

import (
	"context"
	"fmt"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Access is what the audit could read for a hook. It is tried in one repository of each installation.
type Access struct {
	Events       []string
	Refusals     []string
	Repositories int
}

// Check tries each kind of event that a hook subscribes to and the filter allows. It writes nothing.
func Check(ctx context.Context, credentials *ghapi.Credentials, hook ledger.Hook, filter reconciler.Filter, options Options) (Access, error) {
	const mostInstallations = 10
	found := &discovery{credentials: credentials, hook: hook}
	if err := found.run(ctx); err != nil {
		return Access{}, err
	}
	samples := map[int64]repositoryJSON{}
	for _, repository := range found.repositories {
		if _, isSampled := samples[repository.installationID]; !isSampled && len(samples) < mostInstallations {
			samples[repository.installationID] = repository
		}
	}
	access := Access{Refusals: found.refusals, Repositories: len(found.repositories)}
	for _, s := range source.All {
		isReadable := false
		for id, repository := range samples {
			if !(span{Events: found.settings[id].Events}).has(s.Event) || !wants(filter, s, options) {
				continue
			}
			client, err := repositoryClient(ctx, credentials, hook, id)
			if err == nil {
				err = s.Check(ctx, source.Repository{API: source.API{Client: client}, Name: repository.Name})
			}
			switch {
			case source.IsRefusal(err):
				access.Refusals = append(access.Refusals, refusalOf(s, repository.Name, err.Error()))
			case err != nil:
				return access, fmt.Errorf("try %s in %s: %w", s.Event, repository.Name, err)
			default:
				isReadable = true
			}
		}
		if isReadable {
			access.Events = append(access.Events, s.Event)
		}
	}
	return access, nil
}
