-- What passes have noted about unsettled deliveries that the inbox holds. It outlives their outbox rows.
CREATE TABLE hookmend_forward_notes (
    hook_id     BIGINT NOT NULL,
    guid        TEXT NOT NULL,
    destination TEXT NOT NULL,
    repeats     INTEGER NOT NULL, -- how often a pass has had it forwarded again
    own_repeats INTEGER NOT NULL, -- those of them that went while other deliveries were getting through
    ending      TEXT NOT NULL,    -- 'filtered', 'superseded', 'final' or 'dead', if it was seen to end without a 2xx
    ended_row   BIGINT NOT NULL, -- when the outbox row that ended so was created; a later row outranks the ending
    PRIMARY KEY (hook_id, guid)
);
