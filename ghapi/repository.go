package ghapi

import (
	"context"
	"fmt"

	"github.com/hookmend/hookmend/internal/base/text"
)

// RepositoryName returns the OWNER/NAME of the repository with an id. It makes one call, which the App's own Client may not make.
func (c *Client) RepositoryName(ctx context.Context, id int64) (string, error) {
	const permission = "the credential needs the Metadata permission (read)"
	var repository repositoryJSON
	_, err := fetch(withoutRetries(ctx), c, query{path: fmt.Sprintf("repositories/%d", id), permission: permission}, &repository)
	if err == nil {
		err = repository.validate()
	}
	if err != nil {
		return "", text.PrefixError("look up the repository", err)
	}
	return text.Clean(repository.FullName), nil
}
