-- Finds the rows that failed lately and wait for their next try, without reading the rest of a destination's backlog.
CREATE INDEX hookmend_outbox_tried ON hookmend_outbox (destination, tried_at)
    WHERE state <> 'sent' AND state <> 'dead' AND due_at > 1 AND NOT woken;
