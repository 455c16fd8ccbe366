-- Finds how far a hook's recovery has come: its youngest delivery that settled after a redelivery.
CREATE INDEX hookmend_deliveries_redelivered ON hookmend_deliveries (hook_id, first_at, first_id)
    WHERE settled_at <> 0 AND redeliveries > 0;
