-- What each payload that hookmend has seen is about. An empty subject records that it has none.
CREATE TABLE hookmend_subjects (
    guid         TEXT COLLATE "C" PRIMARY KEY,
    subject      TEXT NOT NULL,
    subject_key  TEXT COLLATE "C" NOT NULL, -- the subject with its repository in lower case
    repository   TEXT NOT NULL,
    event        TEXT NOT NULL,
    action       TEXT NOT NULL,
    before_sha   TEXT NOT NULL,
    after_sha    TEXT NOT NULL,
    changed_at   BIGINT NOT NULL, -- by the payload, in seconds
    attempt      BIGINT NOT NULL,
    state        TEXT NOT NULL,
    pull_request BOOLEAN NOT NULL,
    indexed_at   BIGINT NOT NULL
);
CREATE INDEX hookmend_subjects_subject ON hookmend_subjects (subject_key, changed_at) WHERE subject_key <> '';

-- What passes have found out about whether an unsettled delivery is superseded.
CREATE TABLE hookmend_superseded (
    hook_id      BIGINT NOT NULL,
    guid         TEXT NOT NULL,
    later_guid   TEXT NOT NULL DEFAULT '',   -- the later event that has arrived, if one is known
    detail_calls INTEGER NOT NULL DEFAULT 0, -- charged to this delivery
    PRIMARY KEY (hook_id, guid)
);

-- How passes have fared with replaying an expired delivery.
CREATE TABLE hookmend_replays (
    hook_id   BIGINT NOT NULL,
    guid      TEXT NOT NULL,
    refusals  INTEGER NOT NULL,
    timeouts  INTEGER NOT NULL,
    last_at   BIGINT NOT NULL,
    last_code INTEGER NOT NULL,
    PRIMARY KEY (hook_id, guid)
);
