-- +goose Up

ALTER TABLE hookmend_subjects ADD COLUMN paths TEXT NOT NULL DEFAULT ''; -- of a push, as a JSON array; empty if unknown

-- The GUID of a newer event of the same pull request, which had arrived before this one was sent.
ALTER TABLE hookmend_deliveries ADD COLUMN sent_after TEXT NOT NULL DEFAULT '';
ALTER TABLE hookmend_outbox ADD COLUMN sent_after TEXT NOT NULL DEFAULT '';
CREATE INDEX hookmend_deliveries_sent_late ON hookmend_deliveries (sent_after) WHERE sent_after <> '';
CREATE INDEX hookmend_outbox_sent_late ON hookmend_outbox (sent_after) WHERE sent_after <> '';

-- Whether a notice has told that it was withheld. What was withheld before there were notices is no news.
ALTER TABLE hookmend_deliveries ADD COLUMN announced BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE hookmend_outbox ADD COLUMN announced BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE hookmend_facts ADD COLUMN announced BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE hookmend_deliveries SET announced = TRUE WHERE superseded_by <> '';
UPDATE hookmend_outbox SET announced = TRUE WHERE skipped_at > 0;
UPDATE hookmend_facts SET announced = TRUE WHERE status = 'superseded';
CREATE INDEX hookmend_outbox_withheld ON hookmend_outbox (announced, event) WHERE skip_reason = 'superseded';

-- The hooks and destinations about which a notice has gone in the last hour.
CREATE TABLE hookmend_notices (
    recipient  TEXT PRIMARY KEY, -- as in hookmend_marks
    at         BIGINT NOT NULL
);
