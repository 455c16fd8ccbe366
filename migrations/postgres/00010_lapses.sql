-- +goose Up

-- Finds the deliveries whose state the clock has changed, without reading those whose time has yet to come.
CREATE INDEX hookmend_deliveries_lapses ON hookmend_deliveries (lapses_at, lapses_to, state, first_at) WHERE lapses_at > 0;
