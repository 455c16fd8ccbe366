-- +goose Up

LOCK TABLE hookmend_deliveries, hookmend_attempts, hookmend_superseded, hookmend_replays, hookmend_forward_notes, hookmend_responses;

-- Whether an unsettled delivery is superseded.
ALTER TABLE hookmend_deliveries ADD COLUMN superseded_by TEXT NOT NULL DEFAULT ''; -- the GUID of a later event that has arrived

-- How passes have fared with replaying it, once it has expired.
ALTER TABLE hookmend_deliveries ADD COLUMN replay_refusals INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hookmend_deliveries ADD COLUMN replay_timeouts INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hookmend_deliveries ADD COLUMN replayed_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_deliveries ADD COLUMN replay_code INTEGER NOT NULL DEFAULT 0;

-- How passes have fared with having it forwarded again from the inbox. This outlives its outbox rows.
ALTER TABLE hookmend_deliveries ADD COLUMN forward_destination TEXT NOT NULL DEFAULT '';
ALTER TABLE hookmend_deliveries ADD COLUMN forward_repeats INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hookmend_deliveries ADD COLUMN forward_own_repeats INTEGER NOT NULL DEFAULT 0; -- those that went while other deliveries were getting through
ALTER TABLE hookmend_deliveries ADD COLUMN forward_ending TEXT NOT NULL DEFAULT ''; -- how it was seen to end without a 2xx, if it was
ALTER TABLE hookmend_deliveries ADD COLUMN forward_ended_row BIGINT NOT NULL DEFAULT 0; -- when the outbox row that ended so was created

UPDATE hookmend_deliveries SET superseded_by = old.later_guid
FROM hookmend_superseded old WHERE old.guid = hookmend_deliveries.guid AND old.hook_id = hookmend_deliveries.hook_id;

UPDATE hookmend_deliveries
SET replay_refusals = old.refusals, replay_timeouts = old.timeouts, replayed_at = old.last_at, replay_code = old.last_code
FROM hookmend_replays old WHERE old.guid = hookmend_deliveries.guid AND old.hook_id = hookmend_deliveries.hook_id;

UPDATE hookmend_deliveries
SET forward_destination = old.destination, forward_repeats = old.repeats, forward_own_repeats = old.own_repeats,
    forward_ending = old.ending, forward_ended_row = old.ended_row
FROM hookmend_forward_notes old WHERE old.guid = hookmend_deliveries.guid AND old.hook_id = hookmend_deliveries.hook_id;

-- The start of what the receiver answered, redacted. It is known only where the payload was fetched.
ALTER TABLE hookmend_attempts ADD COLUMN response TEXT NOT NULL DEFAULT '';

UPDATE hookmend_attempts SET response = old.excerpt
FROM hookmend_responses old WHERE old.delivery_id = hookmend_attempts.delivery_id AND old.attempt_id = hookmend_attempts.id;

DROP TABLE hookmend_superseded;
DROP TABLE hookmend_replays;
DROP TABLE hookmend_forward_notes;
DROP TABLE hookmend_responses;
