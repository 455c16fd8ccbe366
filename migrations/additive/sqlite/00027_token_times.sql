-- When a token ends, and when it was last used. Zero is never.
-- The key is the hash, so a new token with an old one's name inherits nothing.
CREATE TABLE hookmend_token_times (
    hash         TEXT PRIMARY KEY,
    expires_at   BIGINT NOT NULL DEFAULT 0,
    last_used_at BIGINT NOT NULL DEFAULT 0
);
