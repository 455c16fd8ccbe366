-- +goose Up

-- This finds the rows that may overtake a failed one in their series, without reading those that wait for a retry.
CREATE INDEX hookmend_outbox_ready ON hookmend_outbox (destination, series, (CASE WHEN tried_at > 0 THEN 1 ELSE 0 END), (id + 0))
    WHERE state <> 'sent' AND state <> 'dead' AND series <> '' AND (due_at <= 0 OR woken);

ALTER TABLE hookmend_destinations ADD COLUMN resumed_at BIGINT NOT NULL DEFAULT 0; -- when a serve last started with it, or it was last resumed
