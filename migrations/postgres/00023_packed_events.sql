-- +goose Up

-- Bodies come packed. Packing them again gains nothing, and most are small enough to stay in their row.
ALTER TABLE hookmend_events ALTER COLUMN body SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
