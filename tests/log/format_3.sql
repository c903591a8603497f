BEGIN TRANSACTION;
CREATE TABLE chipqa_blocks (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	model TEXT NOT NULL, 
	count INTEGER NOT NULL, 
	threshold DOUBLE NOT NULL, 
	checksum BIGINT NOT NULL, 
	numbers BLOB NOT NULL, 
	details BLOB NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "chipqa_blocks" VALUES(1,1798747247716676770,'default',3,0.5,651853891,X'000000000000F87F2F306BC1F475EB3FEC23A3F7D4BBE53F0000000000001440000000000000F87F000000000000F87F000000005EABF87F000000000000E03F9A9999999999B93F9A9999999999C93F000000005EABF87F000000000000E03F000000000000D03F000000000000E03F000000005EABF87F',X'7B227465737473223A5B22696464222C227465737431222C227465737432222C226C65616B225D2C226F746865725F73636F726573223A6E756C6C7D');
INSERT INTO "chipqa_blocks" VALUES(4,1798747247748490908,'default',1,0.5,2158823162,X'0B10C6853243EB3F000000000000D03F0000000000000000',X'7B227465737473223A5B227465737431222C227465737432225D2C226F746865725F73636F726573223A6E756C6C7D');
CREATE TABLE chipqa_datalogs (
	id INTEGER NOT NULL, 
	file BIGINT NOT NULL, 
	model TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	first_decision BIGINT NOT NULL, 
	last_decision BIGINT NOT NULL, 
	lot_of_parts TEXT, 
	name TEXT, 
	step TEXT, 
	sublot TEXT, 
	program TEXT, 
	revision TEXT, 
	geometry TEXT, 
	started BIGINT NOT NULL, 
	earlier_runs INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "chipqa_datalogs" VALUES(1,1,'default','c2f13da5f7aa70055fa25cc1be820d862bbfd459a316edbc0a602dded46c1b88',1,3,NULL,'w1.csv',NULL,'',NULL,NULL,'{"x_grows":null,"y_grows":null,"flat":null,"die_width":null,"die_height":null}',0,0);
CREATE TABLE chipqa_decisions (
	id INTEGER NOT NULL, 
	block BIGINT NOT NULL, 
	time BIGINT NOT NULL, 
	model TEXT NOT NULL, 
	version TEXT NOT NULL, 
	chip BIGINT NOT NULL, 
	superseded BIGINT, 
	first_accepted BOOLEAN NOT NULL, 
	lot TEXT, 
	wafer TEXT, 
	chip_id TEXT, 
	id_key TEXT, 
	lot_key TEXT NOT NULL, 
	wafer_key TEXT NOT NULL, 
	x INTEGER, 
	y INTEGER, 
	placed BOOLEAN NOT NULL, 
	site TEXT, 
	station TEXT, 
	reason SMALLINT NOT NULL, 
	failed_test TEXT, 
	measured BOOLEAN NOT NULL, 
	passed BOOLEAN, 
	bin TEXT, 
	soft_bin TEXT, 
	datalog BIGINT, 
	retest TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "chipqa_decisions" VALUES(1,1,1798747247716676770,'default','a81ee27a95e5',1,1798747247716676770,0,'L1','01',NULL,NULL,'L1','1',0,0,1,NULL,NULL,5,'idd',1,0,'7',NULL,1,NULL);
INSERT INTO "chipqa_decisions" VALUES(2,1,1798747247716676770,'default','a81ee27a95e5',2,NULL,1,'L1','01',NULL,NULL,'L1','1',1,0,1,NULL,NULL,0,NULL,1,1,'1',NULL,1,NULL);
INSERT INTO "chipqa_decisions" VALUES(3,1,1798747247716676770,'default','a81ee27a95e5',1,NULL,0,'L1','01',NULL,NULL,'L1','1',0,0,1,NULL,NULL,0,NULL,1,1,'1',NULL,1,NULL);
INSERT INTO "chipqa_decisions" VALUES(4,4,1798747247748490908,'default','0123456789ab',4,NULL,1,'L2',NULL,'007','7','L2','',NULL,NULL,0,'2','FT µ',0,NULL,1,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE chipqa_files (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	model TEXT NOT NULL, 
	version TEXT NOT NULL, 
	path TEXT NOT NULL, 
	size BIGINT, 
	modified BIGINT, 
	sha256 TEXT, 
	chips INTEGER, 
	accepted INTEGER, 
	notes TEXT, 
	cause TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "chipqa_files" VALUES(1,1798747247713001967,'default','a81ee27a95e5','/datalogs/w1.csv',99,1798747246327641178,'befb1a594ef290fd0b551986d98f8793ff3dedc99a5f22279a2a802b0176efe0',2,2,'w1.csv has no column for leak.',NULL);
CREATE TABLE chipqa_formats (
	format INTEGER NOT NULL
);
INSERT INTO "chipqa_formats" VALUES(3);
CREATE TABLE chipqa_lots (
	lot_key TEXT NOT NULL, 
	model TEXT NOT NULL, 
	lot TEXT NOT NULL, 
	newest BIGINT NOT NULL, 
	time BIGINT NOT NULL, 
	chips BIGINT NOT NULL, 
	accepted BIGINT NOT NULL, 
	first_accepted BIGINT NOT NULL, 
	PRIMARY KEY (lot_key, model)
);
INSERT INTO "chipqa_lots" VALUES('L1','default','L1',3,1798747247716676770,2,2,1);
INSERT INTO "chipqa_lots" VALUES('L2','default','L2',4,1798747247748490908,1,1,1);
CREATE TABLE chipqa_matches (
	chip BIGINT NOT NULL, 
	outcome BIGINT NOT NULL, 
	verdict SMALLINT NOT NULL, 
	PRIMARY KEY (chip, outcome)
)
 WITHOUT ROWID

;
INSERT INTO "chipqa_matches" VALUES(1,1,3);
CREATE TABLE chipqa_outcomes (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	lot TEXT, 
	wafer TEXT, 
	chip_id TEXT, 
	id_key TEXT, 
	lot_key TEXT NOT NULL, 
	wafer_key TEXT NOT NULL, 
	x INTEGER, 
	y INTEGER, 
	placed BOOLEAN NOT NULL, 
	stage TEXT NOT NULL, 
	verdict SMALLINT NOT NULL, 
	fits INTEGER NOT NULL, 
	early BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "chipqa_outcomes" VALUES(1,1798747247753188157,'L1','1',NULL,NULL,'L1','1',0,0,1,'field',3,1,0);
INSERT INTO "chipqa_outcomes" VALUES(2,1798747247753188157,NULL,NULL,'early','early','','',NULL,NULL,0,'unstated',1,0,1);
CREATE INDEX chipqa_decisions_by_wafer ON chipqa_decisions (wafer_key, lot_key, id) WHERE wafer IS NOT NULL;
CREATE INDEX chipqa_decisions_by_station ON chipqa_decisions (station, id) WHERE station IS NOT NULL;
CREATE INDEX chipqa_decisions_by_model ON chipqa_decisions (model, id);
CREATE INDEX chipqa_decisions_by_site ON chipqa_decisions (site, id) WHERE site IS NOT NULL;
CREATE INDEX chipqa_decisions_by_short_id ON chipqa_decisions ((lot_key || ''), id_key, (wafer_key || ''), superseded) WHERE length(id_key) <= 7;
CREATE INDEX chipqa_decisions_by_long_id ON chipqa_decisions (id_key, (lot_key || ''), (wafer_key || ''), superseded) WHERE length(id_key) > 7;
CREATE INDEX chipqa_decisions_by_reason ON chipqa_decisions (reason, id) WHERE reason > 0;
CREATE INDEX chipqa_decisions_by_reject ON chipqa_decisions (id) WHERE reason NOT IN (0, 7);
CREATE INDEX chipqa_decisions_by_lot ON chipqa_decisions (lot_key, x, y, wafer_key);
CREATE INDEX chipqa_blocks_by_time ON chipqa_blocks (time, id);
CREATE INDEX chipqa_outcomes_by_waiting ON chipqa_outcomes (time) WHERE fits = 0;
CREATE INDEX chipqa_outcomes_by_lot ON chipqa_outcomes (lot_key, x, y, wafer_key);
CREATE INDEX chipqa_outcomes_by_short_id ON chipqa_outcomes ((lot_key || ''), id_key, (wafer_key || '')) WHERE length(id_key) <= 7;
CREATE INDEX chipqa_outcomes_by_long_id ON chipqa_outcomes (id_key, (lot_key || ''), (wafer_key || '')) WHERE length(id_key) > 7;
CREATE INDEX chipqa_matches_by_outcome ON chipqa_matches (outcome);
CREATE INDEX chipqa_files_by_cause ON chipqa_files (model, id) WHERE cause IS NOT NULL;
CREATE INDEX chipqa_files_by_sha256 ON chipqa_files (sha256);
CREATE INDEX chipqa_files_by_path ON chipqa_files (path);
CREATE INDEX chipqa_datalogs_by_digest ON chipqa_datalogs (digest);
CREATE INDEX chipqa_datalogs_by_lot ON chipqa_datalogs (lot_of_parts);
CREATE VIEW chipqa_chips AS SELECT datetime(chipqa_decisions.time / 1000000000.0, 'unixepoch') AS arrived, chipqa_decisions.time, chipqa_decisions.model, chipqa_decisions.version, chipqa_decisions.lot, chipqa_decisions.wafer, chipqa_decisions.chip_id, chipqa_decisions.x, chipqa_decisions.y, chipqa_decisions.site, chipqa_decisions.station, chipqa_decisions.lot_key, chipqa_decisions.wafer_key, chipqa_decisions.id_key, CASE chipqa_decisions.reason WHEN 0 THEN 'accept' WHEN 1 THEN 'reject' WHEN 2 THEN 'reject' WHEN 3 THEN 'reject' WHEN 4 THEN 'reject' WHEN 5 THEN 'reject' WHEN 6 THEN 'reject' WHEN 7 THEN 'accept' WHEN 8 THEN 'reject' WHEN 9 THEN 'reject' END AS decision, CASE chipqa_decisions.reason WHEN 0 THEN 'above_threshold' WHEN 1 THEN 'below_threshold' WHEN 2 THEN 'retest' WHEN 3 THEN 'out_of_range' WHEN 4 THEN 'no_measurement' WHEN 5 THEN 'out_of_spec' WHEN 6 THEN 'tester_fail' WHEN 7 THEN 'tester_pass' WHEN 8 THEN 'outlier' WHEN 9 THEN 'bad_neighbourhood' END AS reason, chipqa_decisions.failed_test, chipqa_decisions.first_accepted, chipqa_decisions.passed, chipqa_decisions.bin, chipqa_decisions.soft_bin, chipqa_decisions.datalog, CASE (SELECT max(chipqa_matches.verdict) AS max_1 
FROM chipqa_matches 
WHERE chipqa_matches.chip = chipqa_decisions.chip) WHEN 1 THEN 'good' WHEN 2 THEN 'bad' WHEN 3 THEN 'bad' END AS outcome 
FROM chipqa_decisions 
WHERE chipqa_decisions.superseded IS NULL;
COMMIT;
