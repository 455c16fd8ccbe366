-- How far the upkeep of hookmend_subjects has come. One row.
CREATE TABLE hookmend_subject_progress (
    indexed_event_id BIGINT NOT NULL, -- every received event up to this id is indexed
    swept_guid       TEXT NOT NULL    -- pruning goes on after this GUID
);
INSERT INTO hookmend_subject_progress VALUES (0, '');
