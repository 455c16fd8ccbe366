-- Lists deliveries by time. The expression keeps the unsettled (0), the recovered (1) and the rest (2) apart.
CREATE INDEX hookmend_deliveries_listed ON hookmend_deliveries (
    (CASE WHEN settled_at = 0 THEN 0 WHEN requests > refusals OR settled_by = 'replay' THEN 1 ELSE 2 END),
    first_at, first_id
);
