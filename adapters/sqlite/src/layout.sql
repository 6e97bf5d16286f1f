CREATE TABLE entries (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    key      BLOB NOT NULL,     -- a hash of what was asked
    sample   INTEGER NOT NULL,  -- which of the identical requests it was, from 0
    owners   TEXT NOT NULL,     -- hashes of where the tasks that have had it stood in their jobs
    seat     INTEGER,           -- if it is claimed: the lock file of the journal that has the claim,
    run      INTEGER,           -- that journal's run,
    claim    TEXT,              -- call or nested,
    until    INTEGER,           -- and when the claim's time is up
    name     TEXT NOT NULL,     -- the task's name
    kept_at  INTEGER NOT NULL,  -- milliseconds since 1970
    state    TEXT NOT NULL,     -- asked, done, begun or fell_back
    checksum INTEGER NOT NULL,  -- the CRC-32 of key and value
    value    TEXT NOT NULL
);
CREATE UNIQUE INDEX entries_by_slot ON entries (key, sample);
CREATE INDEX entries_by_seat ON entries (seat) WHERE seat IS NOT NULL;

CREATE TABLE totals (
    name   TEXT PRIMARY KEY,
    amount INTEGER NOT NULL
) WITHOUT ROWID;
