BEGIN TRANSACTION;
CREATE TABLE rulewood_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT rulewood_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "rulewood_alembic_version" VALUES('0001');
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
INSERT INTO "rulewood_class_counts" VALUES(1,1,'no',93.0,93,34,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,2,'no',40.0,40,11,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,2,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,3,'no',3.87234042549971491098e+01,40,11,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,3,'yes',1.48936170199885964393e+00,2,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,4,'no',1.27659574500285089015e+00,0,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(1,4,'yes',1.25106382980011403564e+01,12,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,0,'',147.0,147,53,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,1,'',79.0,79,40,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,2,'',46.0,46,23,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,3,'',33.0,33,17,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,4,'',68.0,68,13,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,5,'',2.88135593216866254806e+01,25,2,NULL);
INSERT INTO "rulewood_class_counts" VALUES(2,6,'',3.91864406783133745193e+01,43,11,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,0,'no',133.0,133,45,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,0,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,1,'no',93.0,93,34,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,2,'no',40.0,40,11,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,2,'yes',14.0,14,8,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,3,'no',3.87234042549971491098e+01,40,11,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,3,'yes',1.48936170199885964393e+00,2,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,4,'no',1.27659574500285089015e+00,0,0,NULL);
INSERT INTO "rulewood_class_counts" VALUES(3,4,'yes',1.25106382980011403564e+01,12,8,NULL);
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
INSERT INTO "rulewood_conditions" VALUES(1,1,0,'channel','channel in (shop, 电话)',NULL,NULL,'["shop", "电话"]',1,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,3,0,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,3,1,'amount','(amount <= 697 or missing)',NULL,697.0,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,4,0,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(1,4,1,'amount','amount > 697',697.0,NULL,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(2,2,0,'day','day <= 2024-03-16',NULL,19798.0,NULL,1,'[{"field": "amount", "text": "(amount <= 957 or missing)", "above": null, "at_most": 957, "values": null, "takes_unknown": true, "stand_ins": []}, {"field": "amount", "text": "(amount > 195 or missing)", "above": 195, "at_most": null, "values": null, "takes_unknown": true, "stand_ins": []}]');
INSERT INTO "rulewood_conditions" VALUES(2,3,0,'day','2024-03-16 < day <= 2024-05-16',19798.0,19859.0,NULL,1,'[{"field": "amount", "text": "(amount <= 957 or missing)", "above": null, "at_most": 957, "values": null, "takes_unknown": true, "stand_ins": []}, {"field": "amount", "text": "amount <= 195", "above": null, "at_most": 195, "values": null, "takes_unknown": false, "stand_ins": []}]');
INSERT INTO "rulewood_conditions" VALUES(2,5,0,'day','day > 2024-05-16',19859.0,NULL,NULL,1,'[{"field": "amount", "text": "amount > 957", "above": 957, "at_most": null, "values": null, "takes_unknown": false, "stand_ins": []}]');
INSERT INTO "rulewood_conditions" VALUES(2,5,1,'amount','amount <= 434',NULL,434.0,NULL,0,NULL);
INSERT INTO "rulewood_conditions" VALUES(2,6,0,'day','day > 2024-05-16',19859.0,NULL,NULL,1,'[{"field": "amount", "text": "amount > 957", "above": 957, "at_most": null, "values": null, "takes_unknown": false, "stand_ins": []}]');
INSERT INTO "rulewood_conditions" VALUES(2,6,1,'amount','(amount > 434 or missing)',434.0,NULL,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,5,0,'channel','channel = fax',NULL,NULL,'["fax"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,1,0,'channel','channel in (shop, 电话)',NULL,NULL,'["shop", "电话"]',1,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,3,0,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,3,1,'amount','(amount <= 697 or missing)',NULL,697.0,NULL,1,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,4,0,'channel','channel = web',NULL,NULL,'["web"]',0,NULL);
INSERT INTO "rulewood_conditions" VALUES(3,4,1,'amount','amount > 697',697.0,NULL,NULL,0,NULL);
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
);
INSERT INTO "rulewood_decisions" VALUES(1,'2027-01-04 15:46:14.190199','review',2,'0','{"id":0,"amount":900,"channel":"web"}','f5e6f30c2613','yes',8.7074829931972785868e-01);
INSERT INTO "rulewood_decisions" VALUES(2,'2027-01-04 15:46:17.331798','minutes',1,'0','{"id":0,"amount":900,"channel":"web"}','ba61cda86ede','0.605081',NULL);
INSERT INTO "rulewood_decisions" VALUES(3,'2027-01-04 15:46:19.648070','review',2,'1','{"id":1,"channel":"fax"}','de4a01e2933c','yes',9.52380952380952328084e-02);
INSERT INTO "rulewood_decisions" VALUES(4,'2027-01-04 15:46:22.497764','minutes',1,'1','{"id":1,"channel":"fax"}','ba61cda86ede','0.605081',NULL);
INSERT INTO "rulewood_decisions" VALUES(5,'2027-01-04 15:46:24.400252','review',2,'2','{"id":2,"channel":"电话","day":"2024-07-01"}','3b6acc14670e','yes',2.00501253132832077744e-03);
INSERT INTO "rulewood_decisions" VALUES(6,'2027-01-04 15:46:26.757799','minutes',1,'2','{"id":2,"channel":"电话","day":"2024-07-01"}','1ecb8d4879e7','20.4292',NULL);
CREATE TABLE rulewood_keys (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	created_by TEXT NOT NULL, 
	revoked_at DATETIME, 
	PRIMARY KEY (name)
);
INSERT INTO "rulewood_keys" VALUES('checkout','decide','a6897357fd70a2081a34b96669868d6e4838d201b0e768cb8179175750be3fcc','2027-01-04 15:46:12.119992','analyst',NULL);
CREATE TABLE rulewood_models (
	name TEXT NOT NULL, 
	live_version INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "rulewood_models" VALUES('review',2,'2027-01-04 15:45:38.795869');
INSERT INTO "rulewood_models" VALUES('minutes',1,'2027-01-04 15:45:45.827949');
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
INSERT INTO "rulewood_nodes" VALUES(1,0,NULL,0,NULL,NULL,1.0,'channel',NULL,1,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,1,0,0,'channel in (shop, 电话)','["shop", "电话"]',6.3265306122448983217e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,2,0,1,'channel = web','["web"]',3.6734693877551022334e-01,'amount',697.0,3,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,3,2,0,'(amount <= 697 or missing)',NULL,7.44680851055481651812e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(1,4,2,1,'amount > 697',NULL,2.55319148944518348187e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(2,0,NULL,0,NULL,NULL,1.0,'day',19859.0,1,'{"field": "amount", "threshold": 957.0, "children": [1, 4]}');
INSERT INTO "rulewood_nodes" VALUES(2,1,0,0,'day <= 2024-05-16',NULL,5.37414965986394599362e-01,'day',19798.0,2,'{"field": "amount", "threshold": 195.0, "children": [3, 2]}');
INSERT INTO "rulewood_nodes" VALUES(2,2,1,0,'day <= 2024-03-16',NULL,5.82278481012658222226e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(2,3,1,1,'day > 2024-03-16',NULL,4.17721518987341777773e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(2,4,0,1,'day > 2024-05-16',NULL,4.62585034013605456149e-01,'amount',434.0,6,NULL);
INSERT INTO "rulewood_nodes" VALUES(2,5,4,0,'amount <= 434',NULL,4.23728813554215100189e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(2,6,4,1,'(amount > 434 or missing)',NULL,5.7627118644578489981e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,0,NULL,0,NULL,NULL,1.0,'channel',NULL,1,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,1,0,0,'channel in (shop, 电话)','["shop", "电话"]',6.3265306122448983217e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,2,0,1,'channel = web','["web"]',3.6734693877551022334e-01,'amount',697.0,3,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,3,2,0,'(amount <= 697 or missing)',NULL,7.44680851055481651812e-01,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_nodes" VALUES(3,4,2,1,'amount > 697',NULL,2.55319148944518348187e-01,NULL,NULL,NULL,NULL);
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
INSERT INTO "rulewood_promotions" VALUES(1,'review','2027-01-04 15:45:38.800933','analyst',1,'promote','The first version goes live at once.');
INSERT INTO "rulewood_promotions" VALUES(2,'minutes','2027-01-04 15:45:45.840501','analyst',1,'promote','The first version goes live at once.');
INSERT INTO "rulewood_promotions" VALUES(3,'review','2027-01-04 15:46:00.928636','analyst',2,'promote','');
CREATE TABLE rulewood_remarks (
	id INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	made_by TEXT NOT NULL, 
	rule_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(model) REFERENCES rulewood_models (name)
);
INSERT INTO "rulewood_remarks" VALUES(1,'review','2027-01-04 15:46:06.067119','analyst','de4a01e2933c','comment','Checked');
INSERT INTO "rulewood_remarks" VALUES(2,'review','2027-01-04 15:46:06.092037','analyst','de4a01e2933c','mark','reviewed');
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
INSERT INTO "rulewood_reviews" VALUES(1,'review','2027-01-04 15:45:58.899967','analyst',2,'approved','');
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
INSERT INTO "rulewood_rules" VALUES(1,1,'b22d88dc2ba1','IF channel in (shop, 电话) THEN review = no','no',9.97994987468671657104e-01,2.00501253132832077744e-03,'pass',0,'("channel" COLLATE BINARY <> ''web'' OR "channel" IS NULL)');
INSERT INTO "rulewood_rules" VALUES(1,3,'11a732efbdd2','IF channel = web AND (amount <= 697 or missing) THEN review = no','no',9.50216450216450181365e-01,4.97835497835497908791e-02,'pass',0,'"channel" COLLATE BINARY = ''web'' AND ("amount" <= 697 OR "amount" IS NULL)');
INSERT INTO "rulewood_rules" VALUES(1,4,'f5e6f30c2613','IF channel = web AND amount > 697 THEN review = yes','yes',8.7074829931972785868e-01,8.7074829931972785868e-01,'refer',0,'"channel" COLLATE BINARY = ''web'' AND "amount" > 697');
INSERT INTO "rulewood_rules" VALUES(2,2,'ba61cda86ede','IF day <= 2024-03-16 THEN minutes = 0.605081','0.605081',NULL,0.605081,NULL,0,'("day" <= ''2024-03-16'' OR "day" IS NULL AND ("amount" <= 957 OR "amount" IS NULL) AND ("amount" > 195 OR "amount" IS NULL))');
INSERT INTO "rulewood_rules" VALUES(2,3,'f64d9664f0c7','IF 2024-03-16 < day <= 2024-05-16 THEN minutes = 0.455557','0.455557',NULL,0.455557,NULL,0,'("day" > ''2024-03-16'' AND "day" <= ''2024-05-16'' OR "day" IS NULL AND ("amount" <= 957 OR "amount" IS NULL) AND "amount" <= 195)');
INSERT INTO "rulewood_rules" VALUES(2,5,'ce01741b36e9','IF day > 2024-05-16 AND amount <= 434 THEN minutes = 20.5963','20.5963',NULL,20.5963,NULL,0,'("day" > ''2024-05-16'' OR "day" IS NULL AND "amount" > 957) AND "amount" <= 434');
INSERT INTO "rulewood_rules" VALUES(2,6,'1ecb8d4879e7','IF day > 2024-05-16 AND (amount > 434 or missing) THEN minutes = 20.4292','20.4292',NULL,20.4292,NULL,0,'("day" > ''2024-05-16'' OR "day" IS NULL AND "amount" > 957) AND ("amount" > 434 OR "amount" IS NULL)');
INSERT INTO "rulewood_rules" VALUES(3,5,'de4a01e2933c','IF channel = fax THEN review = yes','yes',9.52380952380952328084e-02,9.52380952380952328084e-02,'pass',1,'"channel" COLLATE BINARY = ''fax''');
INSERT INTO "rulewood_rules" VALUES(3,1,'3b6acc14670e','IF channel in (shop, 电话) THEN review = yes','yes',2.00501253132832077744e-03,2.00501253132832077744e-03,'pass',0,'("channel" COLLATE BINARY <> ''web'' OR "channel" IS NULL) AND CASE WHEN "channel" COLLATE BINARY = ''fax'' THEN 1 ELSE 0 END = 0');
INSERT INTO "rulewood_rules" VALUES(3,3,'11a732efbdd2','IF channel = web AND (amount <= 697 or missing) THEN review = no','no',9.50216450216450181365e-01,4.97835497835497908791e-02,'pass',0,'"channel" COLLATE BINARY = ''web'' AND ("amount" <= 697 OR "amount" IS NULL) AND CASE WHEN "channel" COLLATE BINARY = ''fax'' THEN 1 ELSE 0 END = 0');
INSERT INTO "rulewood_rules" VALUES(3,4,'f5e6f30c2613','IF channel = web AND amount > 697 THEN review = yes','yes',8.7074829931972785868e-01,8.7074829931972785868e-01,'refer',0,'"channel" COLLATE BINARY = ''web'' AND "amount" > 697 AND CASE WHEN "channel" COLLATE BINARY = ''fax'' THEN 1 ELSE 0 END = 0');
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
INSERT INTO "rulewood_settings" VALUES(1,'review','2027-01-04 15:46:08.017201','analyst','{"labels": {"amount": "A large order"}, "fixed": [], "private": ["day"], "needs_approval": false}');
CREATE TABLE rulewood_sources (
	name TEXT NOT NULL, 
	url TEXT NOT NULL, 
	password_env TEXT, 
	created_at DATETIME NOT NULL, 
	created_by TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "rulewood_sources" VALUES('shop','postgresql://analyst@localhost/shop',NULL,'2027-01-04 15:46:10.157424','analyst');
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
INSERT INTO "rulewood_statistics" VALUES(1,1,'training',93,93,6.3265306122448983217e-01,1.0,9.60332497388264871851e-01,1.0,1.10526315789473694728e+00,1.47958407172381622984e-02,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,1,'holdout',34,34,6.41509433962264119521e-01,1.0,8.98485445846676111791e-01,1.0,1.17777777777777781231e+00,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,3,'training',42,40,2.85714285714285698425e-01,9.52380952380952328084e-01,8.42101476030411633111e-01,9.86842475091094240013e-01,1.05263157894736836261e+00,8.91868583187585273197e-02,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,3,'holdout',11,11,2.07547169811320764143e-01,1.0,7.41167033031968292e-01,1.0,1.17777777777777781231e+00,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,4,'training',12,12,8.16326530612244832818e-02,1.0,7.57505993344759098739e-01,1.0,10.5,1.09101281859660725892e-01,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(1,4,'holdout',8,8,1.50943396226415088579e-01,1.0,6.7559243511611977162e-01,1.0,6.625,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,2,'training',46,NULL,3.12925170068027225234e-01,NULL,5.21535680006529500651e-01,6.8862551689191986437e-01,NULL,NULL,6.05080598449224682511e-01,2.85942167743018393899e-01,2.85942167743300335036e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,2,'holdout',23,NULL,4.33962264150943410889e-01,NULL,2.84840115201881904916e-01,5.70936586261212908333e-01,NULL,NULL,4.27888350731547406624e-01,3.42330626295018702887e-01,3.85470482208836062731e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,3,'training',33,NULL,2.24489795918367346372e-01,NULL,3.45973541006060258951e-01,5.65140262552592309575e-01,NULL,NULL,4.55556901779326284263e-01,3.16279842361173790799e-01,3.16279842361189056365e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,3,'holdout',17,NULL,3.2075471698113205976e-01,NULL,2.99608834699577886162e-01,5.7791384221134156629e-01,NULL,NULL,4.38761338455459726226e-01,2.83989919924037492737e-01,2.84486148810763672667e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,5,'training',25,NULL,1.70068027210884348265e-01,NULL,2.04833293594608782943e+01,2.07092330721468051999e+01,NULL,NULL,2.0596281215803841746e+01,2.82326017950103758114e-01,2.82326018574994841436e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,5,'holdout',2,NULL,3.77358490566037721447e-02,NULL,1.96812111255265946851e+01,21.3608894556775,NULL,NULL,2.05210502906020479945e+01,4.28497243673861660795e-01,4.35054486933042550145e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,6,'training',43,NULL,2.92517006802721080127e-01,NULL,2.03422299326512749932e+01,2.0516114586016005461e+01,NULL,NULL,2.0429172259333640226e+01,2.87480116670049246074e-01,2.87480118008480167723e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(2,6,'holdout',11,NULL,2.07547169811320764143e-01,NULL,2.04185890948895405467e+01,2.07663689264338486846e+01,NULL,NULL,2.05924790106616946157e+01,2.80560357390388592779e-01,3.2461384668815940202e-01,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,5,'training',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,5,'holdout',0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,1,'training',93,0,6.3265306122448983217e-01,0.0,0.0,3.96675026117351420262e-02,0.0,1.0,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,1,'holdout',34,0,6.41509433962264119521e-01,0.0,0.0,1.01514554153323763308e-01,0.0,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,3,'training',42,40,2.85714285714285698425e-01,9.52380952380952328084e-01,8.42101476030411633111e-01,9.86842475091094240013e-01,1.05263157894736836261e+00,8.91868583187585273197e-02,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,3,'holdout',11,11,2.07547169811320764143e-01,1.0,7.41167033031968292e-01,1.0,1.17777777777777781231e+00,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,4,'training',12,12,8.16326530612244832818e-02,1.0,7.57505993344759098739e-01,1.0,10.5,1.09101281859660725892e-01,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rulewood_statistics" VALUES(3,4,'holdout',8,8,1.50943396226415088579e-01,1.0,6.7559243511611977162e-01,1.0,6.625,NULL,NULL,NULL,NULL,NULL,NULL);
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
	report JSON NOT NULL, 
	FOREIGN KEY(model) REFERENCES rulewood_models (name), 
	CONSTRAINT rulewood_versions_number UNIQUE (model, number)
);
INSERT INTO "rulewood_versions" VALUES(1,'review',1,NULL,NULL,'2027-01-04 15:45:38.771804','analyst','review',3,147,53,'holdout',1.0,8.49056603773584939176e-01,NULL,'{"sheet": null, "header_row": null, "delimiter": null, "decimal": null, "date_order": null, "encoding": null, "source": "/data/orders.csv", "table": null, "query": null, "password_env": null, "target": "review", "fields": {"amount": "number", "channel": "category", "day": "date"}, "options": {"key": ["id"], "ignore": ["minutes"], "nominal": [], "numeric": [], "exact": [], "holdout": 0.3, "missing": "route", "algorithm": "c45", "prefer": "accurate", "criterion": null, "grouping": null, "thresholds": null, "min_branch": null, "max_depth": null, "min_gain": 0.0, "prune": null, "confidence": 0.25, "complexity": null, "validation": null, "weight": null, "class_weight": [], "cost": [], "positive": null, "band": ["pass=0", "refer=0.5"], "max_rules": null, "max_conditions": null, "min_rows": null, "increasing": [], "decreasing": [], "override": []}}','{"fields": [{"name": "amount", "kind": "number", "categories": [], "named": [], "spellings": [], "exact": false, "has_missing": true, "strays": [], "whole": true, "low": 0.0, "high": 997.0}, {"name": "channel", "kind": "category", "categories": ["shop", "web", "电话"], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "low": null, "high": null}, {"name": "day", "kind": "date", "categories": [], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": true, "low": 19723.0, "high": 19967.0}], "target": {"name": "review", "kind": "category", "categories": ["no", "yes"], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "low": null, "high": null}, "key": ["id"], "left_out": ["minutes"]}','{"training_rows": 147, "holdout_rows": 53, "skipped_rows": 0, "evaluation": {"method": "holdout", "rows": 53, "accuracy": 1.0, "interval": [0.932418011423458, 1.0], "baseline": 0.8490566037735849, "majority": "no", "positive": "yes", "auc": 1.0, "cost": null, "baseline_cost": null, "classes": [{"outcome": "no", "rows": 45, "precision": 1.0, "recall": 1.0}, {"outcome": "yes", "rows": 8, "precision": 1.0, "recall": 1.0}], "confusion": [[45, 0], [0, 8]]}, "importance": {"amount": 0.5986563133062933, "channel": 0.4013436866937066, "day": 0.0}, "columns": [{"name": "id", "role": "key", "kind": null, "reason": "identifies the row", "missing": 0, "warnings": []}, {"name": "amount", "role": "field", "kind": "number", "reason": "", "missing": 23, "warnings": []}, {"name": "channel", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "day", "role": "field", "kind": "date", "reason": "", "missing": 0, "warnings": []}, {"name": "review", "role": "target", "kind": "category", "reason": "2 classes", "missing": 0, "warnings": []}, {"name": "minutes", "role": "left out", "kind": null, "reason": "ignored on request", "missing": 0, "warnings": []}], "rare": false, "search": null, "notes": ["The risk is the probability of yes; --positive chooses the class."]}');
INSERT INTO "rulewood_versions" VALUES(2,'minutes',1,NULL,NULL,'2027-01-04 15:45:45.757882','analyst','minutes',4,147,53,'holdout',NULL,NULL,3.45620116985177250334e-01,'{"sheet": null, "header_row": null, "delimiter": null, "decimal": null, "date_order": null, "encoding": null, "source": "/data/orders.csv", "table": null, "query": null, "password_env": null, "target": "minutes", "fields": {"amount": "number", "channel": "category", "day": "date", "review": "category"}, "options": {"key": ["id"], "ignore": [], "nominal": [], "numeric": [], "exact": [], "holdout": 0.3, "missing": "surrogate", "algorithm": "c45", "prefer": "accurate", "criterion": null, "grouping": null, "thresholds": null, "min_branch": null, "max_depth": 2, "min_gain": 0.0, "prune": null, "confidence": 0.25, "complexity": null, "validation": null, "weight": null, "class_weight": [], "cost": [], "positive": null, "band": [], "max_rules": null, "max_conditions": null, "min_rows": null, "increasing": [], "decreasing": [], "override": []}}','{"fields": [{"name": "amount", "kind": "number", "categories": [], "named": [], "spellings": [], "exact": false, "has_missing": true, "strays": [], "whole": true, "low": 0.0, "high": 997.0}, {"name": "channel", "kind": "category", "categories": ["shop", "web", "电话"], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "low": null, "high": null}, {"name": "day", "kind": "date", "categories": [], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": true, "low": 19723.0, "high": 19967.0}, {"name": "review", "kind": "category", "categories": ["no", "yes"], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "low": null, "high": null}], "target": {"name": "minutes", "kind": "number", "categories": [], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "low": 0.0002532098932251925, "high": 20.968598271692706}, "key": ["id"], "left_out": []}','{"training_rows": 147, "holdout_rows": 53, "skipped_rows": 0, "evaluation": {"method": "holdout", "rows": 53, "rmse": 0.34562011698517725, "mae": 0.30168022679491246, "r2": 0.9984126899340913, "baseline_rmse": 9.725020002935121}, "importance": {"day": 0.9999696431905674, "amount": 3.035680943267737e-05, "channel": 0.0, "review": 0.0}, "columns": [{"name": "id", "role": "key", "kind": null, "reason": "identifies the row", "missing": 0, "warnings": []}, {"name": "amount", "role": "field", "kind": "number", "reason": "", "missing": 23, "warnings": []}, {"name": "channel", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "day", "role": "field", "kind": "date", "reason": "", "missing": 0, "warnings": []}, {"name": "review", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "minutes", "role": "target", "kind": "number", "reason": "a continuous number; use --nominal if each value is a class", "missing": 0, "warnings": []}], "rare": false, "search": null, "notes": []}');
INSERT INTO "rulewood_versions" VALUES(3,'review',2,1,'New channel: rule b22d88dc2ba1 gives yes; overrides are replaced','2027-01-04 15:45:55.371884','analyst','review',4,147,53,'holdout',3.58490566037735824966e-01,8.49056603773584939176e-01,NULL,'{"sheet": null, "header_row": null, "delimiter": null, "decimal": null, "date_order": null, "encoding": null, "source": "/data/orders.csv", "table": null, "query": null, "password_env": null, "target": "review", "fields": {"amount": "number", "channel": "category", "day": "date"}, "options": {"key": ["id"], "ignore": ["minutes"], "nominal": [], "numeric": [], "exact": [], "holdout": 0.3, "missing": "route", "algorithm": "c45", "prefer": "accurate", "criterion": null, "grouping": null, "thresholds": null, "min_branch": null, "max_depth": null, "min_gain": 0.0, "prune": null, "confidence": 0.25, "complexity": null, "validation": null, "weight": null, "class_weight": [], "cost": [], "positive": null, "band": ["pass=0", "refer=0.5"], "max_rules": null, "max_conditions": null, "min_rows": null, "increasing": [], "decreasing": [], "override": ["IF channel = fax THEN review = yes"]}}','{"fields": [{"name": "amount", "kind": "number", "categories": [], "named": [], "spellings": [], "exact": false, "has_missing": true, "strays": [], "whole": true, "low": 0.0, "high": 997.0}, {"name": "channel", "kind": "category", "categories": ["shop", "web", "电话"], "named": ["fax"], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "low": null, "high": null}, {"name": "day", "kind": "date", "categories": [], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": true, "low": 19723.0, "high": 19967.0}], "target": {"name": "review", "kind": "category", "categories": ["no", "yes"], "named": [], "spellings": [], "exact": false, "has_missing": false, "strays": [], "whole": false, "low": null, "high": null}, "key": ["id"], "left_out": ["minutes"]}','{"training_rows": 147, "holdout_rows": 53, "skipped_rows": 0, "evaluation": {"method": "holdout", "rows": 53, "accuracy": 0.3584905660377358, "interval": [0.24301952552808767, 0.4930885844464053], "baseline": 0.8490566037735849, "majority": "no", "positive": "yes", "auc": 1.0, "cost": null, "baseline_cost": null, "classes": [{"outcome": "no", "rows": 45, "precision": 1.0, "recall": 0.24444444444444444}, {"outcome": "yes", "rows": 8, "precision": 0.19047619047619047, "recall": 1.0}], "confusion": [[11, 34], [0, 8]]}, "importance": {"amount": 0.5986563133062933, "channel": 0.4013436866937066, "day": 0.0}, "columns": [{"name": "id", "role": "key", "kind": null, "reason": "identifies the row", "missing": 0, "warnings": []}, {"name": "amount", "role": "field", "kind": "number", "reason": "", "missing": 23, "warnings": []}, {"name": "channel", "role": "field", "kind": "category", "reason": "", "missing": 0, "warnings": []}, {"name": "day", "role": "field", "kind": "date", "reason": "", "missing": 0, "warnings": []}, {"name": "review", "role": "target", "kind": "category", "reason": "2 classes", "missing": 0, "warnings": []}, {"name": "minutes", "role": "left out", "kind": null, "reason": "ignored on request", "missing": 0, "warnings": []}], "rare": false, "search": null, "notes": ["The risk is the probability of yes; --positive chooses the class."]}');
CREATE INDEX rulewood_rules_by_id ON rulewood_rules (id);
CREATE INDEX rulewood_remarks_by_rule ON rulewood_remarks (model, rule_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('rulewood_versions',3);
INSERT INTO "sqlite_sequence" VALUES('rulewood_decisions',6);
COMMIT;
