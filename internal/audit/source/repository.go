package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
)

// ErrQuotaLow means that a call was not made, because what is left of the quota is for redelivery.
var ErrQuotaLow = errors.New("what is left of the quota is kept for redelivery")

// API reads from GitHub.
type API struct {
	Client *ghapi.Client
	// Yields is set for work that nobody is waiting for. It stops when the quota is low.
	Yields bool
}

// Spare returns ErrQuotaLow if no more calls should be made.
func (a API) Spare() error {
	if a.Yields && a.Client.Usage().Low {
		return ErrQuotaLow
	}
	return nil
}

// Get reads a path into result, unless etag still holds.
func Get[T any](ctx context.Context, api API, path, etag string, result *T) (ghapi.Document, error) {
	if err := api.Spare(); err != nil {
		return ghapi.Document{}, err
	}
	document, err := api.Client.Get(ctx, path, etag)
	if err != nil || document.Unchanged {
		return document, err
	}
	if json.Unmarshal(document.JSON, result) != nil {
		return document, errors.New("GitHub's answer has the wrong shape: check any proxy, and --api-url")
	}
	return document, nil
}

// Repository is where things happen.
type Repository struct {
	API
	ID             int64
	Name           string // OWNER/NAME, already known to be safe in a path
	Page           string // the URL of its page on GitHub
	InstallationID int64  // for an App's hook
}

func (r Repository) path(format string, args ...any) string {
	return "repos/" + r.Name + fmt.Sprintf(format, args...)
}

// read returns what is at a path below a repository.
func read[T any](ctx context.Context, r Repository, format string, args ...any) (result T, err error) {
	_, err = Get(ctx, r.API, r.path(format, args...), "", &result)
	return result, err
}

func hasStatus(err error, statuses ...int) bool {
	refused, isRefusal := errors.AsType[*ghapi.Error](err)
	return isRefusal && slices.Contains(statuses, refused.Status)
}

// IsRefusal reports whether GitHub will not show something: a permission is missing, or the feature is turned off.
func IsRefusal(err error) bool {
	return hasStatus(err, http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusGone, http.StatusUnavailableForLegalReasons)
}

// isGone is for one thing in a repository that can be read. A commit that is gone is a 422.
func isGone(err error) bool {
	return hasStatus(err, http.StatusNotFound, http.StatusGone, http.StatusUnprocessableEntity)
}

// Check makes one small call, to see whether the credential may read what a source needs.
func (s *Source) Check(ctx context.Context, r Repository) error {
	_, err := read[json.RawMessage](ctx, r, "%s?per_page=1", s.probe)
	return err
}
