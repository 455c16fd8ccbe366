-- +goose Up

-- Finds the point at which a recovery stopped, which jobs that went ahead of the rest do not move.
CREATE INDEX hookmend_deliveries_front ON hookmend_deliveries (hook_id, first_at, first_id)
    WHERE settled_at <> 0 AND redeliveries > 0 AND (event <> 'workflow_job' OR action <> 'queued');

-- The GUID of the push that has made up for a withheld one, or 'none' if there can be none.
ALTER TABLE hookmend_deliveries ADD COLUMN catch_up TEXT NOT NULL DEFAULT '';
ALTER TABLE hookmend_outbox ADD COLUMN catch_up TEXT NOT NULL DEFAULT '';
