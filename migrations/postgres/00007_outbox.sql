-- Applications insert into the outbox, and wait while this runs. So it rewrites no table, and shares its transaction with no large one.

-- +goose Up

LOCK TABLE hookmend_outbox, hookmend_destinations, hookmend_outbox_skips, hookmend_early_tries, hookmend_holds, hookmend_destination_settings, hookmend_destination_filters;

-- A row that is finished without a 2xx has the state 'sent', since nothing is left to do, and a reason.
ALTER TABLE hookmend_outbox ADD COLUMN skip_reason TEXT NOT NULL DEFAULT ''; -- 'superseded', 'final' or 'twin'
ALTER TABLE hookmend_outbox ADD COLUMN skipped_for TEXT NOT NULL DEFAULT ''; -- the GUID of the later event, or of the twin
ALTER TABLE hookmend_outbox ADD COLUMN skip_code INTEGER NOT NULL DEFAULT 0; -- the final answer, or 0 for a timeout
ALTER TABLE hookmend_outbox ADD COLUMN skipped_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_outbox ADD COLUMN early_try_for BIGINT NOT NULL DEFAULT 0; -- the due_at of the last wait in which it had its one early try

UPDATE hookmend_outbox SET skip_reason = old.reason, skipped_for = old.later_guid, skip_code = old.code, skipped_at = old.at
FROM hookmend_outbox_skips old WHERE old.outbox_id = hookmend_outbox.id;

UPDATE hookmend_outbox SET early_try_for = old.due_at
FROM hookmend_early_tries old WHERE old.outbox_id = hookmend_outbox.id AND old.due_at = hookmend_outbox.due_at;

CREATE INDEX hookmend_outbox_skipped ON hookmend_outbox (skipped_at) WHERE skipped_at > 0;

-- Turns in a series are found with hookmend_outbox_turn, so nothing reads this one.
DROP INDEX hookmend_outbox_series;

ALTER TABLE hookmend_destinations ADD COLUMN held_until BIGINT NOT NULL DEFAULT 0; -- what it has asked for with Retry-After, which binds every relay
ALTER TABLE hookmend_destinations ADD COLUMN down_after_ms BIGINT NOT NULL DEFAULT 0; -- as serve was last told; 0 if no serve has had it
ALTER TABLE hookmend_destinations ADD COLUMN event_filter TEXT NOT NULL DEFAULT ''; -- as serve was last told, in JSON, for a resend without the file

INSERT INTO hookmend_destinations (name, held_until) SELECT destination, held_until FROM hookmend_holds WHERE TRUE
ON CONFLICT (name) DO UPDATE SET held_until = excluded.held_until;

INSERT INTO hookmend_destinations (name, down_after_ms) SELECT name, down_after_ms FROM hookmend_destination_settings WHERE TRUE
ON CONFLICT (name) DO UPDATE SET down_after_ms = excluded.down_after_ms;

INSERT INTO hookmend_destinations (name, event_filter) SELECT destination, old.filter FROM hookmend_destination_filters old WHERE TRUE
ON CONFLICT (name) DO UPDATE SET event_filter = excluded.event_filter;

DROP TABLE hookmend_outbox_skips;
DROP TABLE hookmend_early_tries;
DROP TABLE hookmend_holds;
DROP TABLE hookmend_destination_settings;
DROP TABLE hookmend_destination_filters;
