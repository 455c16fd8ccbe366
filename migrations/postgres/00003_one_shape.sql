-- Brings every released ledger to one shape. Formats 1 and 2 may each have all of these tables, some or none.

-- +goose Up

DROP TABLE IF EXISTS hookmend_additive_migrations;
DROP TABLE IF EXISTS hookmend_subject_progress;
DROP INDEX IF EXISTS hookmend_deliveries_listed;
DROP INDEX IF EXISTS hookmend_deliveries_repository;
DROP INDEX IF EXISTS hookmend_deliveries_shape;

-- A build that was interrupted has left an index that has its name and cannot be used.
-- +goose StatementBegin
DO $$ DECLARE unusable REGCLASS; BEGIN
    FOR unusable IN
        SELECT indexrelid FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
        WHERE NOT indisvalid AND relname LIKE 'hookmend\_%' AND pg_table_is_visible(indexrelid)
    LOOP
        EXECUTE format('DROP INDEX %s', unusable);
    END LOOP;
END $$;
-- +goose StatementEnd

-- What a hook's passes need to know about receipts, beyond their own flags.
CREATE TABLE IF NOT EXISTS hookmend_hook_receipts (
    hook_id              BIGINT PRIMARY KEY,
    source               TEXT NOT NULL DEFAULT '',  -- the receiver's own table that a pass last used
    used_at              BIGINT NOT NULL DEFAULT 0,
    unchecked_success_at BIGINT NOT NULL DEFAULT 0, -- the newest 2xx whose receipt the last pass could not look for
    url_changed_at       BIGINT NOT NULL DEFAULT 0
);

-- The outbox rows that have had their one early try in the wait that ends at due_at.
CREATE TABLE IF NOT EXISTS hookmend_early_tries (
    due_at    BIGINT NOT NULL,
    outbox_id BIGINT NOT NULL,
    PRIMARY KEY (due_at, outbox_id)
);

-- Finds how far a hook's recovery has come: its youngest delivery that settled after a redelivery.
CREATE INDEX IF NOT EXISTS hookmend_deliveries_redelivered ON hookmend_deliveries (hook_id, first_at, first_id)
    WHERE settled_at <> 0 AND redeliveries > 0;

-- The receivers that a configuration file names. Their settings and secrets stay in the file.
CREATE TABLE IF NOT EXISTS hookmend_receivers (
    name         TEXT PRIMARY KEY,
    config_file  TEXT NOT NULL DEFAULT '',  -- the path as it was given
    added_at     BIGINT NOT NULL DEFAULT 0,
    ended_at     BIGINT NOT NULL DEFAULT 0, -- of its last run
    succeeded_at BIGINT NOT NULL DEFAULT 0
);

-- Which receiver a hook belongs to. A hook of no named receiver has no row.
CREATE TABLE IF NOT EXISTS hookmend_hook_receivers (
    hook_id  BIGINT PRIMARY KEY,
    receiver TEXT NOT NULL,
    read_at  BIGINT NOT NULL -- when that receiver claimed the hook, or last read its log
);

-- What each payload that hookmend has seen is about. An empty subject records that it has none.
CREATE TABLE IF NOT EXISTS hookmend_subjects (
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
CREATE INDEX IF NOT EXISTS hookmend_subjects_subject ON hookmend_subjects (subject_key, changed_at) WHERE subject_key <> '';

-- What passes have found out about whether an unsettled delivery is superseded.
CREATE TABLE IF NOT EXISTS hookmend_superseded (
    hook_id      BIGINT NOT NULL,
    guid         TEXT NOT NULL,
    later_guid   TEXT NOT NULL DEFAULT '',   -- the later event that has arrived, if one is known
    detail_calls INTEGER NOT NULL DEFAULT 0, -- charged to this delivery
    PRIMARY KEY (hook_id, guid)
);

-- How passes have fared with replaying an expired delivery.
CREATE TABLE IF NOT EXISTS hookmend_replays (
    hook_id   BIGINT NOT NULL,
    guid      TEXT NOT NULL,
    refusals  INTEGER NOT NULL,
    timeouts  INTEGER NOT NULL,
    last_at   BIGINT NOT NULL,
    last_code INTEGER NOT NULL,
    PRIMARY KEY (hook_id, guid)
);

-- Lists one repository's received events by time.
-- Queries that want the order of ids ask for lower(repository), which keeps them off this index.
CREATE INDEX IF NOT EXISTS hookmend_events_repository ON hookmend_events (upper(repository), received_at, id);

-- The names of repositories, since GitHub's log has only their ids.
CREATE TABLE IF NOT EXISTS hookmend_repositories (
    api             TEXT NOT NULL,
    id              BIGINT NOT NULL,
    name            TEXT NOT NULL DEFAULT '',  -- OWNER/NAME; empty while it is unknown
    installation_id BIGINT NOT NULL DEFAULT 0, -- whose token can ask for the name
    failed_at       BIGINT NOT NULL DEFAULT 0, -- when GitHub last did not give the name
    PRIMARY KEY (api, id)
);

-- The start of what a receiver answered to an attempt, redacted. It is known only where the payload was fetched.
CREATE TABLE IF NOT EXISTS hookmend_responses (
    delivery_id BIGINT NOT NULL,
    attempt_id  BIGINT NOT NULL,
    excerpt     TEXT NOT NULL,
    PRIMARY KEY (delivery_id, attempt_id)
);

-- Finds the checks of a commit, and tells whether a repository has ever sent a kind of event.
CREATE INDEX IF NOT EXISTS hookmend_subjects_commit ON hookmend_subjects (lower(repository), event, after_sha);

-- Finds the events of one repository, so that a reader of a quiet one does not go through all the others.
CREATE INDEX IF NOT EXISTS hookmend_events_repository_id ON hookmend_events ((lower(repository) COLLATE "C"), id);

-- When a token ends, and when it was last used. Zero is never.
-- The key is the hash, so a new token with an old one's name inherits nothing.
CREATE TABLE IF NOT EXISTS hookmend_token_times (
    hash         TEXT PRIMARY KEY,
    expires_at   BIGINT NOT NULL DEFAULT 0,
    last_used_at BIGINT NOT NULL DEFAULT 0
);

-- How each destination is doing now. Its settings and secrets stay in the configuration.
CREATE TABLE IF NOT EXISTS hookmend_destinations (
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
CREATE TABLE IF NOT EXISTS hookmend_outbox_skips (
    outbox_id  BIGINT PRIMARY KEY,
    reason     TEXT NOT NULL,    -- 'superseded' or 'final'
    later_guid TEXT NOT NULL,    -- the event that superseded it
    code       INTEGER NOT NULL, -- the final answer, or 0 for a timeout
    at         BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS hookmend_outbox_skips_time ON hookmend_outbox_skips (at);

-- What serve was last told about each destination, so that a command without its flags judges the destination alike.
CREATE TABLE IF NOT EXISTS hookmend_destination_settings (
    name          TEXT PRIMARY KEY,
    down_after_ms BIGINT NOT NULL
);

-- The filter that serve last ran each destination with, as JSON, for a resend that is not given the configuration file.
CREATE TABLE IF NOT EXISTS hookmend_destination_filters (
    destination TEXT PRIMARY KEY,
    filter      TEXT NOT NULL
);

-- What passes have noted about unsettled deliveries that the inbox holds. It outlives their outbox rows.
CREATE TABLE IF NOT EXISTS hookmend_forward_notes (
    hook_id     BIGINT NOT NULL,
    guid        TEXT NOT NULL,
    destination TEXT NOT NULL,
    repeats     INTEGER NOT NULL, -- how often a pass has had it forwarded again
    own_repeats INTEGER NOT NULL, -- those of them that went while other deliveries were getting through
    ending      TEXT NOT NULL,    -- 'filtered', 'superseded', 'final' or 'dead', if it was seen to end without a 2xx
    ended_row   BIGINT NOT NULL, -- when the outbox row that ended so was created; a later row outranks the ending
    PRIMARY KEY (hook_id, guid)
);

-- What the audit has seen happen in a hook's repositories, and whether a delivery of it was found.
CREATE TABLE IF NOT EXISTS hookmend_facts (
    guid            TEXT COLLATE "C" NOT NULL,   -- derived from what happened
    hook_id         BIGINT NOT NULL,
    repository_id   BIGINT NOT NULL,
    installation_id BIGINT NOT NULL, -- for an App's hook
    repository      TEXT NOT NULL,
    subject         TEXT NOT NULL,
    subject_key     TEXT COLLATE "C" NOT NULL,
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
    other_guid      TEXT COLLATE "C" NOT NULL DEFAULT '',
    opened_at       BIGINT NOT NULL DEFAULT 0,
    closed_at       BIGINT NOT NULL DEFAULT 0,
    dismissed_at    BIGINT NOT NULL DEFAULT 0,
    note            TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (guid, hook_id)
);
CREATE INDEX IF NOT EXISTS hookmend_facts_status ON hookmend_facts (hook_id, status, repository_id, happened_at);
CREATE INDEX IF NOT EXISTS hookmend_facts_subject ON hookmend_facts (subject_key, happened_at);
CREATE INDEX IF NOT EXISTS hookmend_facts_delivery ON hookmend_facts (other_guid) WHERE other_guid <> '';
CREATE INDEX IF NOT EXISTS hookmend_facts_named ON hookmend_facts (happened_at) WHERE opened_at > 0;

-- What the audit remembers of a hook, and under repository_id 0 of the hook itself. The memory is JSON.
CREATE TABLE IF NOT EXISTS hookmend_audit_progress (
    hook_id       BIGINT NOT NULL,
    repository_id BIGINT NOT NULL,
    memory        TEXT NOT NULL,
    claimed_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (hook_id, repository_id)
);

-- The rebuilt events that the inbox has received, each with its original if that has arrived too. The ids are those of hookmend_events.
CREATE TABLE IF NOT EXISTS hookmend_rebuilt_events (
    event_id    BIGINT PRIMARY KEY,
    match_key   TEXT COLLATE "C" NOT NULL, -- what it shares with its original, including the hook and the repository
    changed_at  BIGINT NOT NULL, -- by the payload, in seconds
    original_id BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS hookmend_rebuilt_events_unpaired ON hookmend_rebuilt_events (match_key) WHERE original_id = 0;
CREATE INDEX IF NOT EXISTS hookmend_rebuilt_events_original ON hookmend_rebuilt_events (original_id) WHERE original_id > 0;

-- The statement that inserts events calls this. That statement cannot see what was committed while it waited for its turn,
-- but a volatile function takes a new snapshot, and can.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION hookmend_awaits_original(match_keys TEXT[]) RETURNS BOOLEAN LANGUAGE plpgsql VOLATILE AS $$ BEGIN
    RETURN EXISTS (SELECT 1 FROM hookmend_rebuilt_events WHERE match_key = ANY (match_keys) AND original_id = 0);
END $$;
-- +goose StatementEnd

-- Why each receiver's last run failed. The receiver that flags alone describe has the empty name.
CREATE TABLE IF NOT EXISTS hookmend_run_errors (
    receiver TEXT PRIMARY KEY,
    ended_at BIGINT NOT NULL,
    message  TEXT NOT NULL
);

-- The tokens of hookmend_tokens that may sign in to the console.
CREATE TABLE IF NOT EXISTS hookmend_admin_tokens (
    hash TEXT PRIMARY KEY
);

-- Who is signed in to the console. Only the hash of a session's cookie is kept.
CREATE TABLE IF NOT EXISTS hookmend_sessions (
    hash       TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- What people have done in the console.
CREATE TABLE IF NOT EXISTS hookmend_actions (
    id          TEXT PRIMARY KEY,
    kind        TEXT NOT NULL,
    actor       TEXT NOT NULL,
    filter      TEXT NOT NULL, -- the query of the URL that chose the targets
    destination TEXT NOT NULL,
    note        TEXT NOT NULL,
    targets     BIGINT NOT NULL,
    started_at  BIGINT NOT NULL,
    alive_at    BIGINT NOT NULL, -- its process renews this while it runs
    stopped_by  TEXT NOT NULL DEFAULT '',
    ended_at    BIGINT NOT NULL DEFAULT 0,
    changed     BIGINT NOT NULL DEFAULT 0,
    missed      BIGINT NOT NULL DEFAULT 0, -- the targets that it sends straight to a receiver, and that had not got through when it ended
    error       TEXT NOT NULL DEFAULT ''
);
CREATE INDEX IF NOT EXISTS hookmend_actions_started ON hookmend_actions (started_at);

CREATE TABLE IF NOT EXISTS hookmend_action_targets (
    action_id TEXT NOT NULL,
    guid      TEXT COLLATE "C" NOT NULL, -- or the id of a blind gap; empty for an application's own outbox row
    hook_id   BIGINT NOT NULL, -- the ledger's; zero if no pass knows the hook
    outbox_id BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS hookmend_action_targets_action ON hookmend_action_targets (action_id);
CREATE INDEX IF NOT EXISTS hookmend_action_targets_guid ON hookmend_action_targets (guid);

-- The outbox comes last, because an application's INSERT waits from its first index until the commit.

-- Finds the rows that failed lately and wait for their next try, without reading the rest of a destination's backlog.
CREATE INDEX IF NOT EXISTS hookmend_outbox_tried ON hookmend_outbox (destination, tried_at)
    WHERE state <> 'sent' AND state <> 'dead' AND due_at > 1 AND NOT woken;

-- Sorts a destination's unsent rows by whether they may go, so that a claim reads only those that may.
-- The odd forms of the state and the id keep both planners from answering a claim with any other index.
CREATE INDEX IF NOT EXISTS hookmend_outbox_lane ON hookmend_outbox (destination, (CASE WHEN woken THEN 1 ELSE due_at END), (id + 0))
    WHERE state <> 'sent' AND state <> 'dead';

-- Finds the row whose turn it is in a series: the one that is claimed, or else the oldest.
CREATE INDEX IF NOT EXISTS hookmend_outbox_turn ON hookmend_outbox (destination, series, (held_until = 0), id)
    WHERE state <> 'sent' AND state <> 'dead' AND series <> '';
