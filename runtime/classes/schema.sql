-- The store of what a device was taught. Every row belongs to a change, so that any change can be undone.
PRAGMA auto_vacuum = FULL;  -- what is deleted leaves the file, and gives its room back
PRAGMA user_version = 2;

CREATE TABLE settings (name TEXT PRIMARY KEY, value);

-- state is pending (being written), done (can be undone), settled (too old for that) or undone.
CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT, time REAL, state TEXT);
CREATE INDEX changes_by_state ON changes (state);

CREATE TABLE classes (id INTEGER PRIMARY KEY, change INTEGER, name TEXT, bundle_name TEXT, bundle_id INTEGER);
-- field is name, background or hidden. The last edit counts.
CREATE TABLE edits (change INTEGER, class INTEGER, field TEXT, value);

-- size is its number of rows in examples, by which a repair tells what was lost.
-- A lesson of feedback is the one kind that gains examples later, so each example names its change too.
CREATE TABLE lessons (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT, class INTEGER, heads TEXT, pooled INTEGER,
    change INTEGER, size INTEGER, feedback INTEGER
);
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT, lesson INTEGER, photo TEXT, box TEXT, heads TEXT,
    origin TEXT, time REAL, details TEXT, change INTEGER
);
CREATE INDEX examples_by_lesson ON examples (lesson);
CREATE INDEX examples_by_photo ON examples (photo);
-- With no example, the whole lesson is removed.
CREATE TABLE removals (change INTEGER, lesson INTEGER, example INTEGER);

-- part is an example's box ("" for the whole photo), or "scene" for the larger copy that finding needs.
-- Inspection's copy has "surface" after the box.
CREATE TABLE pictures (photo TEXT, part TEXT, jpeg BLOB, UNIQUE (photo, part));

-- Arrays are safetensors, followed by their CRC-32. A space says which backbone and size gave them.
CREATE TABLE spaces (key TEXT PRIMARY KEY, head TEXT, arrays BLOB);
CREATE TABLE features (lesson INTEGER, space TEXT, example INTEGER, arrays BLOB, UNIQUE (lesson, space, example));
-- digest is of the examples that were summarised.
CREATE TABLE summaries (lesson INTEGER, space TEXT, digest TEXT, arrays BLOB, UNIQUE (lesson, space, digest));

-- Pictures that wait for a name. kind is review, held, dismissed or feedback, which has a claim in JSON.
CREATE TABLE waiting (
    id TEXT, kind TEXT, source TEXT, time REAL, photo TEXT, signature BLOB, jpeg BLOB, claim TEXT,
    UNIQUE (id, kind)
);
