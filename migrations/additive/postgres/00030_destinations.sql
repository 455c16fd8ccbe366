-- How each destination is doing now. Its settings and secrets stay in the configuration.
CREATE TABLE hookmend_destinations (
    name          TEXT PRIMARY KEY,
    url_hash      TEXT NOT NULL DEFAULT '',  -- of the URL that its row in hookmend_holds applies to
    paused_at     BIGINT NOT NULL DEFAULT 0,
    succeeded_at  BIGINT NOT NULL DEFAULT 0,
    failing_since BIGINT NOT NULL DEFAULT 0, -- the first failure since anything got through
    failed_at     BIGINT NOT NULL DEFAULT 0,
    error         TEXT NOT NULL DEFAULT '',
    answer        TEXT NOT NULL DEFAULT ''   -- the start of the failed answer's body, redacted
);

-- The outbox rows that are finished without a 2xx. Their state is 'sent', since nothing is left to do.
CREATE TABLE hookmend_outbox_skips (
    outbox_id  BIGINT PRIMARY KEY,
    reason     TEXT NOT NULL,    -- 'superseded' or 'final'
    later_guid TEXT NOT NULL,    -- the event that superseded it
    code       INTEGER NOT NULL, -- the final answer, or 0 for a timeout
    at         BIGINT NOT NULL
);
CREATE INDEX hookmend_outbox_skips_time ON hookmend_outbox_skips (at);
