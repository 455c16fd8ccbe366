-- What a hook's passes need to know about receipts, beyond their own flags.
CREATE TABLE hookmend_hook_receipts (
    hook_id              BIGINT PRIMARY KEY,
    source               TEXT NOT NULL DEFAULT '',  -- the receiver's own table that a pass last used
    used_at              BIGINT NOT NULL DEFAULT 0,
    unchecked_success_at BIGINT NOT NULL DEFAULT 0, -- the newest 2xx whose receipt the last pass could not look for
    url_changed_at       BIGINT NOT NULL DEFAULT 0
);
