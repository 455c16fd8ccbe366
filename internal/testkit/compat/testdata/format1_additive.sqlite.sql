PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE hookmend_migrations (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO hookmend_migrations VALUES(1,0,1,'2027-01-02 15:54:32');
INSERT INTO hookmend_migrations VALUES(2,1,1,'2027-01-02 15:54:32');
CREATE TABLE hookmend_hooks (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    api             TEXT NOT NULL,
    kind            TEXT NOT NULL,
    github_id       BIGINT NOT NULL,
    name            TEXT NOT NULL,
    url             TEXT NOT NULL,
    content_type    TEXT NOT NULL,
    found_by        TEXT NOT NULL,
    policy          TEXT NOT NULL DEFAULT '',
    reading         TEXT NOT NULL DEFAULT '{}',
    read_at         BIGINT NOT NULL DEFAULT 0,
    passed_at       BIGINT NOT NULL DEFAULT 0,
    trouble         TEXT NOT NULL DEFAULT '',
    trouble_detail  TEXT NOT NULL DEFAULT '',
    trouble_since   BIGINT NOT NULL DEFAULT 0,
    gone_at         BIGINT NOT NULL DEFAULT 0,
    proven_receipts TEXT NOT NULL DEFAULT '',
    pruned_before   BIGINT NOT NULL DEFAULT 0,
    recovered       BIGINT NOT NULL DEFAULT 0,
    lease_holder    TEXT NOT NULL DEFAULT '',
    lease_until     BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT hookmend_hooks_identity UNIQUE (api, kind, github_id)
);
INSERT INTO hookmend_hooks VALUES(1,'http://127.0.0.1:43319','repository',103,'acme/api','http://127.0.0.1:36989/webhooks/github','json','acme/api','{"window":259200000000000,"grace":300000000000,"backoff":60000000000,"max_redeliveries":10,"down_after":1800000000000,"filter":{"skip_events":["watch"]}}','{"coverage":{"from":"2026-12-30T15:54:32.14Z","to":"2027-01-02T15:54:32.138Z"},"accounted":"2027-01-02T15:54:32.138Z","swept_at":"2027-01-02T15:54:32.138Z","head":{"etag":"W/\"ffcdf1934a11786fbfb9f6a01254dd1880990bdac164c1baf74fffe6bca7f9af\"","next":"","reaches":"2027-01-02T15:54:32.146Z","newest":["6b86b273-ff34-fce1-9d6b-804eff5a3f57","ef2d127d-e37b-942b-aad0-6145e54b0c61","4e074085-62be-db8b-60ce-05c1decfe3ad","6b86b273-ff34-fce1-9d6b-804eff5a3f57"],"flowing":false}}',1798905272138,1798905272153,'','',0,0,'the ledger',0,1,'',0);
INSERT INTO hookmend_hooks VALUES(2,'http://127.0.0.1:43319','organization',105,'umbrella','http://127.0.0.1:36461/fleet','json','umbrella','{"window":259200000000000,"grace":300000000000,"backoff":60000000000,"max_redeliveries":10,"down_after":1800000000000,"filter":{"skip_events":["watch"]}}','{"coverage":{"from":"2026-12-30T15:54:32.141Z","to":"2027-01-02T15:54:32.139Z"},"accounted":"2027-01-02T15:54:32.139Z","swept_at":"2027-01-02T15:54:32.139Z","head":{"etag":"W/\"2372a7dc2c79c20d05ff8ec95021ccf61c5c7ccb01a4c3c17cbab805c0aaf094\"","next":"","reaches":"2027-01-02T15:54:32.148Z","newest":["4fc82b26-aecb-47d2-868c-4efbe3581732","19581e27-de7c-ed00-ff1c-e50b2047e7a5","3fdba35f-04dc-8c46-2986-c992bcf87554","4fc82b26-aecb-47d2-868c-4efbe3581732","19581e27-de7c-ed00-ff1c-e50b2047e7a5","7902699b-e42c-8a8e-46fb-bb4501726517"],"flowing":false}}',1798905272139,1798905272154,'','',0,0,'',0,0,'',0);
CREATE TABLE hookmend_deliveries (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    hook_id       BIGINT NOT NULL,
    guid          TEXT NOT NULL,
    event         TEXT NOT NULL,
    action        TEXT NOT NULL,
    repository_id BIGINT NOT NULL,
    attempt_id    BIGINT NOT NULL,
    first_id      BIGINT NOT NULL,
    first_at      BIGINT NOT NULL,
    first_read    BOOLEAN NOT NULL,
    last_at       BIGINT NOT NULL,
    ok_at         BIGINT NOT NULL,
    redeliveries  INTEGER NOT NULL,
    cause         TEXT NOT NULL,
    missing       BOOLEAN NOT NULL,
    settled_at    BIGINT NOT NULL,
    settled_by    TEXT NOT NULL,
    reopened_at   BIGINT NOT NULL DEFAULT 0,
    requests      INTEGER NOT NULL DEFAULT 0,
    refusals      INTEGER NOT NULL DEFAULT 0,
    requested_at  BIGINT NOT NULL DEFAULT 0,
    gap           TEXT NOT NULL DEFAULT '',
    gap_at        BIGINT NOT NULL DEFAULT 0,
    dismissed_at  BIGINT NOT NULL DEFAULT 0,
    note          TEXT NOT NULL DEFAULT '',
    saved         BOOLEAN NOT NULL DEFAULT FALSE,
    rescue_tries  INTEGER NOT NULL DEFAULT 0,
    rescue_at     BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT hookmend_deliveries_identity UNIQUE (guid, hook_id)
);
INSERT INTO hookmend_deliveries VALUES(1,1,'ef2d127d-e37b-942b-aad0-6145e54b0c61','issues','opened',101,3800000000000000007,3800000000000000007,1798905272109,1,1798905272109,1798905272109,0,'',0,1798905272109,'receipt',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(2,1,'4e074085-62be-db8b-60ce-05c1decfe3ad','push','',101,3800000000000000005,3800000000000000005,1798905272105,1,1798905272105,1798905272105,0,'',0,1798905272105,'receipt',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(3,1,'6b86b273-ff34-fce1-9d6b-804eff5a3f57','push','',101,3800000000000000017,3800000000000000003,1798898072105,1,1798905272146,1798905272146,1,'failed to connect to host',0,1798905272146,'receipt',0,1,0,1798905272144,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(4,2,'3fdba35f-04dc-8c46-2986-c992bcf87554','watch','started',106,3800000000000000015,3800000000000000015,1798901672110,1,1798901672110,0,0,'failed to connect to host',0,0,'',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(5,2,'4fc82b26-aecb-47d2-868c-4efbe3581732','issues','closed',106,3800000000000000018,3800000000000000013,1798898072110,1,1798905272148,0,1,'Invalid HTTP Response: 500',0,0,'',0,1,0,1798905272147,'',0,1798905272176,'Closed by hand.',1,0,0);
INSERT INTO hookmend_deliveries VALUES(6,2,'19581e27-de7c-ed00-ff1c-e50b2047e7a5','issues','opened',106,3800000000000000016,3800000000000000011,1798894472110,1,1798905272142,0,1,'Invalid HTTP Response: 500',0,0,'',0,1,0,1798905272142,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(7,2,'7902699b-e42c-8a8e-46fb-bb4501726517','star','created',106,3800000000000000009,3800000000000000009,1798887272110,1,1798887272110,1798887272110,0,'',0,1798887272110,'log',0,0,0,0,'',0,0,'',0,0,0);
CREATE TABLE hookmend_attempts (
    delivery_id BIGINT NOT NULL,
    id          BIGINT NOT NULL,
    at          BIGINT NOT NULL,
    redelivery  BOOLEAN NOT NULL,
    code        INTEGER NOT NULL,
    status      TEXT NOT NULL,
    PRIMARY KEY (delivery_id, id)
) WITHOUT ROWID;
INSERT INTO hookmend_attempts VALUES(1,3800000000000000007,1798905272109,0,202,'OK');
INSERT INTO hookmend_attempts VALUES(2,3800000000000000005,1798905272105,0,202,'OK');
INSERT INTO hookmend_attempts VALUES(3,3800000000000000003,1798898072105,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(3,3800000000000000017,1798905272146,1,202,'OK');
INSERT INTO hookmend_attempts VALUES(4,3800000000000000015,1798901672110,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(5,3800000000000000013,1798898072110,0,500,'Invalid HTTP Response: 500');
INSERT INTO hookmend_attempts VALUES(5,3800000000000000018,1798905272148,1,500,'Invalid HTTP Response: 500');
INSERT INTO hookmend_attempts VALUES(6,3800000000000000011,1798894472110,0,500,'Invalid HTTP Response: 500');
INSERT INTO hookmend_attempts VALUES(6,3800000000000000016,1798905272142,1,500,'Invalid HTTP Response: 500');
INSERT INTO hookmend_attempts VALUES(7,3800000000000000009,1798887272110,0,200,'OK');
CREATE TABLE hookmend_requests (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    delivery_id  BIGINT NOT NULL,
    at           BIGINT NOT NULL,
    redeliveries INTEGER NOT NULL,
    answer       TEXT NOT NULL,
    message      TEXT NOT NULL
);
INSERT INTO hookmend_requests VALUES(1,6,1798905272142,0,'accepted','');
INSERT INTO hookmend_requests VALUES(2,3,1798905272144,0,'accepted','');
INSERT INTO hookmend_requests VALUES(3,5,1798905272147,0,'accepted','');
CREATE TABLE hookmend_blind_gaps (
    hook_id      BIGINT NOT NULL,
    from_at      BIGINT NOT NULL,
    to_at        BIGINT NOT NULL,
    opened_at    BIGINT NOT NULL,
    dismissed_at BIGINT NOT NULL DEFAULT 0,
    note         TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (hook_id, from_at),
    CONSTRAINT hookmend_blind_gaps_forward CHECK (from_at < to_at)
);
CREATE TABLE hookmend_dismissals (
    before_at    BIGINT PRIMARY KEY,
    dismissed_at BIGINT NOT NULL,
    note         TEXT NOT NULL
);
CREATE TABLE hookmend_listings (
    name       TEXT PRIMARY KEY,
    etag       TEXT NOT NULL,
    result     TEXT NOT NULL,
    checked_at BIGINT NOT NULL
);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:43319 hooks of umbrella page 1','W/"0c8e071068e56f6596efacfefe097997c1a40ebc1319d16ac975f51f9a475cf9"','{"items":[{"owner":{"account":"umbrella"},"id":105,"url":"http://127.0.0.1:36461/fleet","content_type":"json","active":true,"has_secret":true,"updated_at":"2027-01-02T15:54:32Z"}],"next_page":0}',1798905272133);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:43319 usual hook of umbrella','','105',1798905272134);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:43319 hooks of acme/api page 1','W/"323644520d21af9f6bc2ffe806b31b648950db3d8620c1bed036bb657671c015"','{"items":[{"owner":{"account":"acme","repository":"api"},"id":103,"url":"http://127.0.0.1:36989/webhooks/github","content_type":"json","active":true,"has_secret":true,"updated_at":"2027-01-02T15:54:32Z"}],"next_page":0}',1798905272136);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:43319 usual hook of acme/api','','103',1798905272136);
CREATE TABLE hookmend_payloads (
    delivery_id BIGINT PRIMARY KEY,
    repository  TEXT NOT NULL,
    headers     TEXT NOT NULL,
    body        BLOB NOT NULL
);
INSERT INTO hookmend_payloads VALUES(5,'umbrella/site','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["4fc82b26-aecb-47d2-868c-4efbe3581732"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["organization"],"X-Hub-Signature":["sha1=104c8fbd29ac497c1d1aaad9526c6945eb9b56ca"],"X-Hub-Signature-256":["sha256=6f05b7a8c9dc686beafd53211ef46c4be2c6d76e17c7c03405469c4cf9f48134"]}',X'7b22616374696f6e223a22636c6f736564222c227265706f7369746f7279223a7b226964223a3130362c2266756c6c5f6e616d65223a22756d6272656c6c612f73697465227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(6,'umbrella/site','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["19581e27-de7c-ed00-ff1c-e50b2047e7a5"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["organization"],"X-Hub-Signature":["sha1=e792a8ad2c79ecdcf88bcd3d52e2bcfba83fafb8"],"X-Hub-Signature-256":["sha256=60fa6a02b8bff86251c75f93eef6481ff3694e4a917118a572cb446c956dfbd7"]}',X'7b22616374696f6e223a226f70656e6564222c227265706f7369746f7279223a7b226964223a3130362c2266756c6c5f6e616d65223a22756d6272656c6c612f73697465227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
CREATE TABLE hookmend_events (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    source       TEXT NOT NULL,
    guid         TEXT NOT NULL,
    hook_id      BIGINT NOT NULL,
    event        TEXT NOT NULL,
    action       TEXT NOT NULL,
    repository   TEXT NOT NULL,
    sender       TEXT NOT NULL,
    pull_request BOOLEAN NOT NULL,
    size         BIGINT NOT NULL,
    received_at  BIGINT NOT NULL,
    pruned       BOOLEAN NOT NULL DEFAULT FALSE,
    headers      TEXT NOT NULL,
    body         BLOB,
    CONSTRAINT hookmend_events_identity UNIQUE (guid, source)
);
INSERT INTO hookmend_events VALUES(1,'hook:103','4e074085-62be-db8b-60ce-05c1decfe3ad',103,'push','','acme/api','a-bot',0,223,1798905272106,0,'{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["4e074085-62be-db8b-60ce-05c1decfe3ad"],"X-Github-Event":["push"],"X-Github-Hook-Id":["103"],"X-Github-Hook-Installation-Target-Id":["101"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=c2975a4ac1abde773e0bf1dbaab27fc615ac26ee"],"X-Hub-Signature-256":["sha256=158c0d7c8bdcb2fea94ebb70c4473d4e2344a2b20a24211da0c02450c4a33846"]}',X'7b22726566223a22726566732f68656164732f6d61696e222c226265666f7265223a2230303030303030303030303030303030303030303030303030303030303030303030303030303031222c226166746572223a2230303030303030303030303030303030303030303030303030303030303030303030303030303032222c227265706f7369746f7279223a7b226964223a302c2266756c6c5f6e616d65223a2261636d652f617069222c227075736865645f6174223a313739383930353237327d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_events VALUES(2,'hook:103','ef2d127d-e37b-942b-aad0-6145e54b0c61',103,'issues','opened','acme/api','a-bot',0,93,1798905272109,0,'{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["ef2d127d-e37b-942b-aad0-6145e54b0c61"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["103"],"X-Github-Hook-Installation-Target-Id":["101"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=39177134c4c946f7856d8cb06a78034908b45840"],"X-Hub-Signature-256":["sha256=4f2262aac57d30e094edb08d4d56bfbf2876bddd6692dc50b4e48962af9929e3"]}',X'7b22616374696f6e223a226f70656e6564222c227265706f7369746f7279223a7b226964223a3130312c2266756c6c5f6e616d65223a2261636d652f617069227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_events VALUES(3,'hook:103','6b86b273-ff34-fce1-9d6b-804eff5a3f57',103,'push','','acme/api','a-bot',0,223,1798905272144,0,'{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["6b86b273-ff34-fce1-9d6b-804eff5a3f57"],"X-Github-Event":["push"],"X-Github-Hook-Id":["103"],"X-Github-Hook-Installation-Target-Id":["101"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=469a4b08faa861030d6e11e2aeef4ca9ce5923c6"],"X-Hub-Signature-256":["sha256=93431e35fd9c4524e52168533b972c7fb8fb40a41184da61c15516867c1395b4"]}',X'7b22726566223a22726566732f68656164732f6d61696e222c226265666f7265223a2230303030303030303030303030303030303030303030303030303030303030303030303030303030222c226166746572223a2230303030303030303030303030303030303030303030303030303030303030303030303030303031222c227265706f7369746f7279223a7b226964223a302c2266756c6c5f6e616d65223a2261636d652f617069222c227075736865645f6174223a313739383839383037327d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
CREATE TABLE hookmend_tokens (
    name         TEXT PRIMARY KEY,
    hash         TEXT NOT NULL,
    owner        BOOLEAN NOT NULL,
    repositories TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    CONSTRAINT hookmend_tokens_hash UNIQUE (hash)
);
INSERT INTO hookmend_tokens VALUES('team','79db04373c03842908f9bfb364beae387f85b2da69b8ff230e2d709951081aa7',0,'["acme/api"]',1798905272103);
CREATE TABLE hookmend_outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    destination TEXT NOT NULL,
    event       TEXT NOT NULL,
    body        TEXT NOT NULL DEFAULT '',
    event_id    TEXT NOT NULL DEFAULT (lower(hex(randomblob(16)))),
    receipt_id  BIGINT NOT NULL DEFAULT 0,
    series      TEXT NOT NULL DEFAULT '',
    created_at  BIGINT NOT NULL DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)),
    state       TEXT NOT NULL DEFAULT 'unsent',
    step        INTEGER NOT NULL DEFAULT 0,
    due_at      BIGINT NOT NULL DEFAULT 0,
    woken       BOOLEAN NOT NULL DEFAULT FALSE,
    held_until  BIGINT NOT NULL DEFAULT 0,
    tried_at    BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT hookmend_outbox_state CHECK (state IN ('unsent', 'sent', 'dead'))
);
INSERT INTO hookmend_outbox VALUES(1,'app','push','','0b0b5302be236d05bfbbe6000386ab46',1,'',1798905272106,'sent',0,0,0,1798905297084,1798905272117);
INSERT INTO hookmend_outbox VALUES(2,'partner','push','','5dfbb224a1870f0a1f7dab3aa7cdce55',1,'',1798905272106,'unsent',1,1798908872109,0,0,1798905272108);
INSERT INTO hookmend_outbox VALUES(3,'app','issues','','162506759d496a88c800d71fbee35807',2,'',1798905272109,'sent',0,0,0,1798905297084,1798905272118);
INSERT INTO hookmend_outbox VALUES(4,'app','push','','46ea15cc6a514068024d8d89b737d4df',3,'',1798905272144,'sent',0,0,0,1798905297084,1798905272146);
INSERT INTO hookmend_outbox VALUES(5,'partner','push','','e6e70e5034722fd962bbdd135b4a081a',3,'',1798905272144,'unsent',0,0,0,0,0);
INSERT INTO hookmend_outbox VALUES(6,'alert:webhook','alert.down','{"incident":"hookmend-down-22za47gsdzty73hktaz2fpsn73","kind":"down","status":"firing","time":"2027-01-02T15:54:32.154Z","summary":"umbrella hook 105: down since 2027-01-02 12:54:32 UTC, with 2 deliveries unsettled","text":"umbrella hook 105: down since 2027-01-02 12:54:32 UTC, with 2 deliveries unsettled\nCause: 2 Invalid HTTP Response: 500\nEvents: 2 issues\nRepositories: 2 umbrella/site\nGUIDs: 19581e27-de7c-ed00-ff1c-e50b2047e7a5, 4fc82b26-aecb-47d2-868c-4efbe3581732\nDeadline: 2027-01-05 12:54:32 UTC\nPayloads saved: 2 of 2\nNext, once the receiver is mended: hookmend reconcile --org-hooks umbrella --hook 105 --api-url http://127.0.0.1:43319 --skip-event watch --retry-now","hooks":[{"id":"105","kind":"organization","name":"umbrella","url":"http://127.0.0.1:36461/fleet","api_url":"http://127.0.0.1:43319"}],"hook_count":1,"destination":"","count":2,"blind_gaps":0,"events":[{"name":"issues","count":2}],"guids":["19581e27-de7c-ed00-ff1c-e50b2047e7a5","4fc82b26-aecb-47d2-868c-4efbe3581732"],"deadline":"2027-01-05T12:54:32.11Z","payloads_saved":2,"cause":"2 Invalid HTTP Response: 500","next":"hookmend reconcile --org-hooks umbrella --hook 105 --api-url http://127.0.0.1:43319 --skip-event watch --retry-now","repositories":[{"name":"umbrella/site","count":2}]}','f81f8e57c618ed5bc92d7a1978edcb1b',0,'alert:webhook hookmend-down-22za47gsdzty73hktaz2fpsn73',1798905272154,'sent',0,0,0,1798905297156,1798905272157);
INSERT INTO hookmend_outbox VALUES(7,'app','order.paid','{"order": 42}','edfc84ed32610d8f9ce7f678e2f407ee',0,'',1798905272182,'sent',0,0,0,1798905297084,1798905272336);
CREATE TABLE hookmend_tries (
    outbox_id   BIGINT NOT NULL,
    destination TEXT NOT NULL,
    at          BIGINT NOT NULL,
    code        INTEGER NOT NULL,
    duration_ms BIGINT NOT NULL,
    error       TEXT NOT NULL
);
INSERT INTO hookmend_tries VALUES(2,'partner',1798905272108,503,0,'answered 503 Service Unavailable');
INSERT INTO hookmend_tries VALUES(1,'app',1798905272112,200,0,'');
INSERT INTO hookmend_tries VALUES(3,'app',1798905272113,200,0,'');
INSERT INTO hookmend_tries VALUES(4,'app',1798905272146,200,0,'');
INSERT INTO hookmend_tries VALUES(6,'alert:webhook',1798905272156,200,0,'');
INSERT INTO hookmend_tries VALUES(7,'app',1798905272336,200,0,'');
CREATE TABLE hookmend_holds (
    destination TEXT PRIMARY KEY,
    held_until  BIGINT NOT NULL
);
INSERT INTO hookmend_holds VALUES('partner',1798908872109);
CREATE TABLE hookmend_alerts (
    subject    TEXT NOT NULL,
    name       TEXT NOT NULL,
    kind       TEXT NOT NULL,
    incident   TEXT NOT NULL,
    channels   TEXT NOT NULL,
    cause      TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    news_at    BIGINT NOT NULL,
    repeats    INTEGER NOT NULL,
    seen_at    BIGINT NOT NULL,
    seen_with  TEXT NOT NULL,
    PRIMARY KEY (subject, kind)
);
INSERT INTO hookmend_alerts VALUES('hook 2','umbrella hook 105','down','hookmend-down-22za47gsdzty73hktaz2fpsn73','alert:webhook','',1798905272154,0,0,1798905272154,'{[] [watch] []}');
CREATE TABLE hookmend_runs (
    ended_at     BIGINT NOT NULL,
    succeeded_at BIGINT NOT NULL,
    quota_left   BIGINT NOT NULL
);
INSERT INTO hookmend_runs VALUES(1798905272158,1798905272158,-1);
CREATE TABLE hookmend_additive_migrations (
		name        TEXT PRIMARY KEY,
		started_at  BIGINT NOT NULL,
		finished_at BIGINT NOT NULL
	);
INSERT INTO hookmend_additive_migrations VALUES('00001_hook_receipts.sql',1798905272077,1798905272077);
INSERT INTO hookmend_additive_migrations VALUES('00002_early_tries.sql',1798905272077,1798905272077);
INSERT INTO hookmend_additive_migrations VALUES('00002_outbox_tried.sql',1798905272077,1798905272077);
INSERT INTO hookmend_additive_migrations VALUES('00003_deliveries_shape.sql',1798905272077,1798905272077);
INSERT INTO hookmend_additive_migrations VALUES('00004_deliveries_redelivered.sql',1798905272077,1798905272077);
INSERT INTO hookmend_additive_migrations VALUES('00005_receivers.sql',1798905272078,1798905272078);
INSERT INTO hookmend_additive_migrations VALUES('00010_subjects.sql',1798905272078,1798905272078);
INSERT INTO hookmend_additive_migrations VALUES('00011_subject_progress.sql',1798905272078,1798905272078);
INSERT INTO hookmend_additive_migrations VALUES('00012_deliveries_listed.sql',1798905272078,1798905272078);
INSERT INTO hookmend_additive_migrations VALUES('00013_deliveries_repository.sql',1798905272078,1798905272078);
INSERT INTO hookmend_additive_migrations VALUES('00014_events_repository.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00015_repositories.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00016_responses.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00023_subjects_commit.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00026_events_repository.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00027_token_times.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00030_destinations.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00031_outbox_lane.sql',1798905272079,1798905272079);
INSERT INTO hookmend_additive_migrations VALUES('00032_outbox_turn.sql',1798905272080,1798905272080);
INSERT INTO hookmend_additive_migrations VALUES('00040_destination_settings.sql',1798905272080,1798905272080);
INSERT INTO hookmend_additive_migrations VALUES('00043_destination_filters.sql',1798905272080,1798905272080);
INSERT INTO hookmend_additive_migrations VALUES('00044_forward_notes.sql',1798905272080,1798905272080);
INSERT INTO hookmend_additive_migrations VALUES('00050_audit.sql',1798905272080,1798905272080);
INSERT INTO hookmend_additive_migrations VALUES('00060_console.sql',1798905272081,1798905272081);
CREATE TABLE hookmend_hook_receipts (
    hook_id              BIGINT PRIMARY KEY,
    source               TEXT NOT NULL DEFAULT '',  -- the receiver's own table that a pass last used
    used_at              BIGINT NOT NULL DEFAULT 0,
    unchecked_success_at BIGINT NOT NULL DEFAULT 0, -- the newest 2xx whose receipt the last pass could not look for
    url_changed_at       BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE hookmend_early_tries (
    due_at    BIGINT NOT NULL,
    outbox_id BIGINT NOT NULL,
    PRIMARY KEY (due_at, outbox_id)
);
CREATE TABLE hookmend_receivers (
    name         TEXT PRIMARY KEY,
    config_file  TEXT NOT NULL DEFAULT '',  -- the path as it was given
    added_at     BIGINT NOT NULL DEFAULT 0,
    ended_at     BIGINT NOT NULL DEFAULT 0, -- of its last run
    succeeded_at BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE hookmend_hook_receivers (
    hook_id  BIGINT PRIMARY KEY,
    receiver TEXT NOT NULL,
    read_at  BIGINT NOT NULL -- when that receiver claimed the hook, or last read its log
);
CREATE TABLE hookmend_subjects (
    guid         TEXT PRIMARY KEY,
    subject      TEXT NOT NULL,
    subject_key  TEXT NOT NULL, -- the subject with its repository in lower case
    repository   TEXT NOT NULL,
    event        TEXT NOT NULL,
    action       TEXT NOT NULL,
    before_sha   TEXT NOT NULL,
    after_sha    TEXT NOT NULL,
    changed_at   BIGINT NOT NULL, -- by the payload, in seconds
    attempt      BIGINT NOT NULL,
    state        TEXT NOT NULL,
    pull_request BOOLEAN NOT NULL,
    indexed_at   BIGINT NOT NULL
);
INSERT INTO hookmend_subjects VALUES('4e074085-62be-db8b-60ce-05c1decfe3ad','acme/api@refs/heads/main','acme/api@refs/heads/main','acme/api','push','','0000000000000000000000000000000000000001','0000000000000000000000000000000000000002',1798905272,0,'',0,1798905272106);
INSERT INTO hookmend_subjects VALUES('ef2d127d-e37b-942b-aad0-6145e54b0c61','','','acme/api','issues','opened','','',0,0,'',0,1798905272109);
INSERT INTO hookmend_subjects VALUES('6b86b273-ff34-fce1-9d6b-804eff5a3f57','acme/api@refs/heads/main','acme/api@refs/heads/main','acme/api','push','','0000000000000000000000000000000000000000','0000000000000000000000000000000000000001',1798898072,0,'',0,1798905272144);
INSERT INTO hookmend_subjects VALUES('4fc82b26-aecb-47d2-868c-4efbe3581732','','','umbrella/site','issues','closed','','',0,0,'',0,1798905272151);
INSERT INTO hookmend_subjects VALUES('19581e27-de7c-ed00-ff1c-e50b2047e7a5','','','umbrella/site','issues','opened','','',0,0,'',0,1798905272151);
CREATE TABLE hookmend_superseded (
    hook_id      BIGINT NOT NULL,
    guid         TEXT NOT NULL,
    later_guid   TEXT NOT NULL DEFAULT '',   -- the later event that has arrived, if one is known
    detail_calls INTEGER NOT NULL DEFAULT 0, -- charged to this delivery
    PRIMARY KEY (hook_id, guid)
);
CREATE TABLE hookmend_replays (
    hook_id   BIGINT NOT NULL,
    guid      TEXT NOT NULL,
    refusals  INTEGER NOT NULL,
    timeouts  INTEGER NOT NULL,
    last_at   BIGINT NOT NULL,
    last_code INTEGER NOT NULL,
    PRIMARY KEY (hook_id, guid)
);
CREATE TABLE hookmend_subject_progress (
    indexed_event_id BIGINT NOT NULL, -- every received event up to this id is indexed
    swept_guid       TEXT NOT NULL    -- pruning goes on after this GUID
);
INSERT INTO hookmend_subject_progress VALUES(3,'');
CREATE TABLE hookmend_repositories (
    api             TEXT NOT NULL,
    id              BIGINT NOT NULL,
    name            TEXT NOT NULL DEFAULT '',  -- OWNER/NAME; empty while it is unknown
    installation_id BIGINT NOT NULL DEFAULT 0, -- whose token can ask for the name
    failed_at       BIGINT NOT NULL DEFAULT 0, -- when GitHub last did not give the name
    PRIMARY KEY (api, id)
);
INSERT INTO hookmend_repositories VALUES('http://127.0.0.1:43319',106,'umbrella/site',0,0);
CREATE TABLE hookmend_responses (
    delivery_id BIGINT NOT NULL,
    attempt_id  BIGINT NOT NULL,
    excerpt     TEXT NOT NULL,
    PRIMARY KEY (delivery_id, attempt_id)
);
INSERT INTO hookmend_responses VALUES(6,3800000000000000016,'The database is full.');
CREATE TABLE hookmend_token_times (
    hash         TEXT PRIMARY KEY,
    expires_at   BIGINT NOT NULL DEFAULT 0,
    last_used_at BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE hookmend_destinations (
    name          TEXT PRIMARY KEY,
    url_hash      TEXT NOT NULL DEFAULT '',  -- of the URL that its row in hookmend_holds applies to
    paused_at     BIGINT NOT NULL DEFAULT 0,
    succeeded_at  BIGINT NOT NULL DEFAULT 0,
    failing_since BIGINT NOT NULL DEFAULT 0, -- the first failure since anything got through
    failed_at     BIGINT NOT NULL DEFAULT 0,
    error         TEXT NOT NULL DEFAULT '',
    answer        TEXT NOT NULL DEFAULT ''   -- the start of the failed answer's body, redacted
);
INSERT INTO hookmend_destinations VALUES('partner','e918bf2273c4b99b68003751c9cf7249e94b1b9bb785662b59b7b192de44de95',0,0,1798905272109,1798905272109,'answered 503 Service Unavailable','busy');
INSERT INTO hookmend_destinations VALUES('alert:webhook','bcdb89fcd02885fb8d682356a51b21613af51dc2d47aee0f281bab869453e209',0,1798905272157,0,0,'','');
INSERT INTO hookmend_destinations VALUES('app','df16aa1d9bba08bfd3d020825f8a13522feaa39f079e048d519aba10cbf9abf2',0,1798905272336,0,0,'','');
CREATE TABLE hookmend_outbox_skips (
    outbox_id  BIGINT PRIMARY KEY,
    reason     TEXT NOT NULL,    -- 'superseded' or 'final'
    later_guid TEXT NOT NULL,    -- the event that superseded it
    code       INTEGER NOT NULL, -- the final answer, or 0 for a timeout
    at         BIGINT NOT NULL
);
CREATE TABLE hookmend_destination_settings (
    name          TEXT PRIMARY KEY,
    down_after_ms BIGINT NOT NULL
);
INSERT INTO hookmend_destination_settings VALUES('app',1800000);
INSERT INTO hookmend_destination_settings VALUES('partner',1800000);
CREATE TABLE hookmend_destination_filters (
    destination TEXT PRIMARY KEY,
    filter      TEXT NOT NULL
);
INSERT INTO hookmend_destination_filters VALUES('app','{}');
INSERT INTO hookmend_destination_filters VALUES('partner','{"event":["push"]}');
CREATE TABLE hookmend_forward_notes (
    hook_id     INTEGER NOT NULL,
    guid        TEXT NOT NULL,
    destination TEXT NOT NULL,
    repeats     INTEGER NOT NULL, -- how often a pass has had it forwarded again
    own_repeats INTEGER NOT NULL, -- those of them that went while other deliveries were getting through
    ending      TEXT NOT NULL,    -- 'filtered', 'superseded', 'final' or 'dead', if it was seen to end without a 2xx
    ended_row   INTEGER NOT NULL, -- when the outbox row that ended so was created; a later row outranks the ending
    PRIMARY KEY (hook_id, guid)
);
CREATE TABLE hookmend_facts (
    guid            TEXT NOT NULL,   -- derived from what happened
    hook_id         BIGINT NOT NULL,
    repository_id   BIGINT NOT NULL,
    installation_id BIGINT NOT NULL, -- for an App's hook
    repository      TEXT NOT NULL,
    subject         TEXT NOT NULL,
    subject_key     TEXT NOT NULL,
    event           TEXT NOT NULL,
    action          TEXT NOT NULL,
    before_sha      TEXT NOT NULL,
    after_sha       TEXT NOT NULL,
    changed_at      BIGINT NOT NULL,
    attempt         BIGINT NOT NULL,
    pull_request    BOOLEAN NOT NULL,
    match_key       TEXT NOT NULL,
    happened_at     BIGINT NOT NULL,
    not_before      BIGINT NOT NULL,
    sequence        BIGINT NOT NULL,
    url             TEXT NOT NULL,
    actor           TEXT NOT NULL,
    forced          BOOLEAN NOT NULL,
    obstacle        TEXT NOT NULL,
    status          TEXT NOT NULL,
    other_guid      TEXT NOT NULL DEFAULT '',
    opened_at       BIGINT NOT NULL DEFAULT 0,
    closed_at       BIGINT NOT NULL DEFAULT 0,
    dismissed_at    BIGINT NOT NULL DEFAULT 0,
    note            TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (guid, hook_id)
);
CREATE TABLE hookmend_audit_progress (
    hook_id       BIGINT NOT NULL,
    repository_id BIGINT NOT NULL,
    memory        TEXT NOT NULL,
    claimed_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (hook_id, repository_id)
);
CREATE TABLE hookmend_rebuilt_events (
    event_id    BIGINT PRIMARY KEY,
    match_key   TEXT NOT NULL, -- what it shares with its original, including the hook and the repository
    changed_at  BIGINT NOT NULL, -- by the payload, in seconds
    original_id BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE hookmend_run_errors (
    receiver TEXT PRIMARY KEY,
    ended_at BIGINT NOT NULL,
    message  TEXT NOT NULL
);
CREATE TABLE hookmend_admin_tokens (
    hash TEXT PRIMARY KEY
);
CREATE TABLE hookmend_sessions (
    hash       TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE hookmend_actions (
    id          TEXT PRIMARY KEY,
    kind        TEXT NOT NULL,
    actor       TEXT NOT NULL,
    filter      TEXT NOT NULL, -- the query of the URL that chose the targets
    destination TEXT NOT NULL,
    note        TEXT NOT NULL,
    targets     BIGINT NOT NULL,
    started_at  BIGINT NOT NULL,
    alive_at    BIGINT NOT NULL, -- its process renews this while it runs
    stopped_by  TEXT NOT NULL DEFAULT '',
    ended_at    BIGINT NOT NULL DEFAULT 0,
    changed     BIGINT NOT NULL DEFAULT 0,
    missed      BIGINT NOT NULL DEFAULT 0, -- the targets that it sends straight to a receiver, and that had not got through when it ended
    error       TEXT NOT NULL DEFAULT ''
);
CREATE TABLE hookmend_action_targets (
    action_id TEXT NOT NULL,
    guid      TEXT NOT NULL, -- or the id of a blind gap; empty for an application's own outbox row
    hook_id   BIGINT NOT NULL, -- the ledger's; zero if no pass knows the hook
    outbox_id BIGINT NOT NULL
);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('hookmend_migrations',2);
INSERT INTO sqlite_sequence VALUES('hookmend_events',3);
INSERT INTO sqlite_sequence VALUES('hookmend_outbox',7);
INSERT INTO sqlite_sequence VALUES('hookmend_hooks',2);
INSERT INTO sqlite_sequence VALUES('hookmend_deliveries',10);
INSERT INTO sqlite_sequence VALUES('hookmend_requests',3);
CREATE UNIQUE INDEX hookmend_migrations_once ON hookmend_migrations (version_id);
CREATE INDEX hookmend_deliveries_settled ON hookmend_deliveries (hook_id, settled_at, first_at, first_id);
CREATE INDEX hookmend_deliveries_troubled ON hookmend_deliveries (hook_id, first_at) WHERE cause <> '';
CREATE INDEX hookmend_requests_delivery ON hookmend_requests (delivery_id);
CREATE INDEX hookmend_events_source ON hookmend_events (source, received_at);
CREATE INDEX hookmend_events_age ON hookmend_events (pruned, received_at);
CREATE INDEX hookmend_outbox_unsent ON hookmend_outbox (destination, id) WHERE state = 'unsent';
CREATE INDEX hookmend_outbox_dead ON hookmend_outbox (destination, id) WHERE state = 'dead';
CREATE INDEX hookmend_outbox_series ON hookmend_outbox (series, id) WHERE state = 'unsent' AND series <> '';
CREATE INDEX hookmend_outbox_receipt ON hookmend_outbox (receipt_id) WHERE receipt_id > 0;
CREATE INDEX hookmend_tries_row ON hookmend_tries (outbox_id);
CREATE INDEX hookmend_tries_time ON hookmend_tries (at);
CREATE INDEX hookmend_outbox_tried ON hookmend_outbox (destination, tried_at)
    WHERE state <> 'sent' AND state <> 'dead' AND due_at > 1 AND NOT woken;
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
CREATE INDEX hookmend_deliveries_redelivered ON hookmend_deliveries (hook_id, first_at, first_id)
    WHERE settled_at <> 0 AND redeliveries > 0;
CREATE INDEX hookmend_subjects_subject ON hookmend_subjects (subject_key, changed_at) WHERE subject_key <> '';
CREATE INDEX hookmend_deliveries_listed ON hookmend_deliveries (
    (CASE WHEN settled_at = 0 THEN 0 WHEN requests > refusals OR settled_by = 'replay' THEN 1 ELSE 2 END),
    first_at, first_id
);
CREATE INDEX hookmend_deliveries_repository ON hookmend_deliveries (
    (repository_id + 0),
    (CASE WHEN settled_at = 0 THEN 0 WHEN requests > refusals OR settled_by = 'replay' THEN 1 ELSE 2 END),
    first_at, first_id
);
CREATE INDEX hookmend_events_repository ON hookmend_events (upper(repository), received_at);
CREATE INDEX hookmend_subjects_commit ON hookmend_subjects (lower(repository), event, after_sha);
CREATE INDEX hookmend_events_repository_id ON hookmend_events (lower(repository), id);
CREATE INDEX hookmend_outbox_skips_time ON hookmend_outbox_skips (at);
CREATE INDEX hookmend_outbox_lane ON hookmend_outbox (destination, (CASE WHEN woken THEN 1 ELSE due_at END), (id + 0))
    WHERE state <> 'sent' AND state <> 'dead';
CREATE INDEX hookmend_outbox_turn ON hookmend_outbox (destination, series, (held_until = 0), id)
    WHERE state <> 'sent' AND state <> 'dead' AND series <> '';
CREATE INDEX hookmend_facts_status ON hookmend_facts (hook_id, status, repository_id, happened_at);
CREATE INDEX hookmend_facts_subject ON hookmend_facts (subject_key, happened_at);
CREATE INDEX hookmend_facts_delivery ON hookmend_facts (other_guid) WHERE other_guid <> '';
CREATE INDEX hookmend_facts_named ON hookmend_facts (happened_at) WHERE opened_at > 0;
CREATE INDEX hookmend_rebuilt_events_unpaired ON hookmend_rebuilt_events (match_key) WHERE original_id = 0;
CREATE INDEX hookmend_rebuilt_events_original ON hookmend_rebuilt_events (original_id) WHERE original_id > 0;
CREATE INDEX hookmend_actions_started ON hookmend_actions (started_at);
CREATE INDEX hookmend_action_targets_action ON hookmend_action_targets (action_id);
CREATE INDEX hookmend_action_targets_guid ON hookmend_action_targets (guid);
COMMIT;
