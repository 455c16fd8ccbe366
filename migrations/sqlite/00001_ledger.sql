-- Times are milliseconds since 1970, and 0 means never.

-- +goose Up

-- Of two processes that run one migration together, this index rolls the second back.
CREATE UNIQUE INDEX hookmend_migrations_once ON hookmend_migrations (version_id);

CREATE TABLE hookmend_hooks (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    api             TEXT NOT NULL,
    kind            TEXT NOT NULL,
    github_id       BIGINT NOT NULL,
    name            TEXT NOT NULL,
    url             TEXT NOT NULL,
    content_type    TEXT NOT NULL,
    found_by        TEXT NOT NULL,
    policy          TEXT NOT NULL DEFAULT '',
    reading         TEXT NOT NULL DEFAULT '{}',
    read_at         BIGINT NOT NULL DEFAULT 0,
    passed_at       BIGINT NOT NULL DEFAULT 0,
    trouble         TEXT NOT NULL DEFAULT '',
    trouble_detail  TEXT NOT NULL DEFAULT '',
    trouble_since   BIGINT NOT NULL DEFAULT 0,
    gone_at         BIGINT NOT NULL DEFAULT 0,
    proven_receipts TEXT NOT NULL DEFAULT '',
    pruned_before   BIGINT NOT NULL DEFAULT 0,
    recovered       BIGINT NOT NULL DEFAULT 0,
    lease_holder    TEXT NOT NULL DEFAULT '',
    lease_until     BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT hookmend_hooks_identity UNIQUE (api, kind, github_id)
);

CREATE TABLE hookmend_deliveries (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    hook_id       BIGINT NOT NULL,
    guid          TEXT NOT NULL,
    event         TEXT NOT NULL,
    action        TEXT NOT NULL,
    repository_id BIGINT NOT NULL,
    attempt_id    BIGINT NOT NULL,
    first_id      BIGINT NOT NULL,
    first_at      BIGINT NOT NULL,
    first_read    BOOLEAN NOT NULL,
    last_at       BIGINT NOT NULL,
    ok_at         BIGINT NOT NULL,
    redeliveries  INTEGER NOT NULL,
    cause         TEXT NOT NULL,
    missing       BOOLEAN NOT NULL,
    settled_at    BIGINT NOT NULL,
    settled_by    TEXT NOT NULL,
    reopened_at   BIGINT NOT NULL DEFAULT 0,
    requests      INTEGER NOT NULL DEFAULT 0,
    refusals      INTEGER NOT NULL DEFAULT 0,
    requested_at  BIGINT NOT NULL DEFAULT 0,
    gap           TEXT NOT NULL DEFAULT '',
    gap_at        BIGINT NOT NULL DEFAULT 0,
    dismissed_at  BIGINT NOT NULL DEFAULT 0,
    note          TEXT NOT NULL DEFAULT '',
    saved         BOOLEAN NOT NULL DEFAULT FALSE,
    rescue_tries  INTEGER NOT NULL DEFAULT 0,
    rescue_at     BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT hookmend_deliveries_identity UNIQUE (guid, hook_id)
);
CREATE INDEX hookmend_deliveries_settled ON hookmend_deliveries (hook_id, settled_at, first_at, first_id);
CREATE INDEX hookmend_deliveries_troubled ON hookmend_deliveries (hook_id, first_at) WHERE cause <> '';

CREATE TABLE hookmend_attempts (
    delivery_id BIGINT NOT NULL,
    id          BIGINT NOT NULL,
    at          BIGINT NOT NULL,
    redelivery  BOOLEAN NOT NULL,
    code        INTEGER NOT NULL,
    status      TEXT NOT NULL,
    PRIMARY KEY (delivery_id, id)
) WITHOUT ROWID;

CREATE TABLE hookmend_requests (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    delivery_id  BIGINT NOT NULL,
    at           BIGINT NOT NULL,
    redeliveries INTEGER NOT NULL,
    answer       TEXT NOT NULL,
    message      TEXT NOT NULL
);
CREATE INDEX hookmend_requests_delivery ON hookmend_requests (delivery_id);

CREATE TABLE hookmend_blind_gaps (
    hook_id      BIGINT NOT NULL,
    from_at      BIGINT NOT NULL,
    to_at        BIGINT NOT NULL,
    opened_at    BIGINT NOT NULL,
    dismissed_at BIGINT NOT NULL DEFAULT 0,
    note         TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (hook_id, from_at),
    CONSTRAINT hookmend_blind_gaps_forward CHECK (from_at < to_at)
);

CREATE TABLE hookmend_dismissals (
    before_at    BIGINT PRIMARY KEY,
    dismissed_at BIGINT NOT NULL,
    note         TEXT NOT NULL
);

CREATE TABLE hookmend_listings (
    name       TEXT PRIMARY KEY,
    etag       TEXT NOT NULL,
    result     TEXT NOT NULL,
    checked_at BIGINT NOT NULL
);

CREATE TABLE hookmend_payloads (
    delivery_id BIGINT PRIMARY KEY,
    repository  TEXT NOT NULL,
    headers     TEXT NOT NULL,
    body        BLOB NOT NULL
);

CREATE TABLE hookmend_events (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    source       TEXT NOT NULL,
    guid         TEXT NOT NULL,
    hook_id      BIGINT NOT NULL,
    event        TEXT NOT NULL,
    action       TEXT NOT NULL,
    repository   TEXT NOT NULL,
    sender       TEXT NOT NULL,
    pull_request BOOLEAN NOT NULL,
    size         BIGINT NOT NULL,
    received_at  BIGINT NOT NULL,
    pruned       BOOLEAN NOT NULL DEFAULT FALSE,
    headers      TEXT NOT NULL,
    body         BLOB,
    CONSTRAINT hookmend_events_identity UNIQUE (guid, source)
);
CREATE INDEX hookmend_events_source ON hookmend_events (source, received_at);
CREATE INDEX hookmend_events_age ON hookmend_events (pruned, received_at);

CREATE TABLE hookmend_tokens (
    name         TEXT PRIMARY KEY,
    hash         TEXT NOT NULL,
    owner        BOOLEAN NOT NULL,
    repositories TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    CONSTRAINT hookmend_tokens_hash UNIQUE (hash)
);

-- Applications insert destination, event and body. Every other column has a default.
CREATE TABLE hookmend_outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    destination TEXT NOT NULL,
    event       TEXT NOT NULL,
    body        TEXT NOT NULL DEFAULT '',
    event_id    TEXT NOT NULL DEFAULT (lower(hex(randomblob(16)))),
    receipt_id  BIGINT NOT NULL DEFAULT 0,
    series      TEXT NOT NULL DEFAULT '',
    created_at  BIGINT NOT NULL DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)),
    state       TEXT NOT NULL DEFAULT 'unsent',
    step        INTEGER NOT NULL DEFAULT 0,
    due_at      BIGINT NOT NULL DEFAULT 0,
    woken       BOOLEAN NOT NULL DEFAULT FALSE,
    held_until  BIGINT NOT NULL DEFAULT 0,
    tried_at    BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT hookmend_outbox_state CHECK (state IN ('unsent', 'sent', 'dead'))
);
CREATE INDEX hookmend_outbox_unsent ON hookmend_outbox (destination, id) WHERE state = 'unsent';
CREATE INDEX hookmend_outbox_dead ON hookmend_outbox (destination, id) WHERE state = 'dead';
CREATE INDEX hookmend_outbox_series ON hookmend_outbox (series, id) WHERE state = 'unsent' AND series <> '';
CREATE INDEX hookmend_outbox_receipt ON hookmend_outbox (receipt_id) WHERE receipt_id > 0;

CREATE TABLE hookmend_tries (
    outbox_id   BIGINT NOT NULL,
    destination TEXT NOT NULL,
    at          BIGINT NOT NULL,
    code        INTEGER NOT NULL,
    duration_ms BIGINT NOT NULL,
    error       TEXT NOT NULL
);
CREATE INDEX hookmend_tries_row ON hookmend_tries (outbox_id);
CREATE INDEX hookmend_tries_time ON hookmend_tries (at);

-- What a destination has asked for with Retry-After, which binds every relay.
CREATE TABLE hookmend_holds (
    destination TEXT PRIMARY KEY,
    held_until  BIGINT NOT NULL
);

CREATE TABLE hookmend_alerts (
    subject    TEXT NOT NULL,
    name       TEXT NOT NULL,
    kind       TEXT NOT NULL,
    incident   TEXT NOT NULL,
    channels   TEXT NOT NULL,
    cause      TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    news_at    BIGINT NOT NULL,
    repeats    INTEGER NOT NULL,
    seen_at    BIGINT NOT NULL,
    seen_with  TEXT NOT NULL,
    PRIMARY KEY (subject, kind)
);

-- One row.
CREATE TABLE hookmend_runs (
    ended_at     BIGINT NOT NULL,
    succeeded_at BIGINT NOT NULL,
    quota_left   BIGINT NOT NULL
);
INSERT INTO hookmend_runs VALUES (0, 0, -1);
