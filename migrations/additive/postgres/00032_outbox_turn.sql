-- Finds the row whose turn it is in a series: the one that is claimed, or else the oldest.
CREATE INDEX CONCURRENTLY hookmend_outbox_turn ON hookmend_outbox (destination, series, (held_until = 0), id)
    WHERE state <> 'sent' AND state <> 'dead' AND series <> '';
