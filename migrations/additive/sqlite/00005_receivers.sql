-- The receivers that a configuration file names. Their settings and secrets stay in the file.
CREATE TABLE hookmend_receivers (
    name         TEXT PRIMARY KEY,
    config_file  TEXT NOT NULL DEFAULT '',  -- the path as it was given
    added_at     BIGINT NOT NULL DEFAULT 0,
    ended_at     BIGINT NOT NULL DEFAULT 0, -- of its last run
    succeeded_at BIGINT NOT NULL DEFAULT 0
);

-- Which receiver a hook belongs to. A hook of no named receiver has no row.
CREATE TABLE hookmend_hook_receivers (
    hook_id  BIGINT PRIMARY KEY,
    receiver TEXT NOT NULL,
    read_at  BIGINT NOT NULL -- when that receiver claimed the hook, or last read its log
);
