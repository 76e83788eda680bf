-- Format version 1. Times are Unix microseconds, but nanoseconds in buckets.

CREATE TABLE tickets (
    id INTEGER PRIMARY KEY, -- rises with each ticket
    caller TEXT NOT NULL,   -- hashed
    name TEXT NOT NULL,     -- hashed
    value BLOB,
    expires INTEGER NOT NULL,
    UNIQUE (caller, name)
) STRICT;
CREATE INDEX tickets_by_expiry ON tickets (expires);

CREATE TABLE buckets (
    name TEXT PRIMARY KEY,   -- the hash of limiter and key
    full_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX buckets_by_expiry ON buckets (full_at);

CREATE TABLE members (
    id INTEGER PRIMARY KEY, -- rises with each member
    owner TEXT NOT NULL,    -- the hash of kind and caller
    name TEXT NOT NULL,     -- hashed
    expires INTEGER NOT NULL,
    UNIQUE (owner, name)
) STRICT;
CREATE INDEX members_by_expiry ON members (expires);

CREATE TABLE records (
    kind TEXT NOT NULL,
    caller TEXT NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (kind, caller, name)
) STRICT;
CREATE INDEX records_by_expiry ON records (expires);

-- The room that each kind of record takes, so that a write need not add it up.
CREATE TABLE kinds (
    kind TEXT PRIMARY KEY,
    size INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
    INSERT INTO kinds VALUES (new.kind, new.size) ON CONFLICT DO UPDATE SET size = size + new.size;
END;
CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
    UPDATE kinds SET size = size - old.size WHERE kind = old.kind;
END;
