"""The catalogue's tables. A change is a further step, which makes a new format; earlier steps are never edited."""

APPLICATION_ID = 0x4F4D4E49  # "OMNI"

_RECORDS = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE turns (
    key INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order of arrival; never used twice
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    version INTEGER NOT NULL DEFAULT 1,
    instant INTEGER NOT NULL,               -- event time in microseconds, for ordering
    stored_at TEXT NOT NULL,
    at TEXT NOT NULL,                       -- event time with its offset
    text TEXT NOT NULL,
    speaker TEXT,
    session TEXT,
    metadata TEXT NOT NULL,
    UNIQUE (namespace, id)
);
CREATE INDEX turns_by_time ON turns (namespace, instant, key);

CREATE TABLE revisions (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    replaced_at TEXT NOT NULL,
    at TEXT NOT NULL,
    text TEXT NOT NULL,
    speaker TEXT,
    session TEXT,
    metadata TEXT NOT NULL
);
CREATE INDEX revisions_by_turn ON revisions (turn);

CREATE TABLE origins (                      -- for turns made from the files of a folder
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    path BLOB NOT NULL,
    digest TEXT NOT NULL,
    is_note INTEGER NOT NULL
);

CREATE TABLE tombstones (namespace TEXT NOT NULL, id_digest BLOB NOT NULL, PRIMARY KEY (namespace, id_digest));

CREATE TABLE files (
    id TEXT PRIMARY KEY,                    -- SHA-256 of the content
    size INTEGER NOT NULL,
    info TEXT NOT NULL,
    copy TEXT,                              -- its path under media/, if the store holds it
    damaged INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE locations (
    path BLOB PRIMARY KEY,
    file TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    modified INTEGER NOT NULL
);
CREATE INDEX locations_by_file ON locations (file);

CREATE TABLE attachments (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    caption TEXT,
    source BLOB,
    copy INTEGER NOT NULL,
    file TEXT REFERENCES files,             -- NULL while pending
    PRIMARY KEY (turn, position)
);
CREATE INDEX attachments_by_file ON attachments (file);

CREATE TABLE steps (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    file TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    name TEXT NOT NULL,
    producer TEXT NOT NULL,
    UNIQUE (file, name, producer)
);

CREATE TABLE pieces (
    step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
    start_second REAL,
    end_second REAL,
    text TEXT NOT NULL,
    vector BLOB                             -- little-endian float32
);
CREATE INDEX pieces_by_step ON pieces (step);

CREATE TABLE text_vectors (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    space TEXT NOT NULL,
    text_digest BLOB NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (turn, space, text_digest)
);
CREATE INDEX text_vectors_by_text ON text_vectors (text_digest, space);

CREATE TABLE published (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    edition INTEGER NOT NULL,
    version INTEGER,                        -- NULL while its rows are being changed
    PRIMARY KEY (turn, edition)
);
"""

UNDERIVE = """
    DELETE FROM digests WHERE key IN (
        SELECT digest FROM members WHERE turn = {turn} OR turn IN (SELECT turn FROM facts WHERE context = {turn})
    );
    DELETE FROM derived WHERE turn = {turn} OR turn IN (SELECT turn FROM facts WHERE context = {turn});
"""

_KNOWLEDGE = f"""
CREATE TABLE derived (                      -- the turns that facts have been drawn from
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    version INTEGER NOT NULL                -- 0 if a chat model is to try again
);

CREATE TABLE facts (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    turn INTEGER NOT NULL REFERENCES derived ON DELETE CASCADE,
    context INTEGER,                        -- a second turn that it rests on
    claim TEXT NOT NULL,                    -- JSON: the fields of `FactContent`
    space TEXT NOT NULL,
    vector BLOB NOT NULL,
    settled INTEGER NOT NULL DEFAULT 0,     -- whether it has been held against the other facts
    UNIQUE (namespace, id)
);
CREATE INDEX facts_by_turn ON facts (turn);
CREATE INDEX facts_by_context ON facts (context) WHERE context IS NOT NULL;
CREATE INDEX facts_by_state ON facts (namespace, settled, space);

CREATE TABLE verdicts (                     -- validity follows from these, and is never stored
    earlier INTEGER NOT NULL REFERENCES facts ON DELETE CASCADE,
    later INTEGER NOT NULL REFERENCES facts ON DELETE CASCADE,
    replaces REAL NOT NULL,
    repeats REAL NOT NULL,
    PRIMARY KEY (earlier, later)
);
CREATE INDEX verdicts_by_later ON verdicts (later);

CREATE TABLE digests (                      -- episodes at level 0, and the summaries of ageing above it
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    level INTEGER NOT NULL,
    title TEXT NOT NULL,
    text TEXT NOT NULL,
    space TEXT NOT NULL,
    vector BLOB NOT NULL,
    UNIQUE (namespace, id)
);

CREATE TABLE members (
    digest INTEGER NOT NULL REFERENCES digests ON DELETE CASCADE,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    PRIMARY KEY (digest, turn)
);
CREATE INDEX members_by_turn ON members (turn);

CREATE TABLE standings (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    tier TEXT NOT NULL DEFAULT 'short',
    pinned INTEGER NOT NULL DEFAULT 0,
    restored TEXT,
    ends_episode INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE uses (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    namespace TEXT NOT NULL,
    second REAL NOT NULL,                   -- Unix time
    counted INTEGER NOT NULL DEFAULT 0      -- whether a consolidation has seen it
);
CREATE INDEX uses_by_turn ON uses (turn, second);
CREATE INDEX uses_by_time ON uses (namespace, second);

CREATE TABLE feedback (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    namespace TEXT NOT NULL,
    useful INTEGER NOT NULL,
    traits TEXT NOT NULL                    -- JSON: the turn's recency, access and importance at the time
);
CREATE INDEX feedback_by_turn ON feedback (turn);
CREATE INDEX feedback_by_namespace ON feedback (namespace);

-- What was derived from a turn goes in the transaction that deletes or changes it.
CREATE TRIGGER turn_deleted BEFORE DELETE ON turns BEGIN {UNDERIVE.format(turn="old.key")} END;
CREATE TRIGGER turn_revised AFTER INSERT ON revisions BEGIN {UNDERIVE.format(turn="new.turn")} END;
CREATE TRIGGER turn_relinked AFTER INSERT ON attachments BEGIN {UNDERIVE.format(turn="new.turn")} END;
"""

_FORGETTING = """
CREATE TABLE marks (                        -- how a source is known again; marks.py seals the notes
    namespace TEXT NOT NULL,
    digest BLOB NOT NULL,
    note BLOB NOT NULL,
    turn INTEGER REFERENCES turns ON DELETE CASCADE,  -- NULL for a tombstone
    PRIMARY KEY (namespace, digest, note)
) WITHOUT ROWID;
CREATE INDEX marks_by_turn ON marks (turn, namespace);
INSERT INTO marks SELECT namespace, id_digest, x'', NULL FROM tombstones;
DROP TABLE tombstones;

CREATE TABLE erasures (                     -- whose forgotten bytes are still on the disk
    namespace TEXT PRIMARY KEY              -- empty for the catalogue itself
);
INSERT INTO erasures SELECT * FROM (SELECT '' UNION SELECT namespace FROM turns)
WHERE (SELECT seq FROM sqlite_sequence WHERE name = 'turns') > (SELECT count(*) FROM turns);

UPDATE derived SET version = 0;             -- format 2 took quoted words for the speaker's own
DELETE FROM steps                           -- and heard nothing where channels cancelled each other
WHERE name IN ('speech', 'sound') AND key NOT IN (SELECT step FROM pieces);
"""

_READING = """
ALTER TABLE facts ADD COLUMN since INTEGER NOT NULL DEFAULT 0;  -- the claim's, in microseconds
UPDATE facts SET since = 1000000 * strftime('%s', json_extract(claim, '$.since')), settled = 1,
    claim = json_remove(claim, '$.subject');
CREATE INDEX facts_by_time ON facts (namespace, since, turn, key);
CREATE INDEX standing_facts ON facts (namespace) WHERE json_extract(claim, '$.topic') != '';

CREATE TABLE mentions (
    fact INTEGER NOT NULL REFERENCES facts ON DELETE CASCADE,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL                      -- 'speaker' for whose fact it is
);
CREATE INDEX mentions_by_fact ON mentions (fact);
CREATE INDEX mentions_by_name ON mentions (namespace, name, kind);
INSERT INTO mentions SELECT facts.key, namespace, named.key, named.value FROM facts, json_each(claim, '$.names') named
UNION ALL SELECT key, namespace, json_extract(claim, '$.speaker'), 'speaker' FROM facts
WHERE json_extract(claim, '$.speaker') IS NOT NULL;

DELETE FROM verdicts WHERE replaces < 0.5 AND repeats < 0.8;
UPDATE verdicts SET replaces = replaces >= 0.5;
ALTER TABLE verdicts DROP COLUMN repeats;
UPDATE derived SET version = 0;             -- facts and verdicts stay until the reader has made them again
"""

_VOICES_AND_PLACES = """
CREATE TABLE appearances (                  -- a voice in an attachment; those of one person have the same speaker
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    position INTEGER NOT NULL,
    speaker TEXT NOT NULL,
    spans TEXT NOT NULL,                    -- JSON: the start and end of each phrase
    voiceprint BLOB,
    producer TEXT NOT NULL,
    step INTEGER NOT NULL,                  -- no reference: a name outlives the step, and passes to the next
    is_chosen INTEGER NOT NULL
);
CREATE INDEX appearances_by_turn ON appearances (turn, position);

UPDATE published SET version = 0 WHERE turn IN (  -- their rows lack the names of their places
    SELECT key FROM turns WHERE json_extract(metadata, '$.latitude') IS NOT NULL
    UNION SELECT turn FROM attachments JOIN files ON id = file WHERE json_extract(info, '$.position') IS NOT NULL
);
"""

_ENGLISH_PLACES_AND_UNDATED_FACTS = """
UPDATE published SET version = 0 WHERE turn IN (  -- their rows also gave their paths a meaning
    SELECT key FROM turns
    WHERE coalesce(json_extract(metadata, '$.latitude'), json_extract(metadata, '$.path')) IS NOT NULL
    UNION SELECT turn FROM attachments JOIN files ON id = file WHERE json_extract(info, '$.position') IS NOT NULL
);

CREATE TEMP TABLE undated AS SELECT key FROM turns WHERE json_extract(metadata, '$.date_source') = 'modified';
DELETE FROM digests WHERE key IN (SELECT digest FROM members WHERE turn IN undated);
DELETE FROM derived WHERE turn IN undated;  -- their facts counted days from a file's modification time
DROP TABLE undated;
"""

STEPS = (_RECORDS, _KNOWLEDGE, _FORGETTING, _READING, _VOICES_AND_PLACES, _ENGLISH_PLACES_AND_UNDATED_FACTS)
"""A catalogue of format N has had the first N."""
FORMAT_VERSION = len(STEPS)
