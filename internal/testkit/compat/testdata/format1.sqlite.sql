PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE hookmend_migrations (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO hookmend_migrations VALUES(1,0,1,'2026-12-25 22:31:41');
INSERT INTO hookmend_migrations VALUES(2,1,1,'2026-12-25 22:31:41');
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
INSERT INTO hookmend_hooks VALUES(1,'http://127.0.0.1:44655','repository',103,'acme/api','http://127.0.0.1:45323','json','acme/api','{"window":259200000000000,"grace":300000000000,"backoff":60000000000,"max_redeliveries":10,"down_after":1800000000000,"filter":{}}','{"coverage":{"from":"2026-03-07T12:00:00Z","to":"2026-03-14T12:00:04Z"},"accounted":"2026-03-14T12:00:04Z","swept_at":"2026-03-14T12:00:04Z","head":{"etag":"W/\"bf2d4004b4efdc144609f711d22b5848d867a54cb313ce02002929ee5f909ccc\"","next":"","reaches":"2026-03-14T00:00:04Z","newest":["349c4120-1b62-db85-1192-665c504b350f","87226162-0421-7edd-b39e-7df969e0698a","3ada92f2-8b4c-eda3-8562-ebf047c6ff05","7b1a278f-5abe-8e9d-a907-fc9c29dfd432","69f59c27-3b6e-669a-c32a-6dd5e1b2cb63","44c8031c-b036-a735-0d8b-9b8603af662a","349c4120-1b62-db85-1192-665c504b350f","87226162-0421-7edd-b39e-7df969e0698a","3ada92f2-8b4c-eda3-8562-ebf047c6ff05","39fa9ec1-90ee-e7b6-f4df-f1100d6343e1"],"flowing":false}}',1773489604000,1773489609000,'','',0,0,'',0,3,'',0);
INSERT INTO hookmend_hooks VALUES(2,'http://127.0.0.1:44655','repository',107,'acme/docs','http://127.0.0.1:45323','json','acme/docs','{"window":259200000000000,"grace":300000000000,"backoff":60000000000,"max_redeliveries":10,"down_after":1800000000000,"filter":{}}','{"coverage":{"from":"2026-03-07T12:00:00Z","to":"2026-03-14T12:00:09Z"},"accounted":"2026-03-14T12:00:09Z","swept_at":"2026-03-14T12:00:09Z","head":{"etag":"W/\"de11403cc8f05801c00d11761c962c39d5321a85441d6b60b5497596d491b634\"","next":"","reaches":"2026-03-14T00:00:04Z","newest":["ad573668-6512-6e55-649e-cb23ae1d4888","e3d6c4d4-599e-0088-2384-ca981ee287ed","8b940be7-fb78-aaa6-b656-7dd7a3987996","a46e3763-2fa6-ca51-a13f-e39a567b3c23","f74efabe-f12e-a619-e30b-79bddef89cff","ff5a1ae0-12af-a5d4-c889-c50ad427aaf5","a68b412c-4282-555f-1554-6cf6e1fc4289","6208ef0f-7750-c111-548c-f90b6ea1d0d0","31489056-e091-6d59-fe3a-dd79e63f095a","3d914f93-48c9-cc0f-f8a7-9716700b9fcd"],"flowing":true}}',1773489609000,1773489609000,'','',0,0,'',0,0,'',0);
INSERT INTO hookmend_hooks VALUES(3,'http://127.0.0.1:44655','repository',109,'acme/old','http://127.0.0.1:45323','json','acme/old','{"window":259200000000000,"grace":300000000000,"backoff":60000000000,"max_redeliveries":10,"down_after":1800000000000,"filter":{}}','{"coverage":{"from":"2026-03-07T12:00:00Z","to":"2026-03-14T12:00:04Z"},"accounted":"2026-03-14T12:00:04Z","swept_at":"2026-03-14T12:00:04Z","head":{"etag":"W/\"4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945\"","next":"","reaches":null,"flowing":true}}',1773489604000,1773489604000,'disabled','GitHub sends nothing to it, and nothing is redelivered, until it is made active again',1773144000000,0,'',0,0,'',0);
INSERT INTO hookmend_hooks VALUES(4,'http://127.0.0.1:44655','repository',105,'acme/web','http://127.0.0.1:45323/web','json','acme/web','{"window":259200000000000,"grace":300000000000,"backoff":60000000000,"max_redeliveries":10,"down_after":1800000000000,"filter":{}}','{"coverage":{"from":"2026-03-07T12:00:00Z","to":"2026-03-14T12:00:04Z"},"accounted":"2026-03-14T12:00:04Z","swept_at":"2026-03-14T12:00:04Z","head":{"etag":"W/\"9c7f982256a83249ad0dbe870469254f522db88c8a9459ee1f6757cdb934ce23\"","next":"","reaches":"2026-03-12T18:00:04Z","newest":["a21855da-08cb-102d-1d21-7c53dc5824a3","81b8a03f-97e8-787c-53fe-1a86bda042b6","7688b6ef-5255-5962-d008-fff894223582","29db0c67-82db-d500-0559-ef4d9e953e30","82416496-09f8-8ccd-2a0a-5b233a07a538","434c9b5a-e514-646b-bd91-b50032ca579e","48449a14-a4ff-7d79-bb7a-1b6f3d488eba","eb624dbe-56eb-6620-ae62-080c10a273ca","a21855da-08cb-102d-1d21-7c53dc5824a3","81b8a03f-97e8-787c-53fe-1a86bda042b6"],"flowing":false}}',1773489604000,1773489609000,'','',0,0,'',0,0,'',0);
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
INSERT INTO hookmend_deliveries VALUES(1,4,'811786ad-1ae7-4adf-dd20-dd0372abaaeb','issues','<script>document.title=''run''</script>[2J',104,3800000000000000054,3800000000000000047,1773295200000,1,1773316804000,0,1,'failed to connect to host',0,0,'',0,1,0,1773316804000,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(2,4,'0b918943-df09-62bc-7a18-24c0555a3893','issues','<script>document.title=''run''</script>[2J',104,3800000000000000053,3800000000000000041,1773273600000,1,1773316803000,0,1,'failed to connect to host',0,0,'',0,1,0,1773316803000,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(3,4,'c6f3ac57-944a-5314-90cd-39902d0f7777','issues','<script>document.title=''run''</script>[2J',104,3800000000000000052,3800000000000000035,1773252000000,1,1773316802000,0,1,'failed to connect to host',0,0,'',0,1,0,1773316802000,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(4,4,'670671cd-9740-4156-226e-507973f2ab83','issues','<script>document.title=''run''</script>[2J',104,3800000000000000051,3800000000000000029,1773230400000,1,1773316801000,0,1,'failed to connect to host',0,0,'',0,1,0,1773316801000,'expired',1773489609000,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(5,4,'6f4b6612-125f-b3a0-daec-d2799dfd6c9c','issues','<script>document.title=''run''</script>[2J',104,3800000000000000050,3800000000000000023,1773208800000,1,1773316800000,0,1,'failed to connect to host',0,0,'',0,1,0,1773316800000,'expired',1773489609000,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(6,4,'e629fa65-98d7-3276-8f7c-726b4b621285','issues','<script>document.title=''run''</script>[2J',104,3800000000000000017,3800000000000000017,1773187200000,1,1773187200000,1773187200000,0,'',0,1773187200000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(7,4,'19581e27-de7c-ed00-ff1c-e50b2047e7a5','issues','<script>document.title=''run''</script>[2J',104,3800000000000000011,3800000000000000011,1773165600000,1,1773165600000,1773165600000,0,'',0,1773165600000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(8,4,'4e074085-62be-db8b-60ce-05c1decfe3ad','issues','<script>document.title=''run''</script>[2J',104,3800000000000000005,3800000000000000005,1773144000000,1,1773144000000,1773144000000,0,'',0,1773144000000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(9,1,'44cb730c-4204-80a0-477b-505ae68af508','push','',101,3800000000000000045,3800000000000000045,1773295200000,1,1773295200000,1773295200000,0,'',0,1773295200000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(10,1,'7a61b537-01be-fdae-0eee-ffaecc73f14e','push','',101,3800000000000000039,3800000000000000039,1773273600000,1,1773273600000,1773273600000,0,'',0,1773273600000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(11,1,'eb1e33e8-a81b-697b-7585-5af6bfcdbcbf','push','',101,3800000000000000033,3800000000000000033,1773252000000,1,1773252000000,1773252000000,0,'',0,1773252000000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(12,1,'b7a56873-cd77-1f2c-446d-369b649430b6','push','',101,3800000000000000027,3800000000000000027,1773230400000,1,1773230400000,1773230400000,0,'',0,1773230400000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(13,1,'9400f1b2-1cb5-27d7-fa3d-3eabba93557a','push','',101,3800000000000000021,3800000000000000021,1773208800000,1,1773208800000,1773208800000,0,'',0,1773208800000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(14,1,'3fdba35f-04dc-8c46-2986-c992bcf87554','push','',101,3800000000000000015,3800000000000000015,1773187200000,1,1773187200000,1773187200000,0,'',0,1773187200000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(15,1,'7902699b-e42c-8a8e-46fb-bb4501726517','push','',101,3800000000000000009,3800000000000000009,1773165600000,1,1773165600000,1773165600000,0,'',0,1773165600000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(16,1,'6b86b273-ff34-fce1-9d6b-804eff5a3f57','push','',101,3800000000000000003,3800000000000000003,1773144000000,1,1773144000000,1773144000000,0,'',0,1773144000000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(22,4,'29db0c67-82db-d500-0559-ef4d9e953e30','issues','<script>document.title=''run''</script>[2J',104,3800000000000000100,3800000000000000100,1773468004000,1,1773468004000,0,0,'failed to connect to host',0,0,'',0,0,0,0,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(23,4,'82416496-09f8-8ccd-2a0a-5b233a07a538','issues','<script>document.title=''run''</script>[2J',104,3800000000000000094,3800000000000000094,1773446404000,1,1773446404000,0,0,'failed to connect to host',0,0,'',0,0,0,0,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(24,4,'434c9b5a-e514-646b-bd91-b50032ca579e','issues','<script>document.title=''run''</script>[2J',104,3800000000000000088,3800000000000000088,1773424804000,1,1773424804000,0,0,'failed to connect to host',0,0,'',0,0,0,0,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(25,4,'48449a14-a4ff-7d79-bb7a-1b6f3d488eba','issues','<script>document.title=''run''</script>[2J',104,3800000000000000082,3800000000000000082,1773403204000,1,1773403204000,0,0,'failed to connect to host',0,0,'',0,0,0,0,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(26,4,'eb624dbe-56eb-6620-ae62-080c10a273ca','issues','<script>document.title=''run''</script>[2J',104,3800000000000000076,3800000000000000076,1773381604000,1,1773381604000,0,0,'failed to connect to host',0,0,'',0,0,0,0,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(27,4,'a21855da-08cb-102d-1d21-7c53dc5824a3','issues','<script>document.title=''run''</script>[2J',104,3800000000000000106,3800000000000000070,1773360004000,1,1773489607000,0,1,'failed to connect to host',0,0,'',0,1,0,1773489607000,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(28,4,'81b8a03f-97e8-787c-53fe-1a86bda042b6','issues','<script>document.title=''run''</script>[2J',104,3800000000000000104,3800000000000000064,1773338404000,1,1773489605000,0,1,'failed to connect to host',0,0,'',0,1,0,1773489605000,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(29,4,'7688b6ef-5255-5962-d008-fff894223582','issues','<script>document.title=''run''</script>[2J',104,3800000000000000103,3800000000000000058,1773316804000,1,1773489604000,0,1,'failed to connect to host',0,0,'',0,1,0,1773489604000,'',0,0,'',1,0,0);
INSERT INTO hookmend_deliveries VALUES(30,1,'7b1a278f-5abe-8e9d-a907-fc9c29dfd432','push','',101,3800000000000000098,3800000000000000098,1773468004000,1,1773468004000,1773468004000,0,'',0,1773468004000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(31,1,'69f59c27-3b6e-669a-c32a-6dd5e1b2cb63','push','',101,3800000000000000092,3800000000000000092,1773446404000,1,1773446404000,1773446404000,0,'',0,1773446404000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(32,1,'44c8031c-b036-a735-0d8b-9b8603af662a','push','',101,3800000000000000086,3800000000000000086,1773424804000,1,1773424804000,1773424804000,0,'',0,1773424804000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(33,1,'349c4120-1b62-db85-1192-665c504b350f','push','',101,3800000000000000108,3800000000000000080,1773403204000,1,1773489609000,1773489609000,1,'failed to connect to host',0,1773489609000,'log',0,1,0,1773489609000,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(34,1,'87226162-0421-7edd-b39e-7df969e0698a','push','',101,3800000000000000107,3800000000000000074,1773381604000,1,1773489608000,1773489608000,1,'failed to connect to host',0,1773489608000,'log',0,1,0,1773489608000,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(35,1,'3ada92f2-8b4c-eda3-8562-ebf047c6ff05','push','',101,3800000000000000105,3800000000000000068,1773360004000,1,1773489606000,1773489606000,1,'failed to connect to host',0,1773489606000,'log',0,1,0,1773489606000,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(36,1,'39fa9ec1-90ee-e7b6-f4df-f1100d6343e1','push','',101,3800000000000000062,3800000000000000062,1773338404000,1,1773338404000,1773338404000,0,'',0,1773338404000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(37,1,'2fca346d-b656-1871-02ce-806ac732e06a','push','',101,3800000000000000056,3800000000000000056,1773316804000,1,1773316804000,1773316804000,0,'',0,1773316804000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(44,2,'ad573668-6512-6e55-649e-cb23ae1d4888','push','',106,3800000000000000102,3800000000000000102,1773468004000,1,1773468004000,1773468004000,0,'',0,1773468004000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(45,2,'e3d6c4d4-599e-0088-2384-ca981ee287ed','push','',106,3800000000000000096,3800000000000000096,1773446404000,1,1773446404000,1773446404000,0,'',0,1773446404000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(46,2,'8b940be7-fb78-aaa6-b656-7dd7a3987996','push','',106,3800000000000000090,3800000000000000090,1773424804000,1,1773424804000,1773424804000,0,'',0,1773424804000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(47,2,'a46e3763-2fa6-ca51-a13f-e39a567b3c23','push','',106,3800000000000000084,3800000000000000084,1773403204000,1,1773403204000,1773403204000,0,'',0,1773403204000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(48,2,'f74efabe-f12e-a619-e30b-79bddef89cff','push','',106,3800000000000000078,3800000000000000078,1773381604000,1,1773381604000,1773381604000,0,'',0,1773381604000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(49,2,'ff5a1ae0-12af-a5d4-c889-c50ad427aaf5','push','',106,3800000000000000072,3800000000000000072,1773360004000,1,1773360004000,1773360004000,0,'',0,1773360004000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(50,2,'a68b412c-4282-555f-1554-6cf6e1fc4289','push','',106,3800000000000000066,3800000000000000066,1773338404000,1,1773338404000,1773338404000,0,'',0,1773338404000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(51,2,'6208ef0f-7750-c111-548c-f90b6ea1d0d0','push','',106,3800000000000000060,3800000000000000060,1773316804000,1,1773316804000,1773316804000,0,'',0,1773316804000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(52,2,'31489056-e091-6d59-fe3a-dd79e63f095a','push','',106,3800000000000000049,3800000000000000049,1773295200000,1,1773295200000,1773295200000,0,'',0,1773295200000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(53,2,'3d914f93-48c9-cc0f-f8a7-9716700b9fcd','push','',106,3800000000000000043,3800000000000000043,1773273600000,1,1773273600000,1773273600000,0,'',0,1773273600000,'log',0,0,0,0,'',0,0,'',0,0,0);
INSERT INTO hookmend_deliveries VALUES(54,2,'9f14025a-f006-5b30-e47e-23ebb3b491d3','push','',106,3800000000000000037,3800000000000000037,1773252000000,1,1773252000000,1773252000000,0,'',0,1773252000000,'log',0,0,0,0,'',0,0,'',0,0,0);
CREATE TABLE hookmend_attempts (
    delivery_id BIGINT NOT NULL,
    id          BIGINT NOT NULL,
    at          BIGINT NOT NULL,
    redelivery  BOOLEAN NOT NULL,
    code        INTEGER NOT NULL,
    status      TEXT NOT NULL,
    PRIMARY KEY (delivery_id, id)
) WITHOUT ROWID;
INSERT INTO hookmend_attempts VALUES(1,3800000000000000047,1773295200000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(1,3800000000000000054,1773316804000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(2,3800000000000000041,1773273600000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(2,3800000000000000053,1773316803000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(3,3800000000000000035,1773252000000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(3,3800000000000000052,1773316802000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(4,3800000000000000029,1773230400000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(4,3800000000000000051,1773316801000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(5,3800000000000000023,1773208800000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(5,3800000000000000050,1773316800000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(6,3800000000000000017,1773187200000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(7,3800000000000000011,1773165600000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(8,3800000000000000005,1773144000000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(9,3800000000000000045,1773295200000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(10,3800000000000000039,1773273600000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(11,3800000000000000033,1773252000000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(12,3800000000000000027,1773230400000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(13,3800000000000000021,1773208800000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(14,3800000000000000015,1773187200000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(15,3800000000000000009,1773165600000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(16,3800000000000000003,1773144000000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(22,3800000000000000100,1773468004000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(23,3800000000000000094,1773446404000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(24,3800000000000000088,1773424804000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(25,3800000000000000082,1773403204000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(26,3800000000000000076,1773381604000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(27,3800000000000000070,1773360004000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(27,3800000000000000106,1773489607000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(28,3800000000000000064,1773338404000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(28,3800000000000000104,1773489605000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(29,3800000000000000058,1773316804000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(29,3800000000000000103,1773489604000,1,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(30,3800000000000000098,1773468004000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(31,3800000000000000092,1773446404000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(32,3800000000000000086,1773424804000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(33,3800000000000000080,1773403204000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(33,3800000000000000108,1773489609000,1,200,'OK');
INSERT INTO hookmend_attempts VALUES(34,3800000000000000074,1773381604000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(34,3800000000000000107,1773489608000,1,200,'OK');
INSERT INTO hookmend_attempts VALUES(35,3800000000000000068,1773360004000,0,502,'failed to connect to host');
INSERT INTO hookmend_attempts VALUES(35,3800000000000000105,1773489606000,1,200,'OK');
INSERT INTO hookmend_attempts VALUES(36,3800000000000000062,1773338404000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(37,3800000000000000056,1773316804000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(44,3800000000000000102,1773468004000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(45,3800000000000000096,1773446404000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(46,3800000000000000090,1773424804000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(47,3800000000000000084,1773403204000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(48,3800000000000000078,1773381604000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(49,3800000000000000072,1773360004000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(50,3800000000000000066,1773338404000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(51,3800000000000000060,1773316804000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(52,3800000000000000049,1773295200000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(53,3800000000000000043,1773273600000,0,200,'OK');
INSERT INTO hookmend_attempts VALUES(54,3800000000000000037,1773252000000,0,200,'OK');
CREATE TABLE hookmend_requests (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    delivery_id  BIGINT NOT NULL,
    at           BIGINT NOT NULL,
    redeliveries INTEGER NOT NULL,
    answer       TEXT NOT NULL,
    message      TEXT NOT NULL
);
INSERT INTO hookmend_requests VALUES(1,5,1773316800000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(2,4,1773316801000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(3,3,1773316802000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(4,2,1773316803000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(5,1,1773316804000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(6,29,1773489604000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(7,28,1773489605000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(8,35,1773489606000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(9,27,1773489607000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(10,34,1773489608000,0,'accepted','');
INSERT INTO hookmend_requests VALUES(11,33,1773489609000,0,'accepted','');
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
INSERT INTO hookmend_blind_gaps VALUES(2,1773144000000,1773230409000,1773489609000,0,'');
CREATE TABLE hookmend_dismissals (
    before_at    BIGINT PRIMARY KEY,
    dismissed_at BIGINT NOT NULL,
    note         TEXT NOT NULL
);
INSERT INTO hookmend_dismissals VALUES(1772626200000,1773489609000,'before our time');
CREATE TABLE hookmend_listings (
    name       TEXT PRIMARY KEY,
    etag       TEXT NOT NULL,
    result     TEXT NOT NULL,
    checked_at BIGINT NOT NULL
);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:44655 hooks of acme/api page 1','W/"96772465ad243ac67598b1454c81b2f23d79aa302d3a070145463142bfe28be2"','{"items":[{"owner":{"account":"acme","repository":"api"},"id":103,"url":"http://127.0.0.1:45323","content_type":"json","active":true,"has_secret":true}],"next_page":0}',1773489604000);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:44655 hooks of acme/old page 1','W/"27a14a2623ca232d70a44d6f7d792196c7b31e691227e4f3c3a34b6598061a94"','{"items":[{"owner":{"account":"acme","repository":"old"},"id":109,"url":"http://127.0.0.1:45323","content_type":"json","active":false,"has_secret":true}],"next_page":0}',1773489604000);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:44655 hooks of acme/docs page 1','W/"bd7118ea99d6bf641d0d649f40db793ae60e3de78cae6982c8c1c5c1750a3b63"','{"items":[{"owner":{"account":"acme","repository":"docs"},"id":107,"url":"http://127.0.0.1:45323","content_type":"json","active":true,"has_secret":true}],"next_page":0}',1773489609000);
INSERT INTO hookmend_listings VALUES('http://127.0.0.1:44655 hooks of acme/web page 1','W/"646e09a0285043078a6752b7fc721e9caf2b7c1616d5aacfbd60e7fa1c22d3a3"','{"items":[{"owner":{"account":"acme","repository":"web"},"id":105,"url":"http://127.0.0.1:45323/web","content_type":"json","active":true,"has_secret":true}],"next_page":0}',1773489604000);
CREATE TABLE hookmend_payloads (
    delivery_id BIGINT PRIMARY KEY,
    repository  TEXT NOT NULL,
    headers     TEXT NOT NULL,
    body        BLOB NOT NULL
);
INSERT INTO hookmend_payloads VALUES(2,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["0b918943-df09-62bc-7a18-24c0555a3893"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(3,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["c6f3ac57-944a-5314-90cd-39902d0f7777"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(5,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["6f4b6612-125f-b3a0-daec-d2799dfd6c9c"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(4,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["670671cd-9740-4156-226e-507973f2ab83"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(1,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["811786ad-1ae7-4adf-dd20-dd0372abaaeb"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(28,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["81b8a03f-97e8-787c-53fe-1a86bda042b6"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(26,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["eb624dbe-56eb-6620-ae62-080c10a273ca"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(25,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["48449a14-a4ff-7d79-bb7a-1b6f3d488eba"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(29,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["7688b6ef-5255-5962-d008-fff894223582"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(24,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["434c9b5a-e514-646b-bd91-b50032ca579e"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(27,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["a21855da-08cb-102d-1d21-7c53dc5824a3"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(23,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["82416496-09f8-8ccd-2a0a-5b233a07a538"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
INSERT INTO hookmend_payloads VALUES(22,'acme/web','{"Content-Type":["application/json"],"User-Agent":["GitHub-Hookshot/fake"],"X-Github-Delivery":["29db0c67-82db-d500-0559-ef4d9e953e30"],"X-Github-Event":["issues"],"X-Github-Hook-Id":["105"],"X-Github-Hook-Installation-Target-Id":["104"],"X-Github-Hook-Installation-Target-Type":["repository"],"X-Hub-Signature":["sha1=31f4679f7d73ec31bfd2fc7a60257d9d6391e21f"],"X-Hub-Signature-256":["sha256=64f7ccfd94f03dfe5f7084ba32306c584d0638b8b6d1178922dfadd2f47666a3"]}',X'7b22616374696f6e223a225c75303033637363726970745c7530303365646f63756d656e742e7469746c653d2772756e275c75303033632f7363726970745c75303033655c75303031625b324a222c227265706f7369746f7279223a7b226964223a3130342c2266756c6c5f6e616d65223a2261636d652f776562227d2c2273656e646572223a7b226c6f67696e223a22612d626f74227d7d');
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
INSERT INTO hookmend_events VALUES(1,'hook:1','sent',1,'push','','acme/api','',0,46,1773489609000,0,'null',X'7b226964223a333830303030303030303030303030303030312c2270726976617465223a225041594c4f4144227d');
INSERT INTO hookmend_events VALUES(2,'hook:1','dead',1,'push','','acme/api','',0,46,1773489609000,0,'null',X'7b226964223a333830303030303030303030303030303030312c2270726976617465223a225041594c4f4144227d');
INSERT INTO hookmend_events VALUES(3,'hook:1','unsent',1,'push','','acme/api','',0,46,1773489609000,0,'null',X'7b226964223a333830303030303030303030303030303030312c2270726976617465223a225041594c4f4144227d');
CREATE TABLE hookmend_tokens (
    name         TEXT PRIMARY KEY,
    hash         TEXT NOT NULL,
    owner        BOOLEAN NOT NULL,
    repositories TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    CONSTRAINT hookmend_tokens_hash UNIQUE (hash)
);
INSERT INTO hookmend_tokens VALUES('bot','hash',0,'["acme/api"]',0);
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
INSERT INTO hookmend_outbox VALUES(1,'app','push','','03b30fc6d7e9fc00dc1e80dd9dab2c03',1,'',1773489609000,'sent',0,0,0,1773489634000,1773489609000);
INSERT INTO hookmend_outbox VALUES(2,'app','push','','f726bd53a48fe19c7e4ae21e6af956c8',2,'',1773489609000,'dead',0,0,0,0,1773489609000);
INSERT INTO hookmend_outbox VALUES(3,'app','push','','b530eccdc60d2576661e7f5855ccbf56',3,'',1773489609000,'unsent',0,0,0,0,0);
INSERT INTO hookmend_outbox VALUES(4,'alert:webhook','alert.dead_letters','{"incident":"hookmend-dead_letters-e4tu4akmnpmqea7j4zoyw7l4br","kind":"dead_letters","status":"firing","time":"2026-03-14T12:00:09Z","summary":"app: 1 dead letter in the outbox","text":"app: 1 dead letter in the outbox\nCause: 1 timed out\nEvents: 1 push\nGUIDs: dead\nPayloads saved: 1 of 1\nNext: hookmend outbox --dead","hooks":[],"hook_count":0,"destination":"app","count":1,"blind_gaps":0,"events":[{"name":"push","count":1}],"guids":["dead"],"deadline":null,"payloads_saved":1,"cause":"1 timed out","next":"hookmend outbox --dead"}','500746c34c7070abc11e7983ecaba0b6',0,'alert:webhook hookmend-dead_letters-e4tu4akmnpmqea7j4zoyw7l4br',1773489609000,'unsent',0,0,0,0,0);
CREATE TABLE hookmend_tries (
    outbox_id   BIGINT NOT NULL,
    destination TEXT NOT NULL,
    at          BIGINT NOT NULL,
    code        INTEGER NOT NULL,
    duration_ms BIGINT NOT NULL,
    error       TEXT NOT NULL
);
INSERT INTO hookmend_tries VALUES(1,'app',1773489609000,200,12,'');
INSERT INTO hookmend_tries VALUES(2,'app',1773489609000,0,15000,'timed out');
CREATE TABLE hookmend_holds (
    destination TEXT PRIMARY KEY,
    held_until  BIGINT NOT NULL
);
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
INSERT INTO hookmend_alerts VALUES('destination app','app','dead_letters','hookmend-dead_letters-e4tu4akmnpmqea7j4zoyw7l4br','alert:webhook','',1773489609000,0,0,1773489609000,'');
CREATE TABLE hookmend_runs (
    ended_at     BIGINT NOT NULL,
    succeeded_at BIGINT NOT NULL,
    quota_left   BIGINT NOT NULL
);
INSERT INTO hookmend_runs VALUES(1773489609000,1773489609000,4000);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('hookmend_migrations',2);
INSERT INTO sqlite_sequence VALUES('hookmend_hooks',4);
INSERT INTO sqlite_sequence VALUES('hookmend_deliveries',54);
INSERT INTO sqlite_sequence VALUES('hookmend_requests',11);
INSERT INTO sqlite_sequence VALUES('hookmend_events',3);
INSERT INTO sqlite_sequence VALUES('hookmend_outbox',4);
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
COMMIT;
