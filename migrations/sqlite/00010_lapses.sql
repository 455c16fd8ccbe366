-- +goose Up

-- These find the deliveries whose state the clock has changed, without reading those whose time has yet to come.
CREATE INDEX hookmend_deliveries_gap_from ON hookmend_deliveries (gap_from, state, first_at) WHERE gap_from > 0;
CREATE INDEX hookmend_deliveries_skipped_from ON hookmend_deliveries (skipped_from, state, first_at) WHERE skipped_from > 0;
