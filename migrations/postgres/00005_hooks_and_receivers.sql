-- +goose Up

LOCK TABLE hookmend_hooks, hookmend_receivers, hookmend_hook_receivers, hookmend_hook_receipts, hookmend_runs, hookmend_run_errors;

ALTER TABLE hookmend_hooks ADD COLUMN receiver TEXT NOT NULL DEFAULT ''; -- empty for a hook of no named receiver
ALTER TABLE hookmend_hooks ADD COLUMN claimed_at BIGINT NOT NULL DEFAULT 0; -- when that receiver took the hook, or last read its log
ALTER TABLE hookmend_hooks ADD COLUMN receipts_source TEXT NOT NULL DEFAULT ''; -- the receiver's own table that a pass last used
ALTER TABLE hookmend_hooks ADD COLUMN receipts_used_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hookmend_hooks ADD COLUMN unchecked_success_at BIGINT NOT NULL DEFAULT 0; -- the newest 2xx whose receipt the last pass could not look for
ALTER TABLE hookmend_hooks ADD COLUMN url_changed_at BIGINT NOT NULL DEFAULT 0;

UPDATE hookmend_hooks SET receiver = old.receiver, claimed_at = old.read_at
FROM hookmend_hook_receivers old WHERE old.hook_id = hookmend_hooks.id;

UPDATE hookmend_hooks
SET receipts_source = old.source, receipts_used_at = old.used_at,
    unchecked_success_at = old.unchecked_success_at, url_changed_at = old.url_changed_at
FROM hookmend_hook_receipts old WHERE old.hook_id = hookmend_hooks.id;

-- The first release kept only the name of a table that had shown a receipt.
-- If the log alone settled the hook's last delivery, passes had stopped using that table.
UPDATE hookmend_hooks
SET receipts_source = proven_receipts, receipts_used_at = CASE (
        SELECT proof FROM hookmend_deliveries WHERE hook_id = hookmend_hooks.id ORDER BY settled_at DESC LIMIT 1
    ) WHEN 'log' THEN 0 ELSE read_at END
WHERE receipts_source = '' AND proven_receipts NOT IN ('', 'the ledger');

-- The row with the empty name has the last run of any receiver, and the error of the one that flags alone describe.
ALTER TABLE hookmend_receivers ADD COLUMN quota_left BIGINT NOT NULL DEFAULT -1; -- -1 where GitHub states none
ALTER TABLE hookmend_receivers ADD COLUMN error TEXT NOT NULL DEFAULT ''; -- why its last run failed
ALTER TABLE hookmend_receivers ADD COLUMN failed_at BIGINT NOT NULL DEFAULT 0;

INSERT INTO hookmend_receivers (name, ended_at, succeeded_at, quota_left) SELECT '', ended_at, succeeded_at, quota_left FROM hookmend_runs;

INSERT INTO hookmend_receivers (name, error, failed_at) SELECT receiver, message, ended_at FROM hookmend_run_errors WHERE TRUE
ON CONFLICT (name) DO UPDATE SET error = excluded.error, failed_at = excluded.failed_at;

DROP TABLE hookmend_hook_receivers;
DROP TABLE hookmend_hook_receipts;
DROP TABLE hookmend_runs;
DROP TABLE hookmend_run_errors;
