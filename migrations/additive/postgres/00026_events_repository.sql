-- Finds the events of one repository, so that a reader of a quiet one does not go through all the others.
CREATE INDEX CONCURRENTLY hookmend_events_repository_id ON hookmend_events ((lower(repository) COLLATE "C"), id);
