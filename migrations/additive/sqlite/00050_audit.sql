-- What the audit has seen happen in a hook's repositories, and whether a delivery of it was found.
CREATE TABLE hookmend_facts (
    guid            TEXT NOT NULL,   -- derived from what happened
    hook_id         BIGINT NOT NULL,
    repository_id   BIGINT NOT NULL,
    installation_id BIGINT NOT NULL, -- for an App's hook
    repository      TEXT NOT NULL,
    subject         TEXT NOT NULL,
    subject_key     TEXT NOT NULL,
    event           TEXT NOT NULL,
    action          TEXT NOT NULL,
    before_sha      TEXT NOT NULL,
    after_sha       TEXT NOT NULL,
    changed_at      BIGINT NOT NULL,
    attempt         BIGINT NOT NULL,
    pull_request    BOOLEAN NOT NULL,
    match_key       TEXT NOT NULL,
    happened_at     BIGINT NOT NULL,
    not_before      BIGINT NOT NULL,
    sequence        BIGINT NOT NULL,
    url             TEXT NOT NULL,
    actor           TEXT NOT NULL,
    forced          BOOLEAN NOT NULL,
    obstacle        TEXT NOT NULL,
    status          TEXT NOT NULL,
    other_guid      TEXT NOT NULL DEFAULT '',
    opened_at       BIGINT NOT NULL DEFAULT 0,
    closed_at       BIGINT NOT NULL DEFAULT 0,
    dismissed_at    BIGINT NOT NULL DEFAULT 0,
    note            TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (guid, hook_id)
);
CREATE INDEX hookmend_facts_status ON hookmend_facts (hook_id, status, repository_id, happened_at);
CREATE INDEX hookmend_facts_subject ON hookmend_facts (subject_key, happened_at);
CREATE INDEX hookmend_facts_delivery ON hookmend_facts (other_guid) WHERE other_guid <> '';
CREATE INDEX hookmend_facts_named ON hookmend_facts (happened_at) WHERE opened_at > 0;

-- What the audit remembers of a hook, and under repository_id 0 of the hook itself. The memory is JSON.
CREATE TABLE hookmend_audit_progress (
    hook_id       BIGINT NOT NULL,
    repository_id BIGINT NOT NULL,
    memory        TEXT NOT NULL,
    claimed_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (hook_id, repository_id)
);

-- The rebuilt events that the inbox has received, each with its original if that has arrived too. The ids are those of hookmend_events.
CREATE TABLE hookmend_rebuilt_events (
    event_id    BIGINT PRIMARY KEY,
    match_key   TEXT NOT NULL, -- what it shares with its original, including the hook and the repository
    changed_at  BIGINT NOT NULL, -- by the payload, in seconds
    original_id BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX hookmend_rebuilt_events_unpaired ON hookmend_rebuilt_events (match_key) WHERE original_id = 0;
CREATE INDEX hookmend_rebuilt_events_original ON hookmend_rebuilt_events (original_id) WHERE original_id > 0;
