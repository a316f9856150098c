BEGIN TRANSACTION;
CREATE TABLE rulewood_actuals (
	decision_id INTEGER NOT NULL, 
	actual TEXT NOT NULL, 
	loss DOUBLE NOT NULL, 
	made_at DATETIME NOT NULL, 
	made_by TEXT NOT NULL, observed_at DATETIME, 
	PRIMARY KEY (decision_id)
);
INSERT INTO "rulewood_actuals" VALUES(1,'no',1.0,'2027-01-08 16:42:15.196756','analyst','2027-01-08 16:42:15.196756');
INSERT INTO "rulewood_actuals" VALUES(3,'no',1.0,'2027-01-08 16:42:15.196756','analyst','2027-01-08 16:42:15.196756');
INSERT INTO "rulewood_actuals" VALUES(5,'no',0.0,'2027-01-08 16:42:15.196756','analyst','2027-01-08 16:42:15.196756');
CREATE TABLE rulewood_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT rulewood_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "rulewood_alembic_version" VALUES('0004');
CREATE TABLE rulewood_class_counts (
	version_id INTEGER NOT NULL, 
	node INTEGER NOT NULL, 
	class TEXT NOT NULL, 
	weight DOUBLE NOT NULL, 
	training_rows BIGINT NOT NULL, 
	holdout_rows BIGINT NOT NULL, 
	weighted_rows DOUBLE, 
	PRIMARY KEY (version_id, node, class), 
	FOREIGN KEY(version_id) REFERENCES rulewood_versions (id)
);
INSERT INTO "rulewood_class_counts" VALUES(1,0,'no',133.0,133,45,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,0,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,1,'no',94.0,94,28,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,2,'no',39.0,39,17,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,2,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,3,'no',34.0,34,17,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,4,'no',5.0,5,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,4,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,5,'no',5.0,5,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,5,'yes',2.0,2,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,6,'yes',12.0,12,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,0,'',147.0,147,53,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,1,'',79.0,79,40,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,2,'',68.0,68,13,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,0,'no',133.0,133,45,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,0,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,1,'no',94.0,94,28,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,2,'no',39.0,39,17,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,2,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,3,'no',34.0,34,17,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,4,'no',5.0,5,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,4,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,5,'no',5.0,5,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,5,'yes',2.0,2,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,6,'yes',12.0,12,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,0,'no',161.0,161,55,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,0,'yes',16.0,16,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,1,'no',114.0,114,38,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,1,'yes',2.0,2,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,2,'no',47.0,47,17,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,2,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,3,'no',40.0,40,17,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,4,'no',7.0,7,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,4,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,5,'no',7.0,7,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,5,'yes',2.0,2,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(4,6,'yes',12.0,12,8,NULL);
CREATE TABLE rulewood_conditions (
	version_id INTEGER NOT NULL, 
	node INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	field TEXT NOT NULL, 
	text TEXT NOT NULL, 
	above DOUBLE, 
	at_most DOUBLE, 
	categories JSON, 
	takes_unknown BOOLEAN NOT NULL, 
	stand_ins JSON, 
	PRIMARY KEY (version_id, node, position), 
	FOREIGN KEY(version_id) REFERENCES rulewood_versions (id)
);
INSERT INTO "rulewood_conditions" VALUES(1,1,0,'amount','amount <= 718',NULL,718.0,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,3,0,'amount','(amount > 718 or missing)',718.0,NULL,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,3,1,'channel','channel in (shop, 电话)',NULL,NULL,'["shop", "电话"]',1,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,5,0,'amount','amount is missing',0.0,0.0,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,5,1,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,6,0,'amount','amount > 718',718.0,NULL,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,6,1,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(2,1,0,'day','day <= 2024-05-16',NULL,19859.0,NULL,1,'[{"field": "amount", "text": "(amount <= 957 or missing)", "above": null, "at_most": 957, "values": null, "takes_unknown": true, "stand_ins": []}]');
INSERT INTO "rulewood_conditions" VALUES(2,2,0,'day','day > 2024-05-16',19859.0,NULL,NULL,1,'[{"field": "amount", "text": "amount > 957", "above": 957, "at_most": null, "values": null, "takes_unknown": false, "stand_ins": []}]');
INSERT INTO "rulewood_conditions" VALUES(3,7,0,'channel','channel = fax',NULL,NULL,'["fax"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,1,0,'amount','amount <= 718',NULL,718.0,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,3,0,'amount','(amount > 718 or missing)',718.0,NULL,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,3,1,'channel','channel in (shop, 电话)',NULL,NULL,'["shop", "电话"]',1,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,5,0,'amount','amount is missing',0.0,0.0,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,5,1,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,6,0,'amount','amount > 718',718.0,NULL,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,6,1,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,7,0,'channel','channel = fax',NULL,NULL,'["fax"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,1,0,'amount','amount <= 718',NULL,718.0,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,3,0,'amount','(amount > 718 or missing)',718.0,NULL,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,3,1,'channel','channel in (shop, 电话)',NULL,NULL,'["shop", "电话"]',1,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,5,0,'amount','amount is missing',0.0,0.0,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,5,1,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,6,0,'amount','amount > 718',718.0,NULL,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(4,6,1,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
CREATE TABLE rulewood_daily_actuals (
	model TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	day TEXT NOT NULL, 
	rule_id TEXT NOT NULL, 
	action TEXT NOT NULL, 
	actual TEXT NOT NULL, 
	actuals BIGINT NOT NULL, 
	loss DOUBLE NOT NULL, 
	loss_squared DOUBLE NOT NULL, 
	actual_sum DOUBLE NOT NULL, 
	PRIMARY KEY (model, version, day, rule_id, action, actual)
);
INSERT INTO "rulewood_daily_actuals" VALUES('review',2,'2027-01-08','4606ac80ac60','refer','no',1,1.0,1.0,0.0);
INSERT INTO "rulewood_daily_actuals" VALUES('review',2,'2027-01-08','de4a01e2933c','refer','no',1,1.0,1.0,0.0);
INSERT INTO "rulewood_daily_actuals" VALUES('review',2,'2027-01-08','f949883c8ea2','pass','no',1,0.0,0.0,0.0);
CREATE TABLE rulewood_decisions (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	decided_at DATETIME NOT NULL, 
	model TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	record_key TEXT, 
	record JSON NOT NULL, 
	rule_id TEXT NOT NULL, 
	decision TEXT NOT NULL, 
	confidence DOUBLE
, action TEXT, risk DOUBLE, trial BOOLEAN DEFAULT 0 NOT NULL, raw_record JSON);
INSERT INTO "rulewood_decisions" VALUES(1,'2027-01-08 16:42:10.448088','review',2,'0','{"id":0,"amount":900,"channel":"web"}','4606ac80ac60','yes',0.98623542915046547,'refer',0.98623542915046547,0,NULL);
INSERT INTO "rulewood_decisions" VALUES(2,'2027-01-08 16:42:11.190977','minutes',1,'0','{"id":0,"amount":900,"channel":"web"}','ee9c17e78e33','0.542621',NULL,NULL,NULL,0,NULL);
INSERT INTO "rulewood_decisions" VALUES(3,'2027-01-08 16:42:11.936825','review',2,'1','{"id":1,"channel":"fax"}','de4a01e2933c','yes',1.0,'refer',0.095238095238095233,0,NULL);
INSERT INTO "rulewood_decisions" VALUES(4,'2027-01-08 16:42:12.686334','minutes',1,'1','{"id":1,"channel":"fax"}','ee9c17e78e33','0.542621',NULL,NULL,NULL,0,NULL);
INSERT INTO "rulewood_decisions" VALUES(5,'2027-01-08 16:42:13.425800','review',2,'2','{"id":2,"channel":"电话","day":"2024-07-01"}','f949883c8ea2','no',0.99944913860176099,'pass',0.00055086139823901092,0,NULL);
INSERT INTO "rulewood_decisions" VALUES(6,'2027-01-08 16:42:14.169022','minutes',1,'2','{"id":2,"channel":"电话","day":"2024-07-01"}','9307f98c206c','20.4906',NULL,NULL,NULL,0,NULL);
CREATE TABLE rulewood_drift_checks (
	model TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	pending_changes BIGINT NOT NULL, 
	checked_at DATETIME, 
	status TEXT, 
	drifted_subjects JSON, 
	PRIMARY KEY (model, version)
);
INSERT INTO "rulewood_drift_checks" VALUES('review',2,6,NULL,NULL,NULL);
INSERT INTO "rulewood_drift_checks" VALUES('minutes',1,3,NULL,NULL,NULL);
CREATE TABLE rulewood_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	subject TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	message TEXT NOT NULL, 
	detail JSON NOT NULL, 
	model TEXT, 
	delivery TEXT, webhook_id BIGINT, 
	CONSTRAINT rulewood_events_subject UNIQUE (subject)
);
INSERT INTO "rulewood_events" VALUES(1,'job 1','job','2027-01-08 16:42:18.757487','On 63 rows that neither trained on, its AUC is 1.0000, against 1.0000 for version 2: a gain of +0.000 to +0.000. It changes 0.0% of the actions. There is too little evidence: the gate needs 100 rows. It waits for a person, as promotion is manual.','{"id": 1, "model": "review", "fresh": false, "made_at": "2027-01-08T16:42:18.072184Z", "made_by": "analyst", "status": "awaiting_review", "result": "awaiting_review", "stage": null, "progress": null, "finished_at": "2027-01-08T16:42:18.753966Z", "version": 3, "message": "On 63 rows that neither trained on, its AUC is 1.0000, against 1.0000 for version 2: a gain of +0.000 to +0.000. It changes 0.0% of the actions. There is too little evidence: the gate needs 100 rows. It waits for a person, as promotion is manual.", "findings": {"against": 2, "rules": 5, "kept_rules": 5, "removed_rules": 0, "kept_rows": 1.0, "contest": {"rows": 63, "changed": 0, "score": {"metric": "AUC", "rows": 63, "live": 1.0, "candidate": 1.0, "gain": 0.0, "interval": [0.0, 0.0], "recalls": [{"outcome": "no", "rows": 55, "live": 0.3090909090909091, "candidate": 0.3090909090909091, "discordant_rows": 0}, {"outcome": "yes", "rows": 8, "live": 1.0, "candidate": 1.0, "discordant_rows": 0}], "action_recall": {"outcome": "refer", "rows": 8, "live": 1.0, "candidate": 1.0, "discordant_rows": 0}}, "compares_actions": true}, "data_problems": [], "notes": ["These fields follow time, so only missing and extreme values were checked: \"day\".", "With 40 new rows to check, a broken load could go unnoticed."]}}','review',NULL,2222254206818198);
CREATE TABLE rulewood_firings (
	model TEXT NOT NULL, 
	rule_id TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	decisions BIGINT NOT NULL, 
	actuals BIGINT NOT NULL, 
	loss DOUBLE NOT NULL, 
	loss_squared DOUBLE NOT NULL, 
	first_id BIGINT, 
	last_id BIGINT, 
	PRIMARY KEY (model, rule_id, version)
);
INSERT INTO "rulewood_firings" VALUES('review','4606ac80ac60',2,1,1,1.0,1.0,1,1);
INSERT INTO "rulewood_firings" VALUES('review','de4a01e2933c',2,1,1,1.0,1.0,3,3);
INSERT INTO "rulewood_firings" VALUES('review','f949883c8ea2',2,1,1,0.0,0.0,5,5);
INSERT INTO "rulewood_firings" VALUES('minutes','9307f98c206c',1,1,0,0.0,0.0,6,6);
INSERT INTO "rulewood_firings" VALUES('minutes','ee9c17e78e33',1,2,0,0.0,0.0,2,4);
CREATE TABLE rulewood_hours (
	model TEXT NOT NULL, 
	hour DATETIME NOT NULL, 
	version INTEGER NOT NULL, 
	decisions BIGINT NOT NULL, 
	actuals BIGINT NOT NULL, 
	loss DOUBLE NOT NULL, 
	loss_squared DOUBLE NOT NULL, 
	first_id BIGINT, 
	last_id BIGINT, 
	bins JSON, 
	PRIMARY KEY (model, hour, version)
);
INSERT INTO "rulewood_hours" VALUES('review','2027-01-08 16:00:00.000000',2,3,3,2.0,2.0,1,5,'{"6": 1, "action refer": 2, "7": 1, "3": 1, "action pass": 1, "key 239": 1.0, "key 228": 1.0, "key 33": 1.0, "0.0": 2.0, "0.9": 1.0, "1.1": 1.0, "1.2": 1.0, "1.4": 1.0, "2.0": 2.0, "2.6": 1.0, "sampled": 3, "weight": 3, "squares": 3.0}');
INSERT INTO "rulewood_hours" VALUES('minutes','2027-01-08 16:00:00.000000',1,3,0,0.0,0.0,2,6,'{"2": 1, "1": 2, "key 239": 1.0, "key 228": 1.0, "key 33": 1.0, "0.0": 2.0, "0.9": 1.0, "1.0": 2.0, "1.6": 1.0, "2.0": 1.0, "2.1": 1.0, "2.2": 1.0, "3.0": 3.0, "sampled": 3, "weight": 3, "squares": 3.0}');
CREATE TABLE rulewood_idempotency_keys (
	digest TEXT NOT NULL, 
	request_digest TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	version INTEGER NOT NULL, 
	trial BOOLEAN NOT NULL, 
	decision_ids JSON NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE rulewood_jobs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	model TEXT NOT NULL, 
	fresh BOOLEAN NOT NULL, 
	made_at DATETIME NOT NULL, 
	made_by TEXT NOT NULL, 
	status TEXT NOT NULL, 
	stage TEXT, 
	progress DOUBLE, 
	finished_at DATETIME, 
	version INTEGER, 
	message TEXT, 
	findings JSON, 
	FOREIGN KEY(model) REFERENCES rulewood_models (name)
);
INSERT INTO "rulewood_jobs" VALUES(1,'review',0,'2027-01-08 16:42:18.072184','analyst','awaiting_review',NULL,NULL,'2027-01-08 16:42:18.753966',3,'On 63 rows that neither trained on, its AUC is 1.0000, against 1.0000 for version 2: a gain of +0.000 to +0.000. It changes 0.0% of the actions. There is too little evidence: the gate needs 100 rows. It waits for a person, as promotion is manual.','{"against": 2, "rules": 5, "kept_rules": 5, "removed_rules": 0, "kept_rows": 1.0, "contest": {"rows": 63, "changed": 0, "score": {"metric": "AUC", "rows": 63, "live": 1.0, "candidate": 1.0, "gain": 0.0, "interval": [0.0, 0.0], "recalls": [{"outcome": "no", "rows": 55, "live": 0.3090909090909091, "candidate": 0.3090909090909091, "discordant_rows": 0}, {"outcome": "yes", "rows": 8, "live": 1.0, "candidate": 1.0, "discordant_rows": 0}], "action_recall": {"outcome": "refer", "rows": 8, "live": 1.0, "candidate": 1.0, "discordant_rows": 0}}, "compares_actions": true}, "data_problems": [], "notes": ["These fields follow time, so only missing and extreme values were checked: \"day\".", "With 40 new rows to check, a broken load could go unnoticed."]}');
CREATE TABLE rulewood_keys (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	created_by TEXT NOT NULL, 
	revoked_at DATETIME, 
	PRIMARY KEY (name)
);
INSERT INTO "rulewood_keys" VALUES('checkout','decide','23deaedf3cbcbcdf825017daf78e333dc4b3db047685572f819a061be3c6c307','2027-01-08 16:42:09.715788','analyst',NULL);
CREATE TABLE rulewood_models (
	name TEXT NOT NULL, 
	live_version INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "rulewood_models" VALUES('review',2,'2027-01-08 16:42:00.893206');
INSERT INTO "rulewood_models" VALUES('minutes',1,'2027-01-08 16:42:02.606182');
CREATE TABLE rulewood_nodes (
	version_id INTEGER NOT NULL, 
	node INTEGER NOT NULL, 
	parent INTEGER, 
	position INTEGER NOT NULL, 
	branch TEXT, 
	categories JSON, 
	share DOUBLE NOT NULL, 
	field TEXT, 
	threshold DOUBLE, 
	unknown_child INTEGER, 
	stand_in JSON, 
	PRIMARY KEY (version_id, node), 
	FOREIGN KEY(version_id) REFERENCES rulewood_versions (id)
);
INSERT INTO "rulewood_nodes" VALUES(1,0,NULL,0,NULL,NULL,1.0,'amount',718.0,2,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,1,0,0,'amount <= 718',NULL,0.63945578231292521,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,2,0,1,'(amount > 718 or missing)',NULL,0.36054421768707484,'channel',NULL,3,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,3,2,0,'channel in (shop, 电话)','["shop", "电话"]',0.64150943396226412,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,4,2,1,'channel = web','["web"]',0.35849056603773583,'amount',9.0e+999,5,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,5,4,1,'amount is missing',NULL,0.36842105263157893,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,6,4,0,'amount is not missing',NULL,0.63157894736842102,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(2,0,NULL,0,NULL,NULL,1.0,'day',19859.0,1,'{"field": "amount", "threshold": 957.0, "children": [1, 2]}');
INSERT INTO "rulewood_nodes" VALUES(2,1,0,0,'day <= 2024-05-16',NULL,0.5374149659863946,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(2,2,0,1,'day > 2024-05-16',NULL,0.46258503401360546,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,0,NULL,0,NULL,NULL,1.0,'amount',718.0,2,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,1,0,0,'amount <= 718',NULL,0.63945578231292521,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,2,0,1,'(amount > 718 or missing)',NULL,0.36054421768707484,'channel',NULL,3,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,3,2,0,'channel in (shop, 电话)','["shop", "电话"]',0.64150943396226412,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,4,2,1,'channel = web','["web"]',0.35849056603773583,'amount',9.0e+999,5,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,5,4,1,'amount is missing',NULL,0.36842105263157893,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,6,4,0,'amount is not missing',NULL,0.63157894736842102,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(4,0,NULL,0,NULL,NULL,1.0,'amount',718.0,2,NULL);
INSERT INTO "rulewood_nodes" VALUES(4,1,0,0,'amount <= 718',NULL,0.65536723163841804,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(4,2,0,1,'(amount > 718 or missing)',NULL,0.34463276836158191,'channel',NULL,3,NULL);
INSERT INTO "rulewood_nodes" VALUES(4,3,2,0,'channel in (shop, 电话)','["shop", "电话"]',0.65573770491803274,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(4,4,2,1,'channel = web','["web"]',0.34426229508196721,'amount',9.0e+999,5,NULL);
INSERT INTO "rulewood_nodes" VALUES(4,5,4,1,'amount is missing',NULL,0.42857142857142855,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(4,6,4,0,'amount is not missing',NULL,0.5714285714285714,NULL,NULL,NULL,NULL);
CREATE TABLE rulewood_promotions (
	id INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	made_by TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(model) REFERENCES rulewood_models (name)
);
INSERT INTO "rulewood_promotions" VALUES(1,'review','2027-01-08 16:42:00.896005','analyst',1,'promote','The first version goes live at once.');
INSERT INTO "rulewood_promotions" VALUES(2,'minutes','2027-01-08 16:42:02.608839','analyst',1,'promote','The first version goes live at once.');
INSERT INTO "rulewood_promotions" VALUES(3,'review','2027-01-08 16:42:06.249936','analyst',2,'promote','');
CREATE TABLE rulewood_remarks (
	id INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	made_by TEXT NOT NULL, 
	rule_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	text TEXT NOT NULL, action TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(model) REFERENCES rulewood_models (name)
);
INSERT INTO "rulewood_remarks" VALUES(1,'review','2027-01-08 16:42:07.802360','analyst','de4a01e2933c','comment','Checked',NULL);
INSERT INTO "rulewood_remarks" VALUES(2,'review','2027-01-08 16:42:07.811761','analyst','de4a01e2933c','mark','reviewed',NULL);
CREATE TABLE rulewood_reviews (
	id INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	made_by TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	verdict TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(model) REFERENCES rulewood_models (name)
);
INSERT INTO "rulewood_reviews" VALUES(1,'review','2027-01-08 16:42:05.590938','analyst',2,'approved','');
CREATE TABLE rulewood_rules (
	version_id INTEGER NOT NULL, 
	node INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	text TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	confidence DOUBLE, 
	risk DOUBLE, 
	action TEXT, 
	override BOOLEAN NOT NULL, 
	where_sql TEXT NOT NULL, 
	PRIMARY KEY (version_id, node), 
	FOREIGN KEY(version_id) REFERENCES rulewood_versions (id)
);
INSERT INTO "rulewood_rules" VALUES(1,1,'1d3c9147118f','IF amount <= 718 THEN review = no','no',0.99976340409310593,0.00023659590689406596,'pass',0,'"review" IS NOT NULL AND "amount" <= 718');
INSERT INTO "rulewood_rules" VALUES(1,3,'f949883c8ea2','IF (amount > 718 or missing) AND channel in (shop, 电话) THEN review = no','no',0.99944913860176099,0.00055086139823901092,'pass',0,'"review" IS NOT NULL AND ("amount" > 718 OR "amount" IS NULL) AND ("channel" COLLATE BINARY <> ''web'' OR "channel" IS NULL)');
INSERT INTO "rulewood_rules" VALUES(1,5,'f1e4250e1e09','IF amount is missing AND channel = web THEN review = no','no',0.69654206465625024,0.30345793534374982,'pass',0,'"review" IS NOT NULL AND ("amount" > 0 AND "amount" <= 0 OR "amount" IS NULL) AND "channel" COLLATE BINARY = ''web''');
INSERT INTO "rulewood_rules" VALUES(1,6,'4606ac80ac60','IF amount > 718 AND channel = web THEN review = yes','yes',0.98623542915046547,0.98623542915046547,'refer',0,'"review" IS NOT NULL AND "amount" > 718 AND "channel" COLLATE BINARY = ''web''');
INSERT INTO "rulewood_rules" VALUES(2,1,'ee9c17e78e33','IF day <= 2024-05-16 THEN minutes = 0.542621','0.542621',NULL,0.542621,NULL,0,'"minutes" IS NOT NULL AND ("day" <= ''2024-05-16'' OR "day" IS NULL AND ("amount" <= 957 OR "amount" IS NULL))');
INSERT INTO "rulewood_rules" VALUES(2,2,'9307f98c206c','IF day > 2024-05-16 THEN minutes = 20.4906','20.4906',NULL,20.4906,NULL,0,'"minutes" IS NOT NULL AND ("day" > ''2024-05-16'' OR "day" IS NULL AND "amount" > 957)');
INSERT INTO "rulewood_rules" VALUES(3,7,'de4a01e2933c','IF channel = fax THEN review = yes','yes',1.0,0.095238095238095233,'refer',1,'"review" IS NOT NULL AND "channel" COLLATE BINARY = ''fax''');
INSERT INTO "rulewood_rules" VALUES(3,1,'23bd0560f094','IF amount <= 718 THEN review = yes','yes',1.0,0.00023659590689406596,'refer',0,'"review" IS NOT NULL AND "amount" <= 718 AND CASE WHEN "channel" COLLATE BINARY = ''fax'' THEN 1 ELSE 0 END = 0');
INSERT INTO "rulewood_rules" VALUES(3,3,'f949883c8ea2','IF (amount > 718 or missing) AND channel in (shop, 电话) THEN review = no','no',0.99944913860176099,0.00055086139823901092,'pass',0,'"review" IS NOT NULL AND ("amount" > 718 OR "amount" IS NULL) AND ("channel" COLLATE BINARY <> ''web'' OR "channel" IS NULL) AND CASE WHEN "channel" COLLATE BINARY = ''fax'' THEN 1 ELSE 0 END = 0');
INSERT INTO "rulewood_rules" VALUES(3,5,'f1e4250e1e09','IF amount is missing AND channel = web THEN review = no','no',0.69654206465625024,0.30345793534374982,'pass',0,'"review" IS NOT NULL AND ("amount" > 0 AND "amount" <= 0 OR "amount" IS NULL) AND "channel" COLLATE BINARY = ''web''');
INSERT INTO "rulewood_rules" VALUES(3,6,'4606ac80ac60','IF amount > 718 AND channel = web THEN review = yes','yes',0.98623542915046547,0.98623542915046547,'refer',0,'"review" IS NOT NULL AND "amount" > 718 AND "channel" COLLATE BINARY = ''web''');
INSERT INTO "rulewood_rules" VALUES(4,7,'de4a01e2933c','IF channel = fax THEN review = yes','yes',1.0,0.0903954802259887,'refer',1,'"review" IS NOT NULL AND "channel" COLLATE BINARY = ''fax''');
INSERT INTO "rulewood_rules" VALUES(4,1,'23bd0560f094','IF amount <= 718 THEN review = yes','yes',1.0,0.017514133706200488,'refer',0,'"review" IS NOT NULL AND "amount" <= 718 AND CASE WHEN "channel" COLLATE BINARY = ''fax'' THEN 1 ELSE 0 END = 0');
INSERT INTO "rulewood_rules" VALUES(4,3,'f949883c8ea2','IF (amount > 718 or missing) AND channel in (shop, 电话) THEN review = no','no',0.99971927773129876,0.00028072226870116604,'pass',0,'"review" IS NOT NULL AND ("amount" > 718 OR "amount" IS NULL) AND ("channel" COLLATE BINARY <> ''web'' OR "channel" IS NULL) AND CASE WHEN "channel" COLLATE BINARY = ''fax'' THEN 1 ELSE 0 END = 0');
INSERT INTO "rulewood_rules" VALUES(4,5,'f1e4250e1e09','IF amount is missing AND channel = web THEN review = no','no',0.7647306982059765,0.23526930179402347,'pass',0,'"review" IS NOT NULL AND ("amount" > 0 AND "amount" <= 0 OR "amount" IS NULL) AND "channel" COLLATE BINARY = ''web''');
INSERT INTO "rulewood_rules" VALUES(4,6,'4606ac80ac60','IF amount > 718 AND channel = web THEN review = yes','yes',0.98674959227437309,0.98674959227437309,'refer',0,'"review" IS NOT NULL AND "amount" > 718 AND "channel" COLLATE BINARY = ''web''');
CREATE TABLE rulewood_sessions (
	digest TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	expires_at DATETIME NOT NULL, 
	PRIMARY KEY (digest), 
	FOREIGN KEY("key") REFERENCES rulewood_keys (name)
);
CREATE TABLE rulewood_settings (
	id INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	made_by TEXT NOT NULL, 
	settings JSON NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(model) REFERENCES rulewood_models (name)
);
INSERT INTO "rulewood_settings" VALUES(1,'review','2027-01-08 16:42:08.549470','analyst','{"labels": {"amount": "A large order"}, "fixed": [], "private": ["day"], "needs_approval": false, "schedule": null, "retrain_on_drift": false, "promotion": "manual", "tolerance": null, "max_changed": 0.1, "max_recall_drop": 0.05, "retention_days": null}');
INSERT INTO "rulewood_settings" VALUES(2,'review','2027-01-08 16:42:16.755556','analyst','{"labels": {"amount": "A large order"}, "fixed": [], "private": ["day"], "needs_approval": false, "schedule": "0 3 * * *", "retrain_on_drift": false, "promotion": "manual", "tolerance": null, "max_changed": 0.1, "max_recall_drop": 0.05, "retention_days": 36500}');
CREATE TABLE rulewood_sizes (
	measured_at DATETIME NOT NULL, 
	bytes BIGINT NOT NULL, 
	PRIMARY KEY (measured_at)
);
CREATE TABLE rulewood_source_checks (
	model TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	checked_at DATETIME NOT NULL, 
	error TEXT, 
	PRIMARY KEY (model)
);
CREATE TABLE rulewood_sources (
	name TEXT NOT NULL, 
	url TEXT NOT NULL, 
	password_env TEXT, 
	created_at DATETIME NOT NULL, 
	created_by TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "rulewood_sources" VALUES('shop','postgresql://analyst@localhost/shop',NULL,'2027-01-08 16:42:09.170390','analyst');
CREATE TABLE rulewood_state (
	name TEXT NOT NULL, 
	number BIGINT, 
	text TEXT, 
	PRIMARY KEY (name)
);
INSERT INTO "rulewood_state" VALUES('counted_to',6,NULL);
CREATE TABLE rulewood_statistics (
	version_id INTEGER NOT NULL, 
	node INTEGER NOT NULL, 
	basis TEXT NOT NULL, 
	rows BIGINT NOT NULL, 
	correct BIGINT, 
	coverage DOUBLE NOT NULL, 
	precision DOUBLE, 
	interval_low DOUBLE, 
	interval_high DOUBLE, 
	lift DOUBLE, 
	pessimistic_error DOUBLE, 
	mean DOUBLE, 
	spread DOUBLE, 
	error DOUBLE, 
	weighted_rows DOUBLE, 
	weighted_correct DOUBLE, 
	PRIMARY KEY (version_id, node, basis), 
	FOREIGN KEY(version_id) REFERENCES rulewood_versions (id)
);
INSERT INTO "rulewood_statistics" VALUES(1,1,'training',94,94,0.63945578231292521,1.0,0.96073792370845523,1.0,1.105263157894737,0.014639596005697975,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,1,'holdout',28,28,0.52830188679245282,1.0,0.87935669523415438,1.0,1.1777777777777778,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,3,'training',34,34,0.23129251700680273,1.0,0.89848544584667611,1.0,1.105263157894737,0.039953313145206781,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,3,'holdout',17,17,0.32075471698113206,1.0,0.81568186499114814,1.0,1.1777777777777778,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,5,'training',7,5,0.047619047619047616,0.7142857142857143,0.3589344518326193,0.91778107599594327,0.78947368421052633,0.48454855956538767,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,5,'holdout',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,6,'training',12,12,0.081632653061224483,1.0,0.7575059933447591,1.0,10.5,0.10910128185966073,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,6,'holdout',8,8,0.15094339622641509,1.0,0.67559243511611977,1.0,6.625,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,1,'training',79,NULL,0.5374149659863946,NULL,0.47428057231260606,0.61096209319073802,NULL,NULL,0.54262133275167201,0.30794915538331646,0.30794915538349627,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,1,'holdout',40,NULL,0.75471698113207553,NULL,0.33242778539142659,0.53259095563699355,NULL,NULL,0.43250937051421007,0.31888815493463923,0.33736364105462574,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,2,'training',68,NULL,0.46258503401360546,NULL,20.419554595384629,20.56166415598133,NULL,NULL,20.490609375682979,0.29674445421320728,0.2967444543613203,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,2,'holdout',13,NULL,0.24528301886792453,NULL,20.406627849707054,20.75635210390568,NULL,NULL,20.581489976806367,0.30905678965998917,0.32214451278704187,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,7,'training',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,7,'holdout',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,1,'training',94,0,0.63945578231292521,0.0,0.0,0.039262076291544733,0.0,1.0,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,1,'holdout',28,0,0.52830188679245282,0.0,0.0,0.12064330476584564,0.0,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,3,'training',34,34,0.23129251700680273,1.0,0.89848544584667611,1.0,1.105263157894737,0.039953313145206781,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,3,'holdout',17,17,0.32075471698113206,1.0,0.81568186499114814,1.0,1.1777777777777778,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,5,'training',7,5,0.047619047619047616,0.7142857142857143,0.3589344518326193,0.91778107599594327,0.78947368421052633,0.48454855956538767,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,5,'holdout',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,6,'training',12,12,0.081632653061224483,1.0,0.7575059933447591,1.0,10.5,0.10910128185966073,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,6,'holdout',8,8,0.15094339622641509,1.0,0.67559243511611977,1.0,6.625,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,7,'training',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,7,'holdout',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,1,'training',116,2,0.65536723163841804,0.017241379310344827,0.0047410132031705252,0.060690924106825472,0.19073275862068967,0.9924794111380425,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,1,'holdout',38,0,0.60317460317460314,0.0,0.0,0.091809868225583957,0.0,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,3,'training',40,40,0.22598870056497175,1.0,0.91237839880271332,1.0,1.0993788819875776,0.0340636710751544,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,3,'holdout',17,17,0.26984126984126983,1.0,0.81568186499114814,1.0,1.1454545454545455,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,5,'training',9,7,0.050847457627118647,0.77777777777777779,0.45258896910698893,0.93677489288215321,0.85507246376811597,0.38729987794344017,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,5,'holdout',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,6,'training',12,12,0.067796610169491525,1.0,0.7575059933447591,1.0,11.0625,0.10910128185966073,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(4,6,'holdout',8,8,0.12698412698412698,1.0,0.67559243511611977,1.0,7.875,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE rulewood_versions (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	model TEXT, 
	number INTEGER, 
	based_on INTEGER, 
	note TEXT, 
	created_at DATETIME NOT NULL, 
	created_by TEXT NOT NULL, 
	target TEXT NOT NULL, 
	rules INTEGER NOT NULL, 
	training_rows BIGINT NOT NULL, 
	holdout_rows BIGINT NOT NULL, 
	measured_by TEXT NOT NULL, 
	accuracy DOUBLE, 
	baseline DOUBLE, 
	rmse DOUBLE, 
	spec JSON NOT NULL, 
	schema JSON NOT NULL, 
	report JSON NOT NULL, fingerprint TEXT, training_set JSON, calibration JSON, parent INTEGER, manual_changes JSON, row_signatures BLOB, source_layout JSON, 
	FOREIGN KEY(model) REFERENCES rulewood_models (name), 
	CONSTRAINT rulewood_versions_number UNIQUE (model, number)
);
INSERT INTO "rulewood_versions" VALUES(1,'review',1,NULL,NULL,'2027-01-08 16:42:00.886225','analyst','review',4,147,53,'holdout',1.0,0.84905660377358494,NULL,'{"sheet": null, "header_row": null, "delimiter": null, "decimal": null, "date_order": null, "encoding": null, "source": "/data/orders.csv", "table": null, "query": null, "password_env": null, "target": "review", "target_kind": "category", "fields": {"amount": "number", "channel": "category", "day": "date"}, "options": {"key": ["id"], "ignore": ["minutes"], "nominal": [], "numeric": [], "ordinal": [], "exact": [], "holdout": 0.3, "group": [], "split_by": null, "time": null, "window": null, "holdout_period": null, "missing": "route", "algorithm": "tuned", "prefer": "accurate", "criterion": null, "grouping": null, "thresholds": null, "min_branch": null, "max_depth": null, "min_gain": 0.0, "prune": null, "confidence": null, "complexity": null, "validation": null, "weight": null, "class_weight": [], "cost": [], "positive": null, "band": ["pass=0", "refer=0.5"], "max_rules": null, "max_conditions": null, "min_rows": null, "increasing": [], "decreasing": [], "override": []}}','{"fields": [{"name": "amount", "kind": "number", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": true, "strays": [], "whole": true, "indicator": false, "low": 0.0, "high": 997.0}, {"name": "channel", "kind": "category", "categories": ["shop", "web", "电话"], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}, {"name": "day", "kind": "date", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": true, "indicator": false, "low": 19723.0, "high": 19967.0}], "target": {"name": "review", "kind": "category", "categories": ["no", "yes"], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}, "key": ["id"], "left_out": ["minutes"]}','{"training_rows": 147, "holdout_rows": 53, "skipped_rows": 0, "evaluation": {"method": "holdout", "rows": 53, "accuracy": 1.0, "interval": [0.932418011423458, 1.0], "baseline": 0.8490566037735849, "majority": "no", "positive": "yes", "auc": 1.0, "cost": null, "baseline_cost": null, "classes": [{"outcome": "no", "rows": 45, "precision": 1.0, "recall": 1.0}, {"outcome": "yes", "rows": 8, "precision": 1.0, "recall": 1.0}], "confusion": [[45, 0], [0, 8]], "risk": {"auc_interval": [0.6755924351161198, 1.0], "ks": 1.0, "log_loss": 0.0023938517097426273, "baseline_log_loss": 0.4399010885353214, "log_loss_reduction_interval": [0.21976606525659328, 0.6552484083945643], "calibration": {"min_risk": 0.00023659590689406595, "max_risk": 0.9862354291504655, "rows": 53, "stated": 0.14916741061069475, "observed": 0.1509433962264151, "interval": [0.07852417850846263, 0.27054249276195336]}, "bins": [{"min_risk": 0.00023659590689406595, "max_risk": 0.00023659590689406595, "rows": 28, "stated": 0.00023659590689406595, "observed": 0.0, "interval": [0.0, 0.12064330476584564]}, {"min_risk": 0.0005508613982390109, "max_risk": 0.9862354291504655, "rows": 25, "stated": 0.3159699230789515, "observed": 0.32, "interval": [0.17205190306907983, 0.5158973072689776]}], "gains": [{"row_fraction": 0.05, "positive_fraction": 0.33125000000000004}, {"row_fraction": 0.1, "positive_fraction": 0.6625000000000001}, {"row_fraction": 0.15, "positive_fraction": 0.9937499999999999}, {"row_fraction": 0.2, "positive_fraction": 1.0}, {"row_fraction": 0.25, "positive_fraction": 1.0}, {"row_fraction": 0.3, "positive_fraction": 1.0}, {"row_fraction": 0.35, "positive_fraction": 1.0}, {"row_fraction": 0.4, "positive_fraction": 1.0}, {"row_fraction": 0.45, "positive_fraction": 1.0}, {"row_fraction": 0.5, "positive_fraction": 1.0}, {"row_fraction": 0.55, "positive_fraction": 1.0}, {"row_fraction": 0.6, "positive_fraction": 1.0}, {"row_fraction": 0.65, "positive_fraction": 1.0}, {"row_fraction": 0.7, "positive_fraction": 1.0}, {"row_fraction": 0.75, "positive_fraction": 1.0}, {"row_fraction": 0.8, "positive_fraction": 1.0}, {"row_fraction": 0.85, "positive_fraction": 1.0}, {"row_fraction": 0.9, "positive_fraction": 1.0}, {"row_fraction": 0.95, "positive_fraction": 1.0}, {"row_fraction": 1.0, "positive_fraction": 1.0}]}, "warnings": []}, "importance": {"amount": 0.5326293191660452, "channel": 0.4673706808339548, "day": 0.0}, "columns": [{"name": "id", "role": "key", "kind": null, "reason": "identifies the row", "missing": 0, "warnings": []}, {"name": "amount", "role": "field", "kind": "number", "reason": "", "missing": 23, "warnings": []}, {"name": "channel", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "day", "role": "field", "kind": "date", "reason": "", "missing": 0, "warnings": []}, {"name": "review", "role": "target", "kind": "category", "reason": "2 classes", "missing": 0, "warnings": []}, {"name": "minutes", "role": "left out", "kind": null, "reason": "ignored on request", "missing": 0, "warnings": []}], "rare": true, "search": {"metric": "balanced log loss", "chosen": "gain, grouped categories, branches of 6 or more rows", "curve": [{"learner": "", "rules": 1, "score": 0.6946975067257992}, {"learner": "chosen", "rules": 4, "score": 0.0821331708082593}], "learners": [{"learner": "gain, grouped categories, branches of 2 or more rows", "rules": 4, "score": 0.17181463382371143}, {"learner": "gain, grouped categories, branches of 6 or more rows", "rules": 4, "score": 0.0821331708082593}, {"learner": "gain-ratio, grouped categories, branches of 2 or more rows", "rules": 3, "score": 0.19694618719922877}, {"learner": "gain-ratio, a branch per category, branches of 2 or more rows", "rules": 4, "score": 0.22892746791498544}], "ensembles": [], "settings": {"criterion": "gain", "grouping": true, "min_branch": 6, "rule_penalty": 0.49999999999999994, "shrinkage": 0.25, "rows": 147, "mdl_correction": false}}, "notes": ["yes is rare: 9.52% of the rows. A rule decides yes when its risk is over 5 times that. To price a missed yes in false alarms, use --cost ''yes:no=COST''.", "The risk is the probability of yes; --positive chooses the class."], "period": null, "pins": null, "unused_fields": ["day"]}','bfbfc188bb26baa3','{"histograms": [{"field": "amount", "marks": [103, 195, 341, 397, 468, 587, 674, 802, 945], "counts": [19, 13, 13, 13, 13, 13, 12, 13, 13, 14, 11]}, {"field": "channel", "marks": ["web", "电话", "shop"], "counts": [0, 54, 52, 41, 0]}, {"field": "day", "marks": ["2024-01-01", "2024-02-01", "2024-03-01", "2024-05-01", "2024-06-01", "2024-07-01", "2024-09-01"], "counts": [0, 15, 17, 14, 33, 14, 26, 28, 0]}], "lots": [], "data_profile": {"row_count": 200, "sample_fraction": 1.0, "row_filter": "gASAECAQAAAQoAAYABAgAAAAAAAwAAACEAAAAgQQCAIAAACAAAACBiAAMgAAAAAgAAAAAAAEAABBQBAAEAAQAAAAAIAoQQBAAACBJgACAEBBAAAAACBAAAgAAIAAAIAgAAAAIAgBAAQAAAQCAIACAEIBBACAAAAAABAkAgAAEAAEAQAAEAAAAAAAACAAAAAAAACkABQACAUAAIgAAAAAEABEAAiAAAAQCAIACAAEAACAAAAAAAAAhQAAgIAAAAAgAQAAACAAABAAAAAEAIoAAACAAAAAAAAAAAAACAABAAAAAgIAAAAgAABAAAgCAACAAAJAAABAAAAABIoAAAACAAAAACCAEAgACAAQAAABAAAEAAgBQAAGCAAAAAAAIAAAIAoAAAAAAAyBAAAFAAAAgAAAAIIAAAAAAABAAAAACIQIAAAAAAACQAAQAAAAAAAMAAAAAAEAAAAAAAAAgEAAgBAAAAAAABAAAAEAAEAAAAAACKACAAAAAAAACQAAAQAAAAAAAAAAABCAAAAAAABAAAA=", "update_filter": "AEAMAAACAAAAAEAhACcEgAgQAAAAAAAAAABAAAgAABCFgAAEJAEAAQAAAAJAIQgACCCQAAIAACAAAABAAAAAAAQAACAAAAAIgAIAAAAAAAEAAQAAAAwAAAAAACAIEAABhAAAQAAAACAAAAAMEABAABAAAggAAAAACAIAAAgIAAAgAEgAAIAAADAAAAACAAAAAwAAAAAAIAIAAAAAAAEAIAAEABAAAIEAAAEAAAAAAAAAGAAABQgIAAAAAAAAEIAAAACgAAAAAAAAAAABIMAAAAAAMAADAAgARAQAAAkAAAAACAEAhACIAAAAiAAAABACAAAAIAAAEBIIAQAACAAAAIAAIJAAABCAAABAACgAgAAAQBgAEABAAAIACAAAAAAIAAAJAAAAAIIBAAAAEAAAAAAAAQAAAAAAAAAAQAAAACAAAAAAAAAACAACBAAAAAAQAAABAAIAAQIAAAQCAQAAAAAAAAACAIAgAAAAAAADBEgAAQAAAAAAQAhAAAAAAEgSBAGAAQIAQAIAEAADAAAAAAA=", "target_filter": "AAAMAAACAAAAAEAgACcEAAgQAAAAAAAAAABgAAgAADAFgAAEJEUAAAAAAAJAIQgACCCQAAIAACAAAABAAAAAAAQAACAAAAAIAAIAAAAAAAEAAQAAAAgAAAAAAAAIEAABhAAAQAAAACAAAAAMEABAAAAAAAgAAAAACAoAAAgIAAAgAEAAAIAAADAAAAAAAAAAAwAAAAAAIAIAAAAAAAEAIAAEABABAIEAAAEAAAAAAAAAGAAABQAIAAAAAAAEEIAAAACgAAAAAAAAAAABIoAAAAAAEAADAAgAAAQAAAkAQAgACAEAhACIAAEAiACAABACAAAAIAAAEBIIAQAACIAAAIAAIJABABCAAABAACgAgAAAQBgAEABAAAIACAAAAAAIAAAJAABAAIIBAAAAAAAAAAAABQAAAAAAEAAAQAAAACAAAAAAAAAACAACBAAAEAASAAABAAIAAQAAAAQCAQAACAAAAAACAIAgAAIAAAADBEAAAQAAAAAAQAhAAAAAAEgQBAGAAQIAQAIAEAADAAAAAAA=", "relabeled_fractions": [], "summary": {"columns": [{"name": "amount", "common_values": [36.0, 82.0, 103.0, 133.0, 208.0, 343.0, 407.0, 427.0, 587.0, 610.0, 617.0, 697.0, 802.0, 896.0, 945.0, 0.0, 8.0, 27.0, 33.0, 46.0], "common_counts": [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1], "mode": null, "edges": [103.0, 202.0, 343.0, 418.0, 505.0, 620.0, 726.0, 823.0, 923.0], "bounds": [0.0, 997.0], "counts": [23, 0, 18, 18, 17, 18, 18, 17, 18, 17, 18, 18]}, {"name": "channel", "common_values": ["web", "电话", "shop"], "common_counts": [73, 68, 59], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 73, 68, 59]}, {"name": "day", "common_values": [19905.0, 19814.0, 19844.0, 19754.0, 19723.0, 19783.0, 19967.0, 19936.0, 19875.0], "common_counts": [27, 25, 25, 24, 23, 22, 19, 18, 17], "mode": null, "edges": [19723.0, 19754.0, 19783.0, 19814.0, 19844.0, 19875.0, 19905.0, 19936.0], "bounds": [19723.0, 19967.0], "counts": [0, 0, 23, 24, 22, 25, 25, 17, 27, 18, 19]}, {"name": "review", "common_values": ["no", "yes"], "common_counts": [178, 22], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 178, 22]}], "pairs": [{"columns": ["channel", "review"], "counts": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 51, 22], [0, 0, 68, 0], [0, 0, 59, 0]]}, {"columns": ["amount", "review"], "counts": [[0, 0, 21, 2], [0, 0, 0, 0], [0, 0, 18, 0], [0, 0, 18, 0], [0, 0, 17, 0], [0, 0, 18, 0], [0, 0, 18, 0], [0, 0, 17, 0], [0, 0, 16, 2], [0, 0, 9, 8], [0, 0, 14, 4], [0, 0, 12, 6]]}, {"columns": ["day", "review"], "counts": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 19, 4], [0, 0, 22, 2], [0, 0, 20, 2], [0, 0, 22, 3], [0, 0, 24, 1], [0, 0, 13, 4], [0, 0, 25, 2], [0, 0, 16, 2], [0, 0, 17, 2]]}, {"columns": ["channel", "amount"], "counts": [[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [7, 0, 8, 8, 9, 5, 4, 6, 8, 8, 4, 6], [7, 0, 9, 3, 5, 10, 5, 7, 4, 6, 5, 7], [9, 0, 1, 7, 3, 3, 9, 4, 6, 3, 9, 5]]}, {"columns": ["amount", "day"], "counts": [[0, 0, 3, 3, 2, 1, 4, 1, 4, 3, 2], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 2, 3, 4, 1, 3, 2, 1], [0, 0, 0, 1, 1, 4, 4, 0, 5, 1, 2], [0, 0, 3, 0, 6, 3, 1, 1, 1, 0, 2], [0, 0, 4, 1, 2, 2, 2, 0, 5, 1, 1], [0, 0, 3, 2, 2, 3, 3, 2, 2, 1, 0], [0, 0, 0, 1, 2, 2, 2, 3, 2, 0, 5], [0, 0, 0, 4, 3, 1, 1, 1, 3, 2, 3], [0, 0, 3, 2, 0, 2, 2, 3, 0, 3, 2], [0, 0, 4, 5, 0, 3, 0, 1, 1, 3, 1], [0, 0, 2, 4, 2, 1, 2, 4, 1, 2, 0]]}]}, "sequential_columns": ["day"], "time_quantiles": [], "latest_load": null}}','{"shrinkage": 0.25, "residual_quantiles": null, "class_totals": null, "override_counts": null}',NULL,'[]',X'B3AA72C72121260074D2E19B441EA800FBFCB49E9130E8012936952614E75C020945BE21F9A99105E3A29C1A1BBA24072E66B0F04A40B4075A0790D7B72DCA09C1DA1D8DDA4D550F1F82164B155ECF0FFDDDE842CB54D31236FE701CBEED8F13632F42AF6C7BE91543D3AECAB07EB416CFB5BE14D681011B80106C4846509A1B230D3BB4CE56971C3E32DD989D308023B04AFA9C66F68524E63D9C3AF4B3B528784EB0E453549A29B216BB5A0730222E431730896373E32EC541F3B947E6002FA06687E5956EEB2F3D55480DF8180530FC27123B3CB8D230D355FD6042032632D47889CAD0D960324DDF6872E7A7B23292D42F070FCB433389565B871C339F34DE93945DF429C035FA1008253EE6DB35C200FBE5BAEC1D3AA1884678234FDA3E427E25B4B4BB054179D1F1DDA8646741E3A29C1A08C1EE4343BA0F2B01643044BEC5CCDD71FF7B459F25FD8DBEC6B445A534C36BD2F9694C512D515E6840874E9838EDBD4B9A4350A798B08A37646A55A0218AABD06D0E56248D56CDC2691456EF3DC5DAD70D325989936E4985DB7C590AEDBB8C8A068159DE1096C19A8C305CC6B63736D5039D5CB7A553AC766F2060A83049359EF57B620A9D6A2F2B41DE62DCD6244FD8A35865129640DBE65B5E684FCB3A2FF2B7C669A11F4473C484AD75FF241A29868D6277A78B4C38B19D6A7730826195AFCD1D7B9C96111F81F01F7CCADDAD3707A98D7C30826195F5CC67830AEDBB8CA4F56A859627A438EAEA9F8747665D3370CF0188CA67CDE5C15C028923F31FDA49032789E0BE579C6728308B236D745682D7BE8B2C219F5B15D0DB8BB1B8462A32EA168CDE1096C1D64AC08CEC589F4402A6658DCDA953395B575291913A151A67779991EAA302EC4325C7932ED008A551F06D9950A5FA52038FDE99041854C51FE9839C37166533157D60A0DD2FC05583FE45A3492E3A6B5AC389A3E3827111A1DE12A842D507EDBD6166AB38C9B3900550F5ABA6A51151357EC4ACC7317D5217D764ADBCF26F44E141B2AD30B65F9E00E0EFAD3726D04ED25F08B05528335530A220B0EC589F44313DE3B2A4EEB2E601244EB5A041E52E079277BADA0EE525646070BE92516B1E441178BFB8D04688E7F888BFB172436749097AC0A5E2CD496DBF68C174C696E0177510C4DC39278269394EC670CA68B23162F4C9DC8AFE3EAB92ADCE412E9A9E3A2EFBD17840CA9D6C149FD4914CECED0A0ED6D40143D482663669D70F88EB57D79DAED73A4D4911B2DB70D8D675995A0DA4D4D99A4717EEB5C9AADBB28240376FF7D0DC4DF4C5C78004C5DE5F394CB75BB0AADFD92E59F59C64E2DF06F1FABDEDA90EE0335621E8007F1CE14D77C6CE8CA7E0E1429C154ACA8A33E26BF9C814ECDECCE3293FF96CAFDA67E4AF8FAF55DBDFEFE4F82283E6F967B4E512EE444DC6CE49E6A6F26FD775F3D3E983F1D98188EF4FEB3594DBCCA487F5ED230E15B3DCD137EF2F16893F441A43EFC499491D363695EF1B82FC4124AEB4EFC6945DD47909B6EF77888CD009B7C7F0C73E9FD2737FFAF0C3BE48CDCE0D72F236FF7EE47B91FAF256A40E8DFF8AADF85FF45FA66C0F2FF9E168427327F18BF930D7656A93B198F90EB760A0C38CE6FB72645CBBDECCFBFB0DB6827C47217BFF','{"dialect": "sqlite", "table": null, "columns": {"review": {"sql_type": [null, "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "amount": {"sql_type": ["number", "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "channel": {"sql_type": [null, "plain", 0], "unknown_values": null, "has_non_finite": false, "needs_binary_collation": true, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}}}');
INSERT INTO "rulewood_versions" VALUES(2,'minutes',1,NULL,NULL,'2027-01-08 16:42:02.597832','analyst','minutes',2,147,53,'holdout',NULL,NULL,0.33369490032826421,'{"sheet": null, "header_row": null, "delimiter": null, "decimal": null, "date_order": null, "encoding": null, "source": "/data/orders.csv", "table": null, "query": null, "password_env": null, "target": "minutes", "target_kind": "number", "fields": {"amount": "number", "channel": "category", "day": "date", "review": "category"}, "options": {"key": ["id"], "ignore": [], "nominal": [], "numeric": [], "ordinal": [], "exact": [], "holdout": 0.3, "group": [], "split_by": null, "time": null, "window": null, "holdout_period": null, "missing": "surrogate", "algorithm": "tuned", "prefer": "accurate", "criterion": null, "grouping": null, "thresholds": null, "min_branch": null, "max_depth": 2, "min_gain": 0.0, "prune": null, "confidence": null, "complexity": null, "validation": null, "weight": null, "class_weight": [], "cost": [], "positive": null, "band": [], "max_rules": null, "max_conditions": null, "min_rows": null, "increasing": [], "decreasing": [], "override": []}}','{"fields": [{"name": "amount", "kind": "number", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": true, "strays": [], "whole": true, "indicator": false, "low": 0.0, "high": 997.0}, {"name": "channel", "kind": "category", "categories": ["shop", "web", "电话"], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}, {"name": "day", "kind": "date", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": true, "indicator": false, "low": 19723.0, "high": 19967.0}, {"name": "review", "kind": "category", "categories": ["no", "yes"], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}], "target": {"name": "minutes", "kind": "number", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": 0.0002532098932251925, "high": 20.968598271692706}, "key": ["id"], "left_out": []}','{"training_rows": 147, "holdout_rows": 53, "skipped_rows": 0, "evaluation": {"method": "holdout", "rows": 53, "rmse": 0.3336949003282642, "mae": 0.2958519249081201, "r2": 0.9985203367623346, "baseline_rmse": 9.725020002935121, "interval_coverage": 1.0, "warnings": []}, "importance": {"day": 1.0, "amount": 0.0, "channel": 0.0, "review": 0.0}, "columns": [{"name": "id", "role": "key", "kind": null, "reason": "identifies the row", "missing": 0, "warnings": []}, {"name": "amount", "role": "field", "kind": "number", "reason": "", "missing": 23, "warnings": []}, {"name": "channel", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "day", "role": "field", "kind": "date", "reason": "", "missing": 0, "warnings": []}, {"name": "review", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "minutes", "role": "target", "kind": "number", "reason": "a continuous number; use --nominal if each value is a class", "missing": 0, "warnings": []}], "rare": false, "search": {"metric": "RMSE", "chosen": "gini, grouped categories, branches of 12 or more rows", "curve": [{"learner": "", "rules": 1, "score": 10.015015790695903}, {"learner": "chosen", "rules": 2, "score": 0.30581451804323734}, {"learner": "", "rules": 4, "score": 0.30837569539284515}], "learners": [{"learner": "gini, grouped categories, branches of 12 or more rows", "rules": 2, "score": 0.30581451804323734}, {"learner": "gini, grouped categories, branches of 6 or more rows", "rules": 2, "score": 0.30581451804323734}, {"learner": "gini, grouped categories, branches of 1 or more rows", "rules": 2, "score": 0.30581451804323734}], "ensembles": [], "settings": {"criterion": "gini", "grouping": true, "min_branch": 12, "rule_penalty": 31.99999999999996, "shrinkage": null, "rows": 147, "mdl_correction": false}}, "notes": [], "period": null, "pins": null, "unused_fields": ["channel", "review"]}','1be360b818bd581e','{"histograms": [{"field": "amount", "marks": [103, 195, 341, 397, 468, 587, 674, 802, 945], "counts": [19, 13, 13, 13, 13, 13, 12, 13, 13, 14, 11]}, {"field": "channel", "marks": ["web", "电话", "shop"], "counts": [0, 54, 52, 41, 0]}, {"field": "day", "marks": ["2024-01-01", "2024-02-01", "2024-03-01", "2024-05-01", "2024-06-01", "2024-07-01", "2024-09-01"], "counts": [0, 15, 17, 14, 33, 14, 26, 28, 0]}, {"field": "review", "marks": ["no", "yes"], "counts": [0, 133, 14, 0]}], "lots": [], "data_profile": {"row_count": 200, "sample_fraction": 1.0, "row_filter": "gASAECAQAAAQoAAYABAgAAAAAAAwAAACEAAAAgQQCAIAAACAAAACBiAAMgAAAAAgAAAAAAAEAABBQBAAEAAQAAAAAIAoQQBAAACBJgACAEBBAAAAACBAAAgAAIAAAIAgAAAAIAgBAAQAAAQCAIACAEIBBACAAAAAABAkAgAAEAAEAQAAEAAAAAAAACAAAAAAAACkABQACAUAAIgAAAAAEABEAAiAAAAQCAIACAAEAACAAAAAAAAAhQAAgIAAAAAgAQAAACAAABAAAAAEAIoAAACAAAAAAAAAAAAACAABAAAAAgIAAAAgAABAAAgCAACAAAJAAABAAAAABIoAAAACAAAAACCAEAgACAAQAAABAAAEAAgBQAAGCAAAAAAAIAAAIAoAAAAAAAyBAAAFAAAAgAAAAIIAAAAAAABAAAAACIQIAAAAAAACQAAQAAAAAAAMAAAAAAEAAAAAAAAAgEAAgBAAAAAAABAAAAEAAEAAAAAACKACAAAAAAAACQAAAQAAAAAAAAAAABCAAAAAAABAAAA=", "update_filter": "AAAAAABAAAEAAAAAgAAAAAAAAAAgAAgQAABAAEgAAAQACAAEAAAAEAgEAAAgAAAAAAgCAIAACAAAAAwRAAAEAAAAAAEAIQAAAAABIEAQBgAECAEACABAAAwAAAAAAAAwAAAIAAAAAQCAAJwQACBAAAAAAAAAAAGAACAAAMAWAAAQkRQAAAAAAAkAhCAAIIJAAAgAAIAAAAEAAAAAABAAAIAAAAAgAAgAAAAAAAQABAAAACAAAAAAAAAgQAAGEAABAAAAAIAAAAAwQAEAAAAAACAAAAAAICgAACAgAACAAQAAAgAAAMAAAAAAAAAADAAAAAAAgAgAAAAAAAQAgAAQAEAEAgQAAAQAAAAAAAAAYAAAFAAgAAAAAAAQQgAAAAKAAAAAAAAAAAAEigAAAAAAQAAMACAAABAAACQBACAAIAQCEAIgAAQCIAIAAEAIAAAAgAAAQEggBAAAIgAAAgAAgkAEAEIAAAEAAKACAAABAGAAQAEAAAgAIAAAAAAgAAAkAAEAAggEAAAAAAAAAAAAFAA=", "target_filter": "AAACAAAAAQAAAAAIABAQAAAAoAEQIQAAAEAAAAAAAAAAgIBEAAAAgAABAABBAAAABAAAAAAAEAABEACAAAYAAAAQAEAEAAAgAAACAAAIAAAQAAgAAQAAAwIAAIAAARAAAiACEAEAAQAAACAAAAAAAAEhAJAIEAAQAAAAAAACAAgkAACAAAAYAAAACAAACkCAAAAAAAAACAEAgAAIAABAgAAAAAAAAAgAAAAAAAAEAAAQAEEABAAAAgAAAAMAAQIABAAAACAAIAAAAgJQACAAAAAgAABCAQAAAEAAAQAAQIAAABAAAAAAAAACVAAAARIAAAFAIAQAESAAAAABBIAgAgAAQAABCAAggAAAAAEAAAICAAAAJMAAgAAAAAAAAgAAAAABAAkAEEACAAQAAAAAAiAAAAAAACAAAAAAAAAAAQAAQABAAAAIAABAQAAgAAAAUAAAGBCAAAEAAAAAgABAAIAABAAAgCQCAAgQAAABCCAAAEAA4MQAAICAAABAAAAAAAAgAAANCEDgAAAAgAAAEgA=", "relabeled_fractions": [], "summary": {"columns": [{"name": "amount", "common_values": [36.0, 82.0, 103.0, 133.0, 208.0, 343.0, 407.0, 427.0, 587.0, 610.0, 617.0, 697.0, 802.0, 896.0, 945.0, 0.0, 8.0, 27.0, 33.0, 46.0], "common_counts": [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1], "mode": null, "edges": [103.0, 202.0, 343.0, 418.0, 505.0, 620.0, 726.0, 823.0, 923.0], "bounds": [0.0, 997.0], "counts": [23, 0, 18, 18, 17, 18, 18, 17, 18, 17, 18, 18]}, {"name": "channel", "common_values": ["web", "电话", "shop"], "common_counts": [73, 68, 59], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 73, 68, 59]}, {"name": "day", "common_values": [19905.0, 19814.0, 19844.0, 19754.0, 19723.0, 19783.0, 19967.0, 19936.0, 19875.0], "common_counts": [27, 25, 25, 24, 23, 22, 19, 18, 17], "mode": null, "edges": [19723.0, 19754.0, 19783.0, 19814.0, 19844.0, 19875.0, 19905.0, 19936.0], "bounds": [19723.0, 19967.0], "counts": [0, 0, 23, 24, 22, 25, 25, 17, 27, 18, 19]}, {"name": "review", "common_values": ["no", "yes"], "common_counts": [178, 22], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 178, 22]}, {"name": "minutes", "common_values": [0.0002532098932251925, 0.003232100641658797, 0.009964241312966027, 0.01320375853497835, 0.015285139969726802, 0.016209026660689796, 0.021845499237729826, 0.03246546237394399, 0.0406632736752609, 0.041202949506209285, 0.04523406786561235, 0.06115615654596607, 0.06227958802154521, 0.06635468620874474, 0.07000430092833387, 0.0785385396518038, 0.09327186435241008, 0.10018068906370903, 0.10462968943990791, 0.11215874223546374], "common_counts": [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1], "mode": null, "edges": [0.11215874223546374, 0.3502939673965323, 0.48328798826810027, 0.7302785763532248, 0.8744832594460391, 20.007776649435865, 20.203990275946232, 20.57565101416489, 20.78828876901335], "bounds": [0.0002532098932251925, 20.968598271692706], "counts": [0, 0, 20, 20, 20, 20, 20, 20, 20, 20, 20, 20]}], "pairs": [{"columns": ["day", "minutes"], "counts": [[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 6, 5, 0, 3, 6, 3, 0, 0, 0, 0], [0, 0, 1, 3, 5, 4, 5, 6, 0, 0, 0, 0], [0, 0, 4, 2, 4, 4, 5, 3, 0, 0, 0, 0], [0, 0, 4, 3, 6, 7, 2, 3, 0, 0, 0, 0], [0, 0, 5, 7, 5, 2, 2, 4, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 5, 6, 3, 3], [0, 0, 0, 0, 0, 0, 0, 0, 7, 5, 5, 10], [0, 0, 0, 0, 0, 0, 0, 1, 6, 5, 4, 2], [0, 0, 0, 0, 0, 0, 0, 0, 2, 4, 8, 5]]}, {"columns": ["amount", "minutes"], "counts": [[0, 0, 3, 0, 3, 3, 1, 3, 4, 1, 4, 1], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 1, 4, 1, 2, 1, 2, 0, 4, 2, 1], [0, 0, 2, 0, 3, 1, 1, 3, 2, 2, 0, 4], [0, 0, 2, 3, 3, 0, 4, 1, 0, 0, 3, 1], [0, 0, 2, 3, 2, 3, 1, 0, 2, 1, 0, 4], [0, 0, 1, 4, 1, 1, 3, 4, 2, 1, 1, 0], [0, 0, 0, 2, 2, 2, 1, 0, 2, 2, 4, 2], [0, 0, 1, 0, 2, 2, 3, 1, 2, 2, 2, 3], [0, 0, 1, 1, 1, 2, 2, 2, 1, 4, 2, 1], [0, 0, 3, 1, 2, 4, 1, 1, 3, 1, 1, 1], [0, 0, 4, 2, 0, 0, 2, 3, 2, 2, 1, 2]]}, {"columns": ["review", "minutes"], "counts": [[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 17, 17, 18, 19, 19, 18, 17, 16, 18, 19], [0, 0, 3, 3, 2, 1, 1, 2, 3, 4, 2, 1]]}, {"columns": ["channel", "minutes"], "counts": [[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 9, 7, 9, 8, 8, 5, 6, 8, 9, 4], [0, 0, 7, 10, 7, 5, 6, 7, 7, 4, 6, 9], [0, 0, 4, 3, 4, 7, 6, 8, 7, 8, 5, 7]]}, {"columns": ["day", "amount"], "counts": [[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [3, 0, 1, 0, 3, 4, 3, 0, 0, 3, 4, 2], [3, 0, 1, 1, 0, 1, 2, 1, 4, 2, 5, 4], [2, 0, 2, 1, 6, 2, 2, 2, 3, 0, 0, 2], [1, 0, 3, 4, 3, 2, 3, 2, 1, 2, 3, 1], [4, 0, 4, 4, 1, 2, 3, 2, 1, 2, 0, 2], [1, 0, 1, 0, 1, 0, 2, 3, 1, 3, 1, 4], [4, 0, 3, 5, 1, 5, 2, 2, 3, 0, 1, 1], [3, 0, 2, 1, 0, 1, 1, 0, 2, 3, 3, 2], [2, 0, 1, 2, 2, 1, 0, 5, 3, 2, 1, 0]]}, {"columns": ["amount", "review"], "counts": [[0, 0, 21, 2], [0, 0, 0, 0], [0, 0, 18, 0], [0, 0, 18, 0], [0, 0, 17, 0], [0, 0, 18, 0], [0, 0, 18, 0], [0, 0, 17, 0], [0, 0, 16, 2], [0, 0, 9, 8], [0, 0, 14, 4], [0, 0, 12, 6]]}, {"columns": ["review", "channel"], "counts": [[0, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 51, 68, 59], [0, 0, 22, 0, 0]]}]}, "sequential_columns": ["day"], "time_quantiles": [], "latest_load": null}}','{"shrinkage": null, "residual_quantiles": [-1.0076, 1.1615], "class_totals": null, "override_counts": null}',NULL,'[]',X'F282F92E2121260002FB7128441EA8003AD53B069130E801680E1C8E14E75C02481D4589F9A99105227B23821BBA24076D3E37584A40B40799DF163FB72DCA0900B3A4F4DA4D550F5E5A9DB2155ECF0F3CB66FAACB54D31275D6F783BEED8F13A207C9166C7BE91582AB3532B07EB4160E8E457CD681011BBFE8F2AF46509A1B62E5C11BCE56971C7D0A64009D308023EF22810466F68524251623A2F4B3B528B726374C53549A29F1EE41C20730222E82EFB6F06373E32E536A834647E6002FDF3E0E4D956EEB2F7C2DCF74F81805303B0099A23CB8D230122E84C84203263213511032D0D960328CB7EFD9E7A7B23220FDBF930FCB4333C82EE2EE1C339F341D6C1BC5F429C03539E98E8C3EE6DB3550298B72BAEC1D3AE060CDDF234FDA3E8156AC1BB4BB0541B8A97845A8646741227B238208C1EE438292969201643044FD9D534571FF7B45DEFD83F5BEC6B445E40C4AD3D2F9694C9005D8C56840874ED71074254B9A4350E67037F237646A55DFF91013D06D0E566365DD34C26914562E164C42D70D3259C86BF5B085DB7C5998154C198A0681591DE91C299A8C305C058FBE9DD5039D5CF67DDA13766F2060E708D09C9EF57B624975F1962B41DE621BAFABB6D8A35865516EC742E65B5E688EA3C196F2B7C669E0F7CADAC484AD753EFDA090868D6277E663D39FB19D6A776F5AE8FCAFCD1D7BDB6E988681F01F7C09B6349F07A98D7C6F5AE8FCF5CC678398154C19A4F56A85D5FF2AA0EAEA9F87863EE49A70CF01880940544DC15C028962CBA641490327891F97DE036728308B6245FBBD82D7BE8B6BF925C315D0DB8BF090CD9132EA168C1DE91C29D64AC08C2B3126AC02A6658D0C82DAA05B575291D0129C816777999178CC92784325C7936DA88F0C51F06D998F7D81BA038FDE9943F0DA2C1FE9839C76EEEB9A157D60A01C0847BD83FE45A38806C1D25AC389A3225BF878A1DE12A881AD8E54BD6166AB77A13AF80550F5ABE57D98B8357EC4AC060A04BA17D764ADFBCAF6ABE141B2ADBEDEEF2A00E0EFAD76FE56B6D25F08B09400BABC30A220B02B3126AC313DE3B2E3C6394E01244EB5DF196C96079277BA19E76B8D646070BED129F285441178BFF7A8CDEFE7F888BFF04ACACE49097AC0E4BA54B16DBF68C1B39E1D48177510C41B12AEE969394EC6AFA2EF193162F4C96AB38ECBAB92ADCECF562A2B3A2EFBD1B71851056C149FD4D02473550A0ED6D4401B5BEA663669D79DB07BE4D79DAED77925D078B2DB70D8154E20C20DA4D4D9D91F9E55B5C9AADBF15AC79E6FF7D0DC8CCC4C2F8004C5DE9E11D31E5BB0AADF1807E05C9C64E2DF45C98125EDA90EE0C17EB174007F1CE18C4F4D368CA7E0E181749CB1CA8A33E2F92159A1ECDECCE3681780D4AFDA67E4EE6736BDDBDFEFE437FB094EF967B4E551C6CBB4C6CE49E6E5CAF63E75F3D3E9C2C960E988EF4FEB746C6234A487F5ED62E69B1ADCD137EF6EEE0FA7441A43EF0372D084363695EF5A5A83A924AEB4EF056DE43B7909B6EFB660133809B7C7F00617263A737FFAF00297CF34CE0D72F275D7054C7B91FAF2E4CC9E19FF8AADF89ECCE60D6C0F2FF92041C9DA27F18BF96FAFECD193B198F94D8FE707C38CE6FBB13CE322DECCFBFB4C8E09E447217BFF','{"dialect": "sqlite", "table": null, "columns": {"minutes": {"sql_type": ["number", "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "amount": {"sql_type": ["number", "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "day": {"sql_type": ["date", "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": ["0000-00-00"], "notation": null, "numbers_by_text": {}}}}');
INSERT INTO "rulewood_versions" VALUES(3,'review',2,1,'New channel: override IF channel = fax THEN review = yes; outcome changed from no to yes where amount <= 718; action changed from pass to refer where amount <= 718','2027-01-08 16:42:04.887568','analyst','review',5,147,53,'holdout',0.47169811320754718,0.84905660377358494,NULL,'{"sheet": null, "header_row": null, "delimiter": null, "decimal": null, "date_order": null, "encoding": null, "source": "/data/orders.csv", "table": null, "query": null, "password_env": null, "target": "review", "target_kind": "category", "fields": {"amount": "number", "channel": "category", "day": "date"}, "options": {"key": ["id"], "ignore": ["minutes"], "nominal": [], "numeric": [], "ordinal": [], "exact": [], "holdout": 0.3, "group": [], "split_by": null, "time": null, "window": null, "holdout_period": null, "missing": "route", "algorithm": "tuned", "prefer": "accurate", "criterion": null, "grouping": null, "thresholds": null, "min_branch": null, "max_depth": null, "min_gain": 0.0, "prune": null, "confidence": null, "complexity": null, "validation": null, "weight": null, "class_weight": [], "cost": [], "positive": null, "band": ["pass=0", "refer=0.5"], "max_rules": null, "max_conditions": null, "min_rows": null, "increasing": [], "decreasing": [], "override": ["IF channel = fax THEN review = yes"]}}','{"fields": [{"name": "amount", "kind": "number", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": true, "strays": [], "whole": true, "indicator": false, "low": 0.0, "high": 997.0}, {"name": "channel", "kind": "category", "categories": ["shop", "web", "电话"], "ordered": false, "named": ["fax"], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}, {"name": "day", "kind": "date", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": true, "indicator": false, "low": 19723.0, "high": 19967.0}], "target": {"name": "review", "kind": "category", "categories": ["no", "yes"], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}, "key": ["id"], "left_out": ["minutes"]}','{"training_rows": 147, "holdout_rows": 53, "skipped_rows": 0, "evaluation": {"method": "holdout", "rows": 53, "accuracy": 0.4716981132075472, "interval": [0.3438224347819616, 0.6033991872129371], "baseline": 0.8490566037735849, "majority": "no", "positive": "yes", "auc": 1.0, "cost": null, "baseline_cost": null, "classes": [{"outcome": "no", "rows": 45, "precision": 1.0, "recall": 0.37777777777777777}, {"outcome": "yes", "rows": 8, "precision": 0.2222222222222222, "recall": 1.0}], "confusion": [[17, 28], [0, 8]], "risk": {"auc_interval": [0.6755924351161198, 1.0], "ks": 1.0, "log_loss": 0.0023938517097426273, "baseline_log_loss": 0.4399010885353214, "log_loss_reduction_interval": [0.21976606525659328, 0.6552484083945643], "calibration": {"min_risk": 0.00023659590689406595, "max_risk": 0.9862354291504655, "rows": 53, "stated": 0.14916741061069475, "observed": 0.1509433962264151, "interval": [0.07852417850846263, 0.27054249276195336]}, "bins": [{"min_risk": 0.00023659590689406595, "max_risk": 0.00023659590689406595, "rows": 28, "stated": 0.00023659590689406595, "observed": 0.0, "interval": [0.0, 0.12064330476584564]}, {"min_risk": 0.0005508613982390109, "max_risk": 0.9862354291504655, "rows": 25, "stated": 0.3159699230789515, "observed": 0.32, "interval": [0.17205190306907983, 0.5158973072689776]}], "gains": [{"row_fraction": 0.05, "positive_fraction": 0.33125000000000004}, {"row_fraction": 0.1, "positive_fraction": 0.6625000000000001}, {"row_fraction": 0.15, "positive_fraction": 0.9937499999999999}, {"row_fraction": 0.2, "positive_fraction": 1.0}, {"row_fraction": 0.25, "positive_fraction": 1.0}, {"row_fraction": 0.3, "positive_fraction": 1.0}, {"row_fraction": 0.35, "positive_fraction": 1.0}, {"row_fraction": 0.4, "positive_fraction": 1.0}, {"row_fraction": 0.45, "positive_fraction": 1.0}, {"row_fraction": 0.5, "positive_fraction": 1.0}, {"row_fraction": 0.55, "positive_fraction": 1.0}, {"row_fraction": 0.6, "positive_fraction": 1.0}, {"row_fraction": 0.65, "positive_fraction": 1.0}, {"row_fraction": 0.7, "positive_fraction": 1.0}, {"row_fraction": 0.75, "positive_fraction": 1.0}, {"row_fraction": 0.8, "positive_fraction": 1.0}, {"row_fraction": 0.85, "positive_fraction": 1.0}, {"row_fraction": 0.9, "positive_fraction": 1.0}, {"row_fraction": 0.95, "positive_fraction": 1.0}, {"row_fraction": 1.0, "positive_fraction": 1.0}]}, "warnings": []}, "importance": {"amount": 0.5326293191660452, "channel": 0.4673706808339548, "day": 0.0}, "columns": [{"name": "id", "role": "key", "kind": null, "reason": "identifies the row", "missing": 0, "warnings": []}, {"name": "amount", "role": "field", "kind": "number", "reason": "", "missing": 23, "warnings": []}, {"name": "channel", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "day", "role": "field", "kind": "date", "reason": "", "missing": 0, "warnings": []}, {"name": "review", "role": "target", "kind": "category", "reason": "2 classes", "missing": 0, "warnings": []}, {"name": "minutes", "role": "left out", "kind": null, "reason": "ignored on request", "missing": 0, "warnings": []}], "rare": true, "search": {"metric": "balanced log loss", "chosen": "gain, grouped categories, branches of 6 or more rows", "curve": [{"learner": "", "rules": 1, "score": 0.6946975067257992}, {"learner": "chosen", "rules": 4, "score": 0.0821331708082593}], "learners": [{"learner": "gain, grouped categories, branches of 2 or more rows", "rules": 4, "score": 0.17181463382371143}, {"learner": "gain, grouped categories, branches of 6 or more rows", "rules": 4, "score": 0.0821331708082593}, {"learner": "gain-ratio, grouped categories, branches of 2 or more rows", "rules": 3, "score": 0.19694618719922877}, {"learner": "gain-ratio, a branch per category, branches of 2 or more rows", "rules": 4, "score": 0.22892746791498544}], "ensembles": [], "settings": {"criterion": "gain", "grouping": true, "min_branch": 6, "rule_penalty": 0.49999999999999994, "shrinkage": 0.25, "rows": 147, "mdl_correction": false}}, "notes": ["yes is rare: 9.52% of the rows. A rule decides yes when its risk is over 5 times that. To price a missed yes in false alarms, use --cost ''yes:no=COST''.", "The risk is the probability of yes; --positive chooses the class."], "period": null, "pins": {"thresholds": [], "collapsed": [], "outcomes": [1], "actions": {"1": "refer"}, "retained_outcomes": [], "retained_actions": {}, "override_actions": {"0": "refer"}}, "unused_fields": ["day"]}','bfbfc188bb26baa3','{"histograms": [{"field": "amount", "marks": [103, 195, 341, 397, 468, 587, 674, 802, 945], "counts": [19, 13, 13, 13, 13, 13, 12, 13, 13, 14, 11]}, {"field": "channel", "marks": ["web", "电话", "shop"], "counts": [0, 54, 52, 41, 0]}, {"field": "day", "marks": ["2024-01-01", "2024-02-01", "2024-03-01", "2024-05-01", "2024-06-01", "2024-07-01", "2024-09-01"], "counts": [0, 15, 17, 14, 33, 14, 26, 28, 0]}], "lots": [], "data_profile": {"row_count": 200, "sample_fraction": 1.0, "row_filter": "gASAECAQAAAQoAAYABAgAAAAAAAwAAACEAAAAgQQCAIAAACAAAACBiAAMgAAAAAgAAAAAAAEAABBQBAAEAAQAAAAAIAoQQBAAACBJgACAEBBAAAAACBAAAgAAIAAAIAgAAAAIAgBAAQAAAQCAIACAEIBBACAAAAAABAkAgAAEAAEAQAAEAAAAAAAACAAAAAAAACkABQACAUAAIgAAAAAEABEAAiAAAAQCAIACAAEAACAAAAAAAAAhQAAgIAAAAAgAQAAACAAABAAAAAEAIoAAACAAAAAAAAAAAAACAABAAAAAgIAAAAgAABAAAgCAACAAAJAAABAAAAABIoAAAACAAAAACCAEAgACAAQAAABAAAEAAgBQAAGCAAAAAAAIAAAIAoAAAAAAAyBAAAFAAAAgAAAAIIAAAAAAABAAAAACIQIAAAAAAACQAAQAAAAAAAMAAAAAAEAAAAAAAAAgEAAgBAAAAAAABAAAAEAAEAAAAAACKACAAAAAAAACQAAAQAAAAAAAAAAABCAAAAAAABAAAA=", "update_filter": "AEAMAAACAAAAAEAhACcEgAgQAAAAAAAAAABAAAgAABCFgAAEJAEAAQAAAAJAIQgACCCQAAIAACAAAABAAAAAAAQAACAAAAAIgAIAAAAAAAEAAQAAAAwAAAAAACAIEAABhAAAQAAAACAAAAAMEABAABAAAggAAAAACAIAAAgIAAAgAEgAAIAAADAAAAACAAAAAwAAAAAAIAIAAAAAAAEAIAAEABAAAIEAAAEAAAAAAAAAGAAABQgIAAAAAAAAEIAAAACgAAAAAAAAAAABIMAAAAAAMAADAAgARAQAAAkAAAAACAEAhACIAAAAiAAAABACAAAAIAAAEBIIAQAACAAAAIAAIJAAABCAAABAACgAgAAAQBgAEABAAAIACAAAAAAIAAAJAAAAAIIBAAAAEAAAAAAAAQAAAAAAAAAAQAAAACAAAAAAAAAACAACBAAAAAAQAAABAAIAAQIAAAQCAQAAAAAAAAACAIAgAAAAAAADBEgAAQAAAAAAQAhAAAAAAEgSBAGAAQIAQAIAEAADAAAAAAA=", "target_filter": "AAAMAAACAAAAAEAgACcEAAgQAAAAAAAAAABgAAgAADAFgAAEJEUAAAAAAAJAIQgACCCQAAIAACAAAABAAAAAAAQAACAAAAAIAAIAAAAAAAEAAQAAAAgAAAAAAAAIEAABhAAAQAAAACAAAAAMEABAAAAAAAgAAAAACAoAAAgIAAAgAEAAAIAAADAAAAAAAAAAAwAAAAAAIAIAAAAAAAEAIAAEABABAIEAAAEAAAAAAAAAGAAABQAIAAAAAAAEEIAAAACgAAAAAAAAAAABIoAAAAAAEAADAAgAAAQAAAkAQAgACAEAhACIAAEAiACAABACAAAAIAAAEBIIAQAACIAAAIAAIJABABCAAABAACgAgAAAQBgAEABAAAIACAAAAAAIAAAJAABAAIIBAAAAAAAAAAAABQAAAAAAEAAAQAAAACAAAAAAAAAACAACBAAAEAASAAABAAIAAQAAAAQCAQAACAAAAAACAIAgAAIAAAADBEAAAQAAAAAAQAhAAAAAAEgQBAGAAQIAQAIAEAADAAAAAAA=", "relabeled_fractions": [], "summary": {"columns": [{"name": "amount", "common_values": [36.0, 82.0, 103.0, 133.0, 208.0, 343.0, 407.0, 427.0, 587.0, 610.0, 617.0, 697.0, 802.0, 896.0, 945.0, 0.0, 8.0, 27.0, 33.0, 46.0], "common_counts": [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1], "mode": null, "edges": [103.0, 202.0, 343.0, 418.0, 505.0, 620.0, 726.0, 823.0, 923.0], "bounds": [0.0, 997.0], "counts": [23, 0, 18, 18, 17, 18, 18, 17, 18, 17, 18, 18]}, {"name": "channel", "common_values": ["web", "电话", "shop"], "common_counts": [73, 68, 59], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 73, 68, 59]}, {"name": "day", "common_values": [19905.0, 19814.0, 19844.0, 19754.0, 19723.0, 19783.0, 19967.0, 19936.0, 19875.0], "common_counts": [27, 25, 25, 24, 23, 22, 19, 18, 17], "mode": null, "edges": [19723.0, 19754.0, 19783.0, 19814.0, 19844.0, 19875.0, 19905.0, 19936.0], "bounds": [19723.0, 19967.0], "counts": [0, 0, 23, 24, 22, 25, 25, 17, 27, 18, 19]}, {"name": "review", "common_values": ["no", "yes"], "common_counts": [178, 22], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 178, 22]}], "pairs": [{"columns": ["channel", "review"], "counts": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 51, 22], [0, 0, 68, 0], [0, 0, 59, 0]]}, {"columns": ["amount", "review"], "counts": [[0, 0, 21, 2], [0, 0, 0, 0], [0, 0, 18, 0], [0, 0, 18, 0], [0, 0, 17, 0], [0, 0, 18, 0], [0, 0, 18, 0], [0, 0, 17, 0], [0, 0, 16, 2], [0, 0, 9, 8], [0, 0, 14, 4], [0, 0, 12, 6]]}, {"columns": ["day", "review"], "counts": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 19, 4], [0, 0, 22, 2], [0, 0, 20, 2], [0, 0, 22, 3], [0, 0, 24, 1], [0, 0, 13, 4], [0, 0, 25, 2], [0, 0, 16, 2], [0, 0, 17, 2]]}, {"columns": ["channel", "amount"], "counts": [[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [7, 0, 8, 8, 9, 5, 4, 6, 8, 8, 4, 6], [7, 0, 9, 3, 5, 10, 5, 7, 4, 6, 5, 7], [9, 0, 1, 7, 3, 3, 9, 4, 6, 3, 9, 5]]}, {"columns": ["amount", "day"], "counts": [[0, 0, 3, 3, 2, 1, 4, 1, 4, 3, 2], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 2, 3, 4, 1, 3, 2, 1], [0, 0, 0, 1, 1, 4, 4, 0, 5, 1, 2], [0, 0, 3, 0, 6, 3, 1, 1, 1, 0, 2], [0, 0, 4, 1, 2, 2, 2, 0, 5, 1, 1], [0, 0, 3, 2, 2, 3, 3, 2, 2, 1, 0], [0, 0, 0, 1, 2, 2, 2, 3, 2, 0, 5], [0, 0, 0, 4, 3, 1, 1, 1, 3, 2, 3], [0, 0, 3, 2, 0, 2, 2, 3, 0, 3, 2], [0, 0, 4, 5, 0, 3, 0, 1, 1, 3, 1], [0, 0, 2, 4, 2, 1, 2, 4, 1, 2, 0]]}]}, "sequential_columns": ["day"], "time_quantiles": [], "latest_load": null}}','{"shrinkage": 0.25, "residual_quantiles": null, "class_totals": [133.0, 14.0], "override_counts": [[0.0, 0.0]]}',1,'[{"id": "dd2da1417bbf", "kind": "override", "description": "override IF channel = fax THEN review = yes", "node": 7, "retained_nodes": [], "location": [], "value": "IF channel = fax THEN review = yes", "action": "refer", "shadowed": false, "fingerprint": "90db8864ee62", "replaces": [], "version": 2, "made_by": "analyst", "made_at": "2027-01-08T16:42:04.882721Z", "reason": "New channel"}, {"id": "52c81bfca2e8", "kind": "outcome", "description": "outcome changed from no to yes where amount <= 718", "node": 1, "retained_nodes": [], "location": ["amount <="], "value": "yes", "action": null, "shadowed": false, "fingerprint": "", "replaces": [], "version": 2, "made_by": "analyst", "made_at": "2027-01-08T16:42:04.882721Z", "reason": "New channel"}, {"id": "1c1e4cc7f638", "kind": "action", "description": "action changed from pass to refer where amount <= 718", "node": 1, "retained_nodes": [], "location": ["amount <="], "value": "refer", "action": null, "shadowed": false, "fingerprint": "", "replaces": [], "version": 2, "made_by": "analyst", "made_at": "2027-01-08T16:42:04.882721Z", "reason": "New channel"}]',NULL,'{"dialect": "sqlite", "table": null, "columns": {"review": {"sql_type": [null, "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "amount": {"sql_type": ["number", "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "channel": {"sql_type": [null, "plain", 0], "unknown_values": null, "has_non_finite": false, "needs_binary_collation": true, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}}}');
INSERT INTO "rulewood_versions" VALUES(4,'review',3,NULL,'Retrained from version 2 by job 1.','2027-01-08 16:42:18.695690','analyst','review',5,177,63,'holdout',0.3968253968253968,0.87301587301587302,NULL,'{"sheet": null, "header_row": null, "delimiter": null, "decimal": null, "date_order": null, "encoding": null, "source": "/data/orders.csv", "table": null, "query": null, "password_env": null, "target": "review", "target_kind": "category", "fields": {"amount": "number", "channel": "category", "day": "date"}, "options": {"key": ["id"], "ignore": ["minutes"], "nominal": [], "numeric": [], "ordinal": [], "exact": [], "holdout": 0.3, "group": [], "split_by": null, "time": null, "window": null, "holdout_period": null, "missing": "route", "algorithm": "tuned", "prefer": "accurate", "criterion": null, "grouping": null, "thresholds": null, "min_branch": null, "max_depth": null, "min_gain": 0.0, "prune": null, "confidence": null, "complexity": null, "validation": null, "weight": null, "class_weight": [], "cost": [], "positive": null, "band": ["pass=0", "refer=0.5"], "max_rules": null, "max_conditions": null, "min_rows": null, "increasing": [], "decreasing": [], "override": ["IF channel = fax THEN review = yes"]}}','{"fields": [{"name": "amount", "kind": "number", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": true, "strays": [], "whole": true, "indicator": false, "low": 0.0, "high": 997.0}, {"name": "channel", "kind": "category", "categories": ["shop", "web", "电话"], "ordered": false, "named": ["fax"], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}, {"name": "day", "kind": "date", "categories": [], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": true, "indicator": false, "low": 19723.0, "high": 19967.0}], "target": {"name": "review", "kind": "category", "categories": ["no", "yes"], "ordered": false, "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "indicator": false, "low": null, "high": null}, "key": ["id"], "left_out": ["minutes"]}','{"training_rows": 177, "holdout_rows": 63, "skipped_rows": 0, "evaluation": {"method": "holdout", "rows": 63, "accuracy": 0.3968253968253968, "interval": [0.28531911519046455, 0.5201908148834256], "baseline": 0.873015873015873, "majority": "no", "positive": "yes", "auc": 1.0, "cost": null, "baseline_cost": null, "classes": [{"outcome": "no", "rows": 55, "precision": 1.0, "recall": 0.3090909090909091}, {"outcome": "yes", "rows": 8, "precision": 0.17391304347826086, "recall": 1.0}], "confusion": [[17, 38], [0, 8]], "risk": {"auc_interval": [0.6755924351161198, 1.0], "ks": 1.0, "log_loss": 0.012427285076482249, "baseline_log_loss": 0.38792830635059566, "log_loss_reduction_interval": [0.18422895815852758, 0.5667730843896993], "calibration": {"min_risk": 0.00028072226870116604, "max_risk": 0.9867495922743731, "rows": 63, "stated": 0.135941366628548, "observed": 0.12698412698412698, "interval": [0.06577324856136735, 0.2310703447826966]}, "bins": [{"min_risk": 0.00028072226870116604, "max_risk": 0.00028072226870116604, "rows": 17, "stated": 0.00028072226870116604, "observed": 0.0, "interval": [0.0, 0.18431813500885183]}, {"min_risk": 0.017514133706200488, "max_risk": 0.017514133706200488, "rows": 38, "stated": 0.017514133706200488, "observed": 0.0, "interval": [0.0, 0.09180986822558396]}, {"min_risk": 0.9867495922743731, "max_risk": 0.9867495922743731, "rows": 8, "stated": 0.9867495922743731, "observed": 1.0, "interval": [0.6755924351161198, 1.0]}], "gains": [{"row_fraction": 0.05, "positive_fraction": 0.39375000000000004}, {"row_fraction": 0.1, "positive_fraction": 0.7875000000000001}, {"row_fraction": 0.15, "positive_fraction": 1.0}, {"row_fraction": 0.2, "positive_fraction": 1.0}, {"row_fraction": 0.25, "positive_fraction": 1.0}, {"row_fraction": 0.3, "positive_fraction": 1.0}, {"row_fraction": 0.35, "positive_fraction": 1.0}, {"row_fraction": 0.4, "positive_fraction": 1.0}, {"row_fraction": 0.45, "positive_fraction": 1.0}, {"row_fraction": 0.5, "positive_fraction": 1.0}, {"row_fraction": 0.55, "positive_fraction": 1.0}, {"row_fraction": 0.6, "positive_fraction": 1.0}, {"row_fraction": 0.65, "positive_fraction": 1.0}, {"row_fraction": 0.7, "positive_fraction": 1.0}, {"row_fraction": 0.75, "positive_fraction": 1.0}, {"row_fraction": 0.8, "positive_fraction": 1.0}, {"row_fraction": 0.85, "positive_fraction": 1.0}, {"row_fraction": 0.9, "positive_fraction": 1.0}, {"row_fraction": 0.95, "positive_fraction": 1.0}, {"row_fraction": 1.0, "positive_fraction": 1.0}]}, "warnings": []}, "importance": {"channel": 0.5018725078041153, "amount": 0.49812749219588476, "day": 0.0}, "columns": [{"name": "id", "role": "key", "kind": null, "reason": "identifies the row", "missing": 0, "warnings": []}, {"name": "amount", "role": "field", "kind": "number", "reason": "declared", "missing": 27, "warnings": []}, {"name": "channel", "role": "field", "kind": "category", "reason": "declared", "missing": 0, "warnings": []}, {"name": "day", "role": "field", "kind": "date", "reason": "declared", "missing": 0, "warnings": []}, {"name": "review", "role": "target", "kind": "category", "reason": "2 classes", "missing": 0, "warnings": []}, {"name": "minutes", "role": "left out", "kind": null, "reason": "ignored on request", "missing": 0, "warnings": []}], "rare": true, "search": {"metric": "balanced log loss", "chosen": "gain, grouped categories, branches of 2 or more rows", "curve": [{"learner": "", "rules": 1, "score": 0.694354730969514}, {"learner": "chosen", "rules": 5, "score": 0.13132039909630475}], "learners": [{"learner": "gain, grouped categories, branches of 2 or more rows", "rules": 5, "score": 0.13132039909630475}, {"learner": "gain, grouped categories, branches of 6 or more rows", "rules": 4, "score": 0.20778224131435694}, {"learner": "gain-ratio, grouped categories, branches of 2 or more rows", "rules": 3, "score": 0.14389397049562672}, {"learner": "gain-ratio, a branch per category, branches of 2 or more rows", "rules": 4, "score": 0.21225601255039814}], "ensembles": [], "settings": {"criterion": "gain", "grouping": true, "min_branch": 2, "rule_penalty": 1.259921049894873, "shrinkage": 0.25, "rows": 177, "mdl_correction": true}}, "notes": ["yes is rare: 9.04% of the rows. A rule decides yes when its risk is over 5 times that. To price a missed yes in false alarms, use --cost ''yes:no=COST''.", "The risk is the probability of yes; --positive chooses the class."], "period": null, "pins": {"thresholds": [], "collapsed": [], "outcomes": [1], "actions": {"1": "refer"}, "retained_outcomes": [], "retained_actions": {}, "override_actions": {"0": "refer"}}, "unused_fields": ["day"]}','65fe4133478a84cc','{"histograms": [{"field": "amount", "marks": [133, 208, 330, 393, 459, 561, 660, 794, 914], "counts": [23, 16, 16, 15, 15, 16, 15, 15, 16, 15, 15]}, {"field": "channel", "marks": ["web", "电话", "shop"], "counts": [0, 65, 63, 49, 0]}, {"field": "day", "marks": ["2024-01-01", "2024-02-01", "2024-04-01", "2024-05-01", "2024-06-01", "2024-07-01", "2024-08-01", "2024-09-01"], "counts": [0, 19, 18, 32, 25, 16, 30, 18, 19, 0]}], "lots": [], "data_profile": {"row_count": 240, "sample_fraction": 1.0, "row_filter": "gACQAIBACIAAAIJAAAMAAEBAAAAAAAAAMAAAAAggAAAEEBAgBEBAAAAAgAAAAAwOEAAFIAAQAAACAAAAAAAAABAAABAoAEAACAABAAAAAAAQASGBABAAEAEDIYAAEACAQICAAAAAEBAAAGAIACAGAAEAEAAACABABAAgABAAAACAIAIAAQAEJAQEACABAAAAAAIGQAQAAAQIABABAAADAAAAAAAAAABAAAAAAAAAACiAAFACBAEgAgIQQAAAAAIQABCAACEAAAABACAEAAIAADCAACAAAAAAAEAABBIAAECQAAAQAAgACAAAABgAAAAgAAAAABAAhQAAAAIAAAAAAAAAAAAAAAAIAAAgIAAAAIBAAAAAIAAAAgAABACAAAEAAACIAAAAQAAQAAAIhQAAAAACCAAAAABAgAIAgAQIAAQAAAABAAAAQAAQAJAAABQQAAAAAAAAkAAAAQASAAAgAAAABSAgAAAKAAAABAAAAAAIEAAAAAAAAAEAAAAAACEEBAAAAAAAAABEAAAgAAAEAAAABgAAAAAAAIAAAAAAACAABACEACABAAAAAAAAAIAAAAAgAECAAAAAAAAIoABAAAAAAAAQAEQAAAAgAAAAAAAAAAAAAAQIAQABAAAAAgAAAA==", "update_filter": "ABAAoAAAARAAAAAAQAggARYEgAIBAAAAAAAAAAAAAJAAAEAAAAIQTAAAAgSACAACAAACAAiAEEEAAEBAiAAAIAAAIAAAAACAEAAAAAAEAAACAgAAAAEIAAgAAAAgAAABAAAgAAAADgAACIAAAAgAgIAAAECAAACCAAAAAQBAAAAAoIAAQBABAAAECABACAAABgBAABAQBAAAAQAASAAABAAIAAwAAAAAAQAAAAAFAAAAAAAAEABAAAAAAAAACABAAACAAEAAACAgAAADAAAAAAAAAAABiCAAAkIKQAAAAAAAGAAgwAAAAAGAAAAAAACAAAAAAASAYAAAAAAAKAACGAAIADCAQAAABEAIBAAABAAgBBAAhAAAAAEQAAAAAEAEAAAAIQAAAAQBICABAAAAgAAAACAAAIIgAAABBAAAARAAAKAAgAgAAgAwAAIAAwAAAQAAgAAQgAAAgAAABIAAAAAAgQAgACAACAAAAAAAAAAgAAABAAAAAAAAQAAAAABAAAAAAAEEAAAAgAACAgAAAAAACAAAAAIAAQAACAQAAACAIAQQAAAAAAAAAACACACAAAAAAAAAAICEgAACAAAAAAAAQAIEAAAAAAgEQIgIAMAACAgAIABAAEAAAIAAAAAAAA==", "target_filter": "AAAAoAAAARAAAAAAQAgAARYEAAIBAAAAAAAAAAAAABgAAEAAAAoATAAAAgSIKAAAAAACAAiAEEEAAEBAiAAAIAAAIAAAAACAEAAAAAAEAAACAgAAAAEAAAgAAAAgAAABAAAgAAAADAAACIAAAAAAgIAAAECAAACAAAAAAQBAAAAAoIAAQBAAAAAACABACAAABgJAABAQBAAAAQAAQAAABAAIAAwAAAAAAAAAAAAFAAAAAAAAEABAAAAAAAAACABAAACAAEABACAgAAADAAAAAAAAAAABiCAAAkAKQAAAAAAAGCAgwAAAAAGAAAAAAACAAAAAAASCQAAAAAAACAACGAAIABAAQAAABEAMBCAABAAgBBAAhAAACAEQACAAAEAEAAAAIQAAAAQhICABAAAAhAAAACAAAIIgAIABBAAAARAAAKAAgAgAAgAwAAIAAwAAAQAAgAAQgAAAgAAABIAAAgAAgQAgACAAAAAAAAAAAACgAAABAAACAAAAQAAAAABAAIAAAAEEAAAAgAACAgAAAEAACQAAAAIAAQAACAAAAACAIAQQAAIAAAAAAACACACAAABAAAAAAICEAAACAAAAAAAAQAIEAAAAAAgEQIAIAMAACAgAIABAAEAAAIAAAAAAAA==", "relabeled_fractions": [0.0], "summary": {"columns": [{"name": "amount", "common_values": [36.0, 82.0, 103.0, 133.0, 143.0, 208.0, 343.0, 377.0, 407.0, 427.0, 587.0, 610.0, 617.0, 664.0, 697.0, 802.0, 808.0, 896.0, 945.0, 0.0], "common_counts": [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1], "mode": null, "edges": [104.0, 202.0, 325.0, 398.0, 468.0, 587.0, 689.0, 804.0, 913.0], "bounds": [0.0, 997.0], "counts": [27, 0, 22, 21, 21, 21, 22, 22, 20, 21, 21, 22]}, {"name": "channel", "common_values": ["web", "电话", "shop"], "common_counts": [89, 82, 69], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 89, 82, 69]}, {"name": "day", "common_values": [19905.0, 19814.0, 19844.0, 19723.0, 19754.0, 19783.0, 19967.0, 19936.0, 19875.0], "common_counts": [34, 29, 29, 28, 27, 26, 25, 23, 19], "mode": null, "edges": [19723.0, 19754.0, 19783.0, 19814.0, 19844.0, 19875.0, 19905.0, 19967.0], "bounds": [19723.0, 19967.0], "counts": [0, 0, 28, 27, 26, 29, 29, 19, 34, 48, 0]}, {"name": "review", "common_values": ["no", "yes"], "common_counts": [216, 24], "mode": null, "edges": null, "bounds": null, "counts": [0, 0, 216, 24]}], "pairs": [{"columns": ["amount", "review"], "counts": [[0, 0, 25, 2], [0, 0, 0, 0], [0, 0, 22, 0], [0, 0, 21, 0], [0, 0, 21, 0], [0, 0, 21, 0], [0, 0, 22, 0], [0, 0, 22, 0], [0, 0, 20, 0], [0, 0, 12, 9], [0, 0, 16, 5], [0, 0, 14, 8]]}, {"columns": ["channel", "review"], "counts": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 65, 24], [0, 0, 82, 0], [0, 0, 69, 0]]}, {"columns": ["day", "review"], "counts": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 24, 4], [0, 0, 25, 2], [0, 0, 24, 2], [0, 0, 26, 3], [0, 0, 28, 1], [0, 0, 15, 4], [0, 0, 30, 4], [0, 0, 44, 4], [0, 0, 0, 0]]}, {"columns": ["amount", "day"], "counts": [[0, 0, 3, 3, 3, 1, 5, 1, 5, 6, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 2, 3, 2, 3, 4, 1, 3, 4, 0], [0, 0, 0, 1, 2, 4, 4, 0, 6, 4, 0], [0, 0, 5, 1, 5, 3, 1, 0, 1, 5, 0], [0, 0, 4, 0, 3, 4, 3, 1, 3, 3, 0], [0, 0, 3, 3, 1, 4, 1, 2, 5, 3, 0], [0, 0, 1, 1, 3, 3, 3, 4, 0, 7, 0], [0, 0, 1, 4, 3, 0, 2, 2, 5, 3, 0], [0, 0, 3, 1, 1, 3, 2, 2, 3, 6, 0], [0, 0, 4, 6, 0, 2, 2, 2, 2, 3, 0], [0, 0, 2, 4, 3, 2, 2, 4, 1, 4, 0]]}, {"columns": ["channel", "amount"], "counts": [[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [9, 0, 10, 10, 10, 6, 7, 6, 9, 9, 5, 8], [9, 0, 11, 4, 5, 11, 8, 7, 7, 5, 7, 8], [9, 0, 1, 7, 6, 4, 7, 9, 4, 7, 9, 6]]}]}, "sequential_columns": ["day"], "time_quantiles": [], "latest_load": null}}','{"shrinkage": 0.25, "residual_quantiles": null, "class_totals": [161.0, 16.0], "override_counts": [[0.0, 0.0]]}',2,'[{"id": "dd2da1417bbf", "kind": "override", "description": "override IF channel = fax THEN review = yes", "node": 7, "retained_nodes": [], "location": [], "value": "IF channel = fax THEN review = yes", "action": "refer", "shadowed": false, "fingerprint": "90db8864ee62", "replaces": [], "version": 2, "made_by": "analyst", "made_at": "2027-01-08T16:42:04.882721Z", "reason": "New channel"}, {"id": "52c81bfca2e8", "kind": "outcome", "description": "outcome changed from no to yes where amount <= 718", "node": 1, "retained_nodes": [], "location": ["amount <="], "value": "yes", "action": null, "shadowed": false, "fingerprint": "", "replaces": [], "version": 2, "made_by": "analyst", "made_at": "2027-01-08T16:42:04.882721Z", "reason": "New channel"}, {"id": "1c1e4cc7f638", "kind": "action", "description": "action changed from pass to refer where amount <= 718", "node": 1, "retained_nodes": [], "location": ["amount <="], "value": "refer", "action": null, "shadowed": false, "fingerprint": "", "replaces": [], "version": 2, "made_by": "analyst", "made_at": "2027-01-08T16:42:04.882721Z", "reason": "New channel"}]',X'B3AA72C721212600D29F42E22BC2290074D2E19B441EA800FBFCB49E9130E8012936952614E75C020945BE21F9A99105E3A29C1A1BBA24072E66B0F04A40B4075A0790D7B72DCA09C1DA1D8DDA4D550F1F82164B155ECF0FC859E1A1B2752A12FDDDE842CB54D31236FE701CBEED8F13632F42AF6C7BE91543D3AECAB07EB4167AEA1D4D644C35189412BED64C442019CFB5BE14D681011B80106C4846509A1BEC589F4468CBAE1B9E6DAA0A1386601C230D3BB4CE56971CE2F68E58EC97CB1E3E32DD989D308023B04AFA9C66F68524B1B1C78098E88D27E63D9C3AF4B3B528784EB0E453549A29B216BB5A0730222E431730896373E32EC541F3B947E6002FA06687E5956EEB2F3D55480DF8180530FC27123B3CB8D230D355FD6042032632D47889CAD0D960324DDF6872E7A7B23292D42F070FCB433389565B871C339F34DE93945DF429C035FA1008253EE6DB35E632F6C42F0B6436C200FBE5BAEC1D3AA1884678234FDA3E427E25B4B4BB054179D1F1DDA8646741E3A29C1A08C1EE4343BA0F2B01643044BEC5CCDD71FF7B459F25FD8DBEC6B445F677A5529F045A4CA534C36BD2F9694C512D515E6840874EA79E1C024DC3CD4F9838EDBD4B9A43508DE26D081751E153A798B08A37646A55A0218AABD06D0E56248D56CDC2691456EF3DC5DAD70D325989936E4985DB7C590AEDBB8C8A068159DE1096C19A8C305CC6B63736D5039D5CB7A553AC766F2060A83049359EF57B620A9D6A2F2B41DE62F05A50E0F706A363DCD6244FD8A3586504686AFC27284068129640DBE65B5E684FCB3A2FF2B7C6691E116A904C34A672A11F4473C484AD75FF241A29868D6277A78B4C38B19D6A7730826195AFCD1D7B9C96111F81F01F7CCADDAD3707A98D7C30826195F5CC67830AEDBB8CA4F56A859627A438EAEA9F8747665D3370CF0188CA67CDE5C15C028923F31FDA49032789E0BE579C6728308B236D745682D7BE8B2C219F5B15D0DB8BB1B8462A32EA168CDE1096C1D64AC08CEC589F4402A6658DCDA953395B575291913A151A67779991EAA302EC4325C7932ED008A551F06D993E33EEE810C8D09950A5FA52038FDE99041854C51FE9839C1CB3D746D0DAC89E37166533157D60A0DD2FC05583FE45A3492E3A6B5AC389A3E3827111A1DE12A8AD10F3447A7692A842D507EDBD6166AB38C9B3900550F5ABA6A51151357EC4ACC7317D5217D764ADBCF26F44E141B2AD30B65F9E00E0EFAD3726D04ED25F08B05528335530A220B0EC589F44313DE3B2A4EEB2E601244EB58A2277AC563C77B68F816090D13FE4B9A041E52E079277BADA0EE525646070BE92516B1E441178BFB8D04688E7F888BFB172436749097AC0A5E2CD496DBF68C178D380239268D1C174C696E0177510C4DC39278269394EC64C36B86509B167C770CA68B23162F4C9DC8AFE3EAB92ADCEF8A2016E91895BD1412E9A9E3A2EFBD10FF1D827795113D2BFD2854080AC0ED353BED6CAAEF49DD47840CA9D6C149FD4914CECED0A0ED6D417ECDA07EBCE55D70143D482663669D70F88EB57D79DAED73A4D4911B2DB70D8D86D248A66C621D9D675995A0DA4D4D99B3F7A2915A299DA9A4717EEB5C9AADB55DB1F1E47CAC3DCB28240376FF7D0DC4DF4C5C78004C5DE5F394CB75BB0AADFD92E59F59C64E2DF06F1FABDEDA90EE0335621E8007F1CE14D77C6CE8CA7E0E1429C154ACA8A33E26BF9C814ECDECCE3293FF96CAFDA67E4AF8FAF55DBDFEFE4F82283E6F967B4E512EE444DC6CE49E6A6F26FD775F3D3E983F1D98188EF4FEB3594DBCCA487F5ED230E15B3DCD137EF2F16893F441A43EFC499491D363695EF1B82FC4124AEB4EFC6945DD47909B6EF77888CD009B7C7F0C73E9FD2737FFAF0C3BE48CDCE0D72F236FF7EE47B91FAF256A40E8DFF8AADF85FF45FA66C0F2FF9E168427327F18BF930D7656A93B198F90EB760A0C38CE6FB72645CBBDECCFBFB0DB6827C47217BFF','{"dialect": "sqlite", "table": null, "columns": {"review": {"sql_type": [null, "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "amount": {"sql_type": ["number", "plain", 0], "unknown_values": [], "has_non_finite": false, "needs_binary_collation": false, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}, "channel": {"sql_type": [null, "plain", 0], "unknown_values": null, "has_non_finite": false, "needs_binary_collation": true, "has_fractional_categories": false, "text_patterns": [], "notation": null, "numbers_by_text": {}}}}');
CREATE INDEX rulewood_rules_by_id ON rulewood_rules (id);
CREATE INDEX rulewood_remarks_by_rule ON rulewood_remarks (model, rule_id);
CREATE INDEX rulewood_decisions_by_key ON rulewood_decisions (record_key) WHERE record_key IS NOT NULL;
CREATE UNIQUE INDEX rulewood_jobs_open ON rulewood_jobs (model) WHERE finished_at IS NULL;
CREATE INDEX rulewood_idempotency_keys_by_age ON rulewood_idempotency_keys (created_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('rulewood_versions',4);
INSERT INTO "sqlite_sequence" VALUES('rulewood_decisions',6);
INSERT INTO "sqlite_sequence" VALUES('rulewood_jobs',1);
INSERT INTO "sqlite_sequence" VALUES('rulewood_events',1);
COMMIT;
