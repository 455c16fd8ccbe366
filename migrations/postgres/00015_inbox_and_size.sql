-- +goose Up
-- These describe the ledger itself, so only the row with no name has them.
ALTER TABLE hookmend_receivers ADD COLUMN inbox_first_started_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_receivers ADD COLUMN inbox_last_started_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_receivers ADD COLUMN measured_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_receivers ADD COLUMN measured_size BIGINT NOT NULL DEFAULT 0;

ALTER TABLE hookmend_hooks ADD COLUMN token_expires_at BIGINT NOT NULL DEFAULT 0; -- of the token that its passes use; zero for none
