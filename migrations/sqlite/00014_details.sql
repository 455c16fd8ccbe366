-- +goose Up

ALTER TABLE hookmend_deliveries ADD COLUMN detail_read BOOLEAN NOT NULL DEFAULT FALSE; -- its subject and the receiver's answer are stored
UPDATE hookmend_deliveries SET detail_read = TRUE WHERE id IN (SELECT delivery_id FROM hookmend_payloads);
CREATE INDEX hookmend_deliveries_unread ON hookmend_deliveries (hook_id, first_at, first_id) WHERE cause <> '' AND NOT detail_read;

-- The calls of this hour, for each credential whose quota GitHub does not state.
CREATE TABLE hookmend_quotas (
    credential  TEXT PRIMARY KEY, -- the API and who calls it, with no secret
    calls       BIGINT NOT NULL,
    resets_at   BIGINT NOT NULL
);
