package sqldb

import (
	"context"
	"errors"
	"log/slog"
)

// ErrNewTable is never returned. It goes with its last caller.
var ErrNewTable = errors.New("unused")

// RequireNewFormat does nothing. It goes with its last caller.
func (*DB) RequireNewFormat(context.Context, *slog.Logger, string) error { return nil }

// MissingIndexes finds none. It goes with its last caller.
func (*DB) MissingIndexes(context.Context) ([]string, error) { return nil, nil }
