-- Lists one repository's received events by time.
-- Queries that want the order of ids ask for lower(repository), which keeps them off this index.
CREATE INDEX hookmend_events_repository ON hookmend_events (upper(repository), received_at);
