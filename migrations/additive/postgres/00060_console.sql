-- Why each receiver's last run failed. The receiver that flags alone describe has the empty name.
CREATE TABLE hookmend_run_errors (
    receiver TEXT PRIMARY KEY,
    ended_at BIGINT NOT NULL,
    message  TEXT NOT NULL
);

-- The tokens of hookmend_tokens that may sign in to the console.
CREATE TABLE hookmend_admin_tokens (
    hash TEXT PRIMARY KEY
);

-- Who is signed in to the console. Only the hash of a session's cookie is kept.
CREATE TABLE hookmend_sessions (
    hash       TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- What people have done in the console.
CREATE TABLE hookmend_actions (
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
CREATE INDEX hookmend_actions_started ON hookmend_actions (started_at);

CREATE TABLE hookmend_action_targets (
    action_id TEXT NOT NULL,
    guid      TEXT COLLATE "C" NOT NULL, -- or the id of a blind gap; empty for an application's own outbox row
    hook_id   BIGINT NOT NULL, -- the ledger's; zero if no pass knows the hook
    outbox_id BIGINT NOT NULL
);
CREATE INDEX hookmend_action_targets_action ON hookmend_action_targets (action_id);
CREATE INDEX hookmend_action_targets_guid ON hookmend_action_targets (guid);
