-- The record of a stream. Text that is absent is '' and a number 0, so that any column can be part of a key.
PRAGMA page_size = 1024;  -- each write goes to the disk in whole pages, and most entries are half of one
PRAGMA user_version = 1;

-- Values are JSON. `tallied` is the number of the last entry that the tallies and the totals hold.
CREATE TABLE kept (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- An event, or a posted picture, which has no sequence number. An entry's id ends in its number.
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, sequence INTEGER, time REAL, confidence REAL,
    event TEXT, camera TEXT, source TEXT, label TEXT, state TEXT, direction TEXT,
    shift INTEGER,                             -- the one in which it was counted, if it was
    best TEXT, sure INTEGER,                   -- the first class offered, even if the state is unknown
    truth TEXT, till TEXT,                     -- what it really was, and the till that said so
    place INTEGER, slip INTEGER,               -- of the truth among those offered; whether a wrong key is likely
    verdict TEXT,                              -- pass or reject, if it is an inspected part
    top TEXT, fields TEXT,                     -- JSON: the classes offered, and the event as it was given out
    file INTEGER, start INTEGER, size INTEGER  -- its picture, in pictures/FILE.mjpeg
);
CREATE INDEX entries_by_sequence ON entries (sequence) WHERE sequence IS NOT NULL;
CREATE INDEX entries_with_feedback ON entries (number) WHERE till != '';

-- Entries counted by the quarter of an hour, in which every time zone's hours begin. They outlast the entries.
CREATE TABLE tallies (
    quarter INTEGER, event TEXT, camera TEXT, source TEXT, label TEXT, state TEXT, direction TEXT, shift INTEGER,
    best TEXT, sure INTEGER, truth TEXT, till TEXT, place INTEGER, slip INTEGER, verdict TEXT,
    count INTEGER, least INTEGER, greatest INTEGER,  -- the last two are entries' numbers
    PRIMARY KEY (
        quarter, event, camera, source, label, state, direction, shift, best, sure, truth, till, place, slip, verdict
    )
) WITHOUT ROWID;

CREATE TABLE shifts (id INTEGER PRIMARY KEY, camera TEXT, start REAL, end REAL, finds INTEGER);
CREATE TABLE totals (
    shift INTEGER, label TEXT, direction TEXT, count INTEGER, PRIMARY KEY (shift, label, direction)
) WITHOUT ROWID;

-- The events that the webhook has not delivered yet.
CREATE TABLE unsent (sequence INTEGER PRIMARY KEY, event TEXT NOT NULL);
