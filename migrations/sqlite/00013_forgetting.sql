-- +goose Up

ALTER TABLE hookmend_hooks ADD COLUMN forgotten_at BIGINT NOT NULL DEFAULT 0; -- zero while the hook is wanted
ALTER TABLE hookmend_receivers ADD COLUMN forgotten_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_receivers ADD COLUMN in_file TEXT NOT NULL DEFAULT ''; -- the names of all the receivers of its file, with spaces between
ALTER TABLE hookmend_alerts ADD COLUMN addresses TEXT NOT NULL DEFAULT ''; -- a digest of each channel that was told
ALTER TABLE hookmend_alerts ADD COLUMN backlog BIGINT NOT NULL DEFAULT 0; -- what its hook was owed when it was last seen
ALTER TABLE hookmend_alerts ADD COLUMN seen_before_at BIGINT NOT NULL DEFAULT 0; -- the time before seen_at, for an alert about a run
