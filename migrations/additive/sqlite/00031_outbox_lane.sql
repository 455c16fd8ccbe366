-- Sorts a destination's unsent rows by whether they may go, so that a claim reads only those that may.
-- The odd forms of the state and the id keep both planners from answering a claim with any other index.
CREATE INDEX hookmend_outbox_lane ON hookmend_outbox (destination, (CASE WHEN woken THEN 1 ELSE due_at END), (id + 0))
    WHERE state <> 'sent' AND state <> 'dead';
