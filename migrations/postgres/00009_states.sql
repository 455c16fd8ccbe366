-- A delivery's state is stored. This sets it for the settled ones, and a later migration asks the rules about the rest.

-- +goose Up

-- Most rows of a large ledger were delivered, so with this default they need no write.
ALTER TABLE hookmend_deliveries ADD COLUMN state TEXT NOT NULL DEFAULT 'delivered';
-- From these times on it is a gap, or skipped, even if nothing is written.
ALTER TABLE hookmend_deliveries ADD COLUMN gap_from BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_deliveries ADD COLUMN skipped_from BIGINT NOT NULL DEFAULT 0;
-- When GitHub drops an unsettled delivery; 0 if GitHub cannot help, or need not.
ALTER TABLE hookmend_deliveries ADD COLUMN redeliverable_until BIGINT NOT NULL DEFAULT 0;

-- Above zero while a change to the whole hook has yet to reach its deliveries' states.
ALTER TABLE hookmend_hooks ADD COLUMN outdated_states INTEGER NOT NULL DEFAULT 0;

UPDATE hookmend_deliveries SET state = CASE WHEN settled_at = 0 THEN 'pending' ELSE 'recovered' END
WHERE settled_at = 0 OR requests > refusals OR proof = 'replay';

CREATE INDEX hookmend_deliveries_state ON hookmend_deliveries (state, first_at, first_id, id);
CREATE INDEX hookmend_deliveries_repository ON hookmend_deliveries (repository_id, state, first_at, first_id, id);

-- Counts each hook's unsettled deliveries without reading their rows.
CREATE INDEX hookmend_deliveries_owed ON hookmend_deliveries (hook_id, state, first_at, gap_from, skipped_from, redeliverable_until)
    WHERE proof = '';

-- Finds the deliveries whose state changes when a later event loses its receipt, or regains it.
CREATE INDEX hookmend_deliveries_superseded ON hookmend_deliveries (superseded_by) WHERE superseded_by <> '';
