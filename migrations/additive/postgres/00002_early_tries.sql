-- The outbox rows that have had their one early try in the wait that ends at due_at.
CREATE TABLE hookmend_early_tries (
    due_at    BIGINT NOT NULL,
    outbox_id BIGINT NOT NULL,
    PRIMARY KEY (due_at, outbox_id)
);
