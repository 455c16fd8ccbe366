-- Lists one repository's deliveries by time. The expression is that of hookmend_deliveries_listed.
CREATE INDEX hookmend_deliveries_repository ON hookmend_deliveries (
    (repository_id + 0),
    (CASE WHEN settled_at = 0 THEN 0 WHEN requests > refusals OR settled_by = 'replay' THEN 1 ELSE 2 END),
    first_at, first_id
);
