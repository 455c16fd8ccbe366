-- +goose Up

-- For each hook or destination and each subject, the latest event that has arrived. It has its own copy of what the payload said, so it outlives pruning.
CREATE TABLE hookmend_marks (
    recipient   TEXT NOT NULL, -- 'hook ID' or 'destination NAME'
    name        TEXT NOT NULL,
    guid        TEXT NOT NULL,
    at          BIGINT NOT NULL, -- when the event was first sent
    subject     TEXT NOT NULL,
    event       TEXT NOT NULL,
    action      TEXT NOT NULL,
    before_sha  TEXT NOT NULL,
    after_sha   TEXT NOT NULL,
    changed_at  BIGINT NOT NULL, -- by the payload, in seconds
    attempt     BIGINT NOT NULL,
    state       TEXT NOT NULL,
    PRIMARY KEY (recipient, name)
) WITHOUT ROWID;
CREATE INDEX hookmend_marks_age ON hookmend_marks (recipient, at);

-- With this, a destination's marks outlast a change of the repository's name. Zero if unknown.
ALTER TABLE hookmend_subjects ADD COLUMN payload_repository_id BIGINT NOT NULL DEFAULT 0;

-- This follows a ref from one push to the next.
CREATE INDEX hookmend_subjects_link ON hookmend_subjects (subject_key, before_sha) WHERE before_sha <> '';

ALTER TABLE hookmend_deliveries ADD COLUMN marked BOOLEAN NOT NULL DEFAULT FALSE; -- it has arrived, and been compared with its mark
ALTER TABLE hookmend_deliveries ADD COLUMN unreadable_since BIGINT NOT NULL DEFAULT 0; -- when GitHub first refused its detail to a pass that needed it
ALTER TABLE hookmend_deliveries ADD COLUMN withheld_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_deliveries ADD COLUMN doubt TEXT NOT NULL DEFAULT ''; -- why the last pass could not tell whether it is superseded
CREATE INDEX hookmend_deliveries_arrived ON hookmend_deliveries (hook_id, repository_id, event, marked, first_at, first_id) WHERE proof <> '';

UPDATE hookmend_hooks SET policy = replace(policy, '"skip_superseded":true', '"superseded":"skip"');

-- An event that has lost its receipt withholds nothing.
UPDATE hookmend_deliveries SET superseded_by = '' WHERE superseded_by <> '' AND EXISTS (
    SELECT 1 FROM hookmend_deliveries later
    WHERE later.guid = hookmend_deliveries.superseded_by AND later.hook_id = hookmend_deliveries.hook_id AND later.settled_at = 0);
