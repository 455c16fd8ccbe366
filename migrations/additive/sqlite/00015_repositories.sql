-- The names of repositories, since GitHub's log has only their ids.
CREATE TABLE hookmend_repositories (
    api             TEXT NOT NULL,
    id              BIGINT NOT NULL,
    name            TEXT NOT NULL DEFAULT '',  -- OWNER/NAME; empty while it is unknown
    installation_id BIGINT NOT NULL DEFAULT 0, -- whose token can ask for the name
    failed_at       BIGINT NOT NULL DEFAULT 0, -- when GitHub last did not give the name
    PRIMARY KEY (api, id)
);
