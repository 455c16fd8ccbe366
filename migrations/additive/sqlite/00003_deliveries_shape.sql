-- Lets unsettled deliveries be counted in groups that differ only in age.
-- The expression is cut short, so that no status text is too long for an index entry.
-- Queries ask for hook_id + 0, which keeps both planners off the other indexes that start with the hook.
CREATE INDEX hookmend_deliveries_shape ON hookmend_deliveries (
    (hook_id + 0),
    substr(
        CASE WHEN dismissed_at > 0 THEN 'd' ELSE '-' END ||
        CASE WHEN ok_at > 0 THEN 'o' ELSE '-' END ||
        CASE WHEN missing THEN 'm' ELSE '-' END ||
        CASE WHEN first_read THEN 'f' ELSE '-' END ||
        CASE WHEN reopened_at > 0 THEN 'r' ELSE '-' END ||
        CASE WHEN attempt_id = first_id THEN '1' ELSE '-' END ||
        CAST(redeliveries AS TEXT) || '/' || gap || '/' || event || '/' || action || '/' || cause, 1, 500),
    first_at
) WHERE settled_at = 0;
