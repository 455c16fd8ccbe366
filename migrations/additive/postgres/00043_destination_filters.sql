-- The filter that serve last ran each destination with, as JSON, for a resend that is not given the configuration file.
CREATE TABLE hookmend_destination_filters (
    destination TEXT PRIMARY KEY,
    filter      TEXT NOT NULL
);
