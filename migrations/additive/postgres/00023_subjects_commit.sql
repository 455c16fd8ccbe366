-- Finds the checks of a commit, and tells whether a repository has ever sent a kind of event.
CREATE INDEX hookmend_subjects_commit ON hookmend_subjects (lower(repository), event, after_sha);
