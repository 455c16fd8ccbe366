-- +goose Up

LOCK TABLE hookmend_tokens, hookmend_token_times, hookmend_admin_tokens;

-- The first release would honour a token that has expired. Without the column owner, it honours none.
ALTER TABLE hookmend_tokens RENAME COLUMN owner TO sees_everything;

ALTER TABLE hookmend_tokens ADD COLUMN admin BOOLEAN NOT NULL DEFAULT FALSE; -- it may sign in to the console
ALTER TABLE hookmend_tokens ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_tokens ADD COLUMN last_used_at BIGINT NOT NULL DEFAULT 0;

UPDATE hookmend_tokens SET admin = TRUE WHERE hash IN (SELECT hash FROM hookmend_admin_tokens);

UPDATE hookmend_tokens SET expires_at = old.expires_at, last_used_at = old.last_used_at
FROM hookmend_token_times old WHERE old.hash = hookmend_tokens.hash;

DROP TABLE hookmend_token_times;
DROP TABLE hookmend_admin_tokens;
