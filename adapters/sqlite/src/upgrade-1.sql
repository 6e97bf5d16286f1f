-- Turns layout 1 into layout 2.
ALTER TABLE entries ADD COLUMN owners TEXT NOT NULL DEFAULT '-';
ALTER TABLE entries ADD COLUMN seat INTEGER;
ALTER TABLE entries ADD COLUMN run INTEGER;
ALTER TABLE entries ADD COLUMN claim TEXT;
ALTER TABLE entries ADD COLUMN until INTEGER;
UPDATE entries SET owners = printf('%016x', origin) WHERE origin IS NOT NULL;
DROP INDEX entries_by_origin;
ALTER TABLE entries DROP COLUMN origin;
CREATE INDEX entries_by_seat ON entries (seat) WHERE seat IS NOT NULL;
DROP TABLE unfinished;
