package verifyapi

import (
	"context"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
)

// repository is where the audit's assumptions are tested. With err, nothing else is set.
type repository struct {
	path   string
	id     int64 // zero for a repository's own hook, all of whose rows are about it
	client *ghapi.Client
	err    error
}

// chooseRepository takes the hook's own repository, or else the one of the log's latest push.
func (r *reader) chooseRepository(ctx context.Context, log hookLog) repository {
	if r.hook.Owner.Repository != "" {
		return repository{path: r.hook.Owner.Path(), client: r.client}
	}
	i := slices.IndexFunc(log.rows, func(row ghapi.Attempt) bool { return row.Event == "push" && row.RepositoryID != 0 })
	if i < 0 {
		return repository{err: obstacle("the log has no push that would name a repository")}
	}
	row, client, err := log.rows[i], r.client, r.mayRead()
	if err == nil && r.hook.Owner.Account == "" {
		client, err = r.credentials.Installation(row.InstallationID)
	}
	if err != nil {
		return repository{err: err}
	}
	fullName, err := client.RepositoryName(ctx, row.RepositoryID)
	if err != nil {
		return repository{err: err}
	}
	account, name, _ := strings.Cut(fullName, "/")
	return repository{path: ghapi.Owner{Account: account, Repository: name}.Path(), id: row.RepositoryID, client: client}
}

// pushesIn returns the first attempts of the repository's pushes.
func (repo repository) pushesIn(log hookLog) []ghapi.Attempt {
	return slices.DeleteFunc(slices.Clone(log.rows), func(row ghapi.Attempt) bool {
		return row.Event != "push" || row.Redelivery || repo.id != 0 && row.RepositoryID != repo.id
	})
}
