-- +goose Up

ALTER TABLE hookmend_tokens ADD COLUMN viewer BOOLEAN NOT NULL DEFAULT FALSE; -- it may sign in to the console, only to look
