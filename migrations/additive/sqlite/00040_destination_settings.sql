-- What serve was last told about each destination, so that a command without its flags judges the destination alike.
CREATE TABLE hookmend_destination_settings (
    name          TEXT PRIMARY KEY,
    down_after_ms BIGINT NOT NULL
);
