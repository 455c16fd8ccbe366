package ghapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Tip is where a branch or a tag is now. It is zero if GitHub shows no such ref, which can also mean that the credential may not see it.
type Tip struct {
	Commit string
	// IsDeleted is set if the repository is known to lack the ref.
	IsDeleted bool
}

type refJSON struct {
	Ref    string `json:"ref"`
	Object struct {
		SHA string `json:"sha"`
	} `json:"object"`
}

func (r refJSON) validate() error { return require(r.Object.SHA != "", "a ref has no commit") }

// Tip reads a ref, such as refs/heads/main, of OWNER/NAME. With confirmDeletion, it makes a second call to tell a deleted ref from a hidden one.
func (c *Client) Tip(ctx context.Context, repository, ref string, confirmDeletion bool) (Tip, error) {
	const permission = "the credential needs the Contents permission (read)"
	name := strings.ReplaceAll(url.PathEscape(strings.TrimPrefix(ref, "refs/")), "%2F", "/")
	found, _, err := read[refJSON](ctx, c, query{path: "repos/" + repository + "/git/ref/" + name, permission: permission})
	if refused, isRefusal := errors.AsType[*Error](err); !isRefusal || refused.Status != http.StatusNotFound {
		return Tip{Commit: found.Object.SHA}, err
	}
	if !confirmDeletion {
		return Tip{}, nil
	}
	similar, _, err := read[rows[refJSON]](ctx, c, query{path: "repos/" + repository + "/git/matching-refs/" + name, permission: permission})
	return Tip{IsDeleted: err == nil && !slices.ContainsFunc(similar, func(other refJSON) bool { return other.Ref == ref })}, err
}
