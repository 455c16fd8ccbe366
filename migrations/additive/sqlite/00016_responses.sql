-- The start of what a receiver answered to an attempt, redacted. It is known only where the payload was fetched.
CREATE TABLE hookmend_responses (
    delivery_id BIGINT NOT NULL,
    attempt_id  BIGINT NOT NULL,
    excerpt     TEXT NOT NULL,
    PRIMARY KEY (delivery_id, attempt_id)
);
