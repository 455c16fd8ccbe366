-- A process of an earlier release may still be running. It would write rows that lack what later migrations add,
-- so each of its ways to do harm names a column that is now gone: taking a lease, settling a delivery, and storing an event or a payload.

-- +goose Up

ALTER TABLE hookmend_hooks RENAME COLUMN lease_holder TO leased_by;
ALTER TABLE hookmend_deliveries RENAME COLUMN settled_by TO proof;
ALTER TABLE hookmend_events RENAME COLUMN pull_request TO on_pull_request;
ALTER TABLE hookmend_payloads RENAME COLUMN repository TO repository_name;

UPDATE hookmend_hooks SET leased_by = '', lease_until = 0;
