-- +goose Up

-- From this format on, an event's body may be packed. SQLite needs no change for that.
