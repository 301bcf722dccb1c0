"""Changing the store of examples, undoing a change, and erasing what no undo can bring back.

A change is written in many small transactions, during which readers ignore it. One last write commits it.
"""

from __future__ import annotations

import errno
import json
import secrets
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from mote_edge.runtime.classes.catalogue import KnownClass
from mote_edge.runtime.classes.examples import MOST_EXAMPLES, Box, Example, Taught, digest, same_place
from mote_edge.runtime.classes.spaces import Space
from mote_edge.runtime.classes.store import ExampleStore, read_taught, write_summary
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.files import PARTIAL, locked
from mote_edge.runtime.system.types import Arrays, Json

MOST_UNDOS = 100
_AT_ONCE = 32
"""Examples in one transaction. Its journal must fit the room that is reserved for a full disk."""
_T = TypeVar("_T")


class NewExample(NamedTuple):
    photo: str
    box: Box | None
    heads: Sequence[str]
    origin: str = ""
    details: Json | None = None

    @property
    def part(self) -> str:
        return "" if self.box is None else json.dumps([round(edge, 4) for edge in self.box])


class Draft:
    """A change that is being written."""

    def __init__(self, store: ExampleStore) -> None:
        self._store, self.before = store, store.read()
        self.id: int | None = None
        """None until something is written."""
        self._room = MOST_EXAMPLES - store.database.value("SELECT count(*) FROM examples")

    def read(self) -> Taught:
        """Give the state that it would lead to."""
        return self._store.read(self.id)

    def commit(self, text: str, *, anew: bool = False, final: bool = False) -> None:
        """`text` says what was done. An empty draft changes nothing, but can make devices read `anew`.

        A `final` change cannot be undone, and so takes no other's place among those that can.
        """

        def work(connection: sqlite3.Connection) -> None:
            connection.execute(
                "DELETE FROM changes WHERE state = 'settled' AND id NOT IN (SELECT change FROM removals)"
            )
            state = "settled" if final else "done"
            connection.execute("UPDATE changes SET text = ?, state = ? WHERE id = ?", (text, state, self.id))
            recent = f"SELECT id FROM changes WHERE state = 'done' ORDER BY id DESC LIMIT {MOST_UNDOS}"
            connection.execute(
                f"UPDATE changes SET state = 'settled' WHERE state = 'done' AND id NOT IN ({recent})"
            )
            new_version(connection)

        if self.id is not None or anew:
            self._store.database.write(work, frees=True)
            self.id = None

    def taken_back(self, class_ids: Collection[int]) -> set[str]:
        """Give the keys of the single examples that recent changes took away from some classes."""
        rows = self._store.database.rows(
            """SELECT class, photo || box FROM removals
            JOIN examples ON examples.id = example JOIN lessons ON lessons.id = examples.lesson
            JOIN changes ON changes.id = removals.change AND state = 'done'"""
        )
        return {key for class_id, key in rows if class_id in class_ids}

    def add_class(self, class_id: int, name: str, in_bundle: KnownClass | None) -> None:
        row = (class_id, name, in_bundle.name, in_bundle.id) if in_bundle else (class_id, name, None, None)
        self._insert("REPLACE INTO classes (change, id, name, bundle_name, bundle_id)", [row])

    def link(self, class_id: int, bundle_name: str) -> None:
        """Remember which of the bundle's classes it is, so that a new name does not part the two."""
        statement = "UPDATE classes SET bundle_name = ? WHERE id = ?"
        self._store.database.execute(statement, [(bundle_name, class_id)], frees=True)

    def edit(self, class_id: int, field: str, value: str | bool | None) -> None:
        self._insert("INSERT INTO edits", [(class_id, field, value)])

    def remove_lessons(self, lessons: Iterable[int]) -> None:
        self._insert("INSERT INTO removals", [(lesson, None) for lesson in lessons])

    def remove_examples(self, examples: Iterable[Example]) -> None:
        self._insert("INSERT INTO removals", [(each.lesson, each.id) for each in examples])

    def add_lesson(
        self,
        class_id: int,
        name: str,
        examples: Sequence[NewExample],
        key: str = "",
        *,
        feedback: bool = False,
    ) -> int:
        """Give the lesson's id. Its key is a hash of the class's `name` and the examples, unless given."""
        self._take_room(len(examples), limited=not key)
        key = key or digest([name, *sorted(f"{each.photo}{each.part} {each.heads}" for each in examples)])
        heads = " ".join(sorted({head for each in examples for head in each.heads}))

        def work(connection: sqlite3.Connection, change: int) -> int:
            lesson = _insert_lesson(connection, key, class_id, heads, 0, change, 0, feedback)
            _insert_examples(connection, change, lesson, examples)
            return lesson

        return self._write(work)

    def extend_lesson(self, lesson: int, examples: Sequence[NewExample]) -> None:
        self._take_room(len(examples), limited=True)
        self._write(lambda connection, change: _insert_examples(connection, change, lesson, examples))

    def _take_room(self, examples: int, *, limited: bool) -> None:
        if examples > self._room and limited:
            raise MoteError(
                f"a device holds at most {MOST_EXAMPLES:,} examples. Move them into a model with `export "
                "taught` and `train merge`, install its bundle, and forget the taught classes."
            )
        self._room -= examples

    def add_pooled(
        self, class_id: int, key: str, photos: int, summaries: Sequence[tuple[Space, Arrays]]
    ) -> int:
        """Add a lesson that is statistics alone, and give its id."""

        def work(connection: sqlite3.Connection, change: int) -> int:
            heads = " ".join(sorted({space.head for space, _ in summaries}))
            lesson = _insert_lesson(connection, key, class_id, heads, photos, change, 0, False)
            for space, arrays in summaries:
                write_summary(connection, lesson, space, digest(()), arrays)
            return lesson

        return self._write(work)

    def add_pictures(self, pictures: dict[tuple[str, str], bytes]) -> None:
        """Each is named by its photo and its part. Where pictures are not kept, they stay in memory."""
        if not self.before.keeps_pictures:
            self._store.unkept |= pictures
        elif pictures:
            rows = [(*name, jpeg) for name, jpeg in pictures.items()]
            statement = """INSERT INTO pictures VALUES (?, ?, ?) ON CONFLICT (photo, part)
                DO UPDATE SET jpeg = excluded.jpeg WHERE jpeg != excluded.jpeg"""
            self._store.database.execute(statement, rows)

    def _insert(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Each row gets the change's id as its first value."""

        def work(connection: sqlite3.Connection, change: int) -> None:
            marks = ", ?" * len(rows[0])
            connection.executemany(f"{statement} VALUES ({change}{marks})", rows)

        if rows:
            self._write(work, frees=True)

    def _write(self, work: Callable[[sqlite3.Connection, int], _T], *, frees: bool = False) -> _T:
        def with_change(connection: sqlite3.Connection) -> tuple[int, _T]:
            begin = "INSERT INTO changes VALUES (NULL, '', ?, 'pending')"
            change = self.id or connection.execute(begin, (time.time(),)).lastrowid or 0
            return change, work(connection, change)

        self.id, result = self._store.database.write(with_change, frees=frees)
        self._store.pending = self.id
        return result


@contextmanager
def changing(store: ExampleStore) -> Iterator[Draft]:
    """Be the store's only writer, after any other. A draft that is not committed leaves nothing."""
    if store.refusal:
        raise store.refusal
    store.folder.mkdir(exist_ok=True)
    with locked(store.folder):
        try:
            yield Draft(store)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                _give_up_removals(store)
            raise
        finally:
            store.unkept, store.pending = {}, None
            with suppress(OSError, MoteError):  # the next writer will try again
                _tidy(store)


def undo(store: ExampleStore, change: int, check: Callable[[Taught], object]) -> None:
    """Take back a change, inside `changing`. `check` may refuse the state that this leads to."""

    def work(connection: sqlite3.Connection) -> None:
        _hand_on_removals(connection, change)
        connection.execute("UPDATE changes SET state = 'undone' WHERE id = ?", (change,))
        check(read_taught(connection))
        new_version(connection)

    store.database.write(work, frees=True)


def keep_pictures(store: ExampleStore, wanted: bool) -> None:
    """Choose whether pictures are kept, inside `changing`. Choosing not to erases those that there are."""

    def work(connection: sqlite3.Connection) -> None:
        connection.execute("REPLACE INTO settings VALUES ('keeps_pictures', ?)", (wanted,))
        new_version(connection)

    store.database.write(work, frees=True)
    if not wanted:
        for table in ("pictures", "waiting"):
            _delete(store, table, "1")
        for copy in store.folder.glob("*.copy"):
            copy.unlink()


def new_version(connection: sqlite3.Connection) -> None:
    """Tell running devices that there is something new to read."""
    connection.execute("REPLACE INTO settings VALUES ('version', ?)", (secrets.token_hex(8),))


def _insert_lesson(connection: sqlite3.Connection, *values: object) -> int:
    return connection.execute("INSERT INTO lessons VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0


def _insert_examples(
    connection: sqlite3.Connection, change: int, lesson: int, examples: Sequence[NewExample]
) -> None:
    now = time.time()
    rows = (
        (
            lesson,
            each.photo,
            each.part,
            " ".join(each.heads),
            each.origin,
            now,
            json.dumps(each.details),
            change,
        )
        for each in examples
    )
    connection.executemany("INSERT INTO examples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    connection.execute("UPDATE lessons SET size = size + ? WHERE id = ?", (len(examples), lesson))


def _hand_on_removals(connection: sqlite3.Connection, change: int) -> None:
    """Keep away what a change removed, where a later one has taught or removed the same thing."""
    pairs = connection.execute(
        """SELECT later.change, old.lesson, old.id, old.box, new.box FROM removals
        JOIN examples old ON old.lesson = removals.lesson AND old.id = coalesce(removals.example, old.id)
        JOIN examples new ON new.photo = old.photo AND new.id != old.id
        JOIN (
            SELECT examples.id, lessons.change FROM lessons JOIN examples ON lesson = lessons.id
            WHERE lessons.change > :change
            UNION SELECT example, change FROM removals WHERE change > :change
        ) later ON later.id = new.id
        JOIN changes ON changes.id = later.change AND state = 'done'
        WHERE removals.change = :change""",
        {"change": change},
    ).fetchall()
    rows = {row[:3] for row in pairs if same_place(*row[3:])}
    connection.executemany("INSERT INTO removals VALUES (?, ?, ?)", rows)


def _give_up_removals(store: ExampleStore) -> None:
    """On a full disk, what was forgotten is erased to make room, and can no longer be brought back."""
    statement = "UPDATE changes SET state = 'settled' WHERE state = 'done' AND text LIKE 'forget %'"
    with suppress(OSError):
        store.database.execute(statement, [()], frees=True)
        store.database.write(new_version, frees=True)


def _tidy(store: ExampleStore) -> None:
    """Erase what is left of drafts, of undone changes, and of removals that are too old to be undone."""
    database = store.database
    for partial in store.folder.glob(f".*{PARTIAL}"):
        with suppress(OSError):
            partial.unlink()
    void = "SELECT id FROM changes WHERE state IN ('pending', 'undone')"
    final = "FROM removals WHERE change IN (SELECT id FROM changes WHERE state = 'settled')"
    dead = f"SELECT id FROM lessons WHERE change IN ({void}) UNION SELECT lesson {final} AND example IS NULL"
    examples = f"""SELECT id FROM examples WHERE lesson IN ({dead}) OR change IN ({void})
        UNION SELECT example {final} AND example"""
    if database.value(f"{void} UNION ALL SELECT 1 {final}"):
        _delete(store, "summaries", f"lesson IN ({dead})", 1)
        # A lesson's first summary still holds the examples that were removed from it.
        newest = "SELECT max(rowid) FROM summaries GROUP BY lesson, space"
        _delete(store, "summaries", f"lesson IN (SELECT lesson {final}) AND rowid NOT IN ({newest})", 1)
        _delete(store, "features", f"example IN ({examples})")

        def work(connection: sqlite3.Connection) -> None:
            left = "SELECT count(*) FROM examples WHERE lesson = lessons.id"
            used = "SELECT class FROM lessons UNION SELECT class FROM edits"
            emptied = "FROM lessons WHERE feedback AND NOT size AND NOT pooled"
            for statement in (
                f"DELETE FROM examples WHERE id IN ({examples})",
                f"UPDATE lessons SET size = ({left}) WHERE feedback OR id IN (SELECT lesson {final})",
                f"DELETE FROM summaries WHERE lesson IN (SELECT id {emptied})",
                f"DELETE {emptied}",
                f"DELETE FROM lessons WHERE id IN ({dead})",
                f"DELETE {final}",
                f"DELETE FROM removals WHERE change IN ({void})",
                f"DELETE FROM edits WHERE change IN ({void})",
                f"DELETE FROM classes WHERE change IN ({void}) AND id NOT IN ({used})",
                f"DELETE FROM changes WHERE id IN ({void})",
            ):
                connection.execute(statement)

        database.write(work, frees=True)
    used = "SELECT 1 FROM examples WHERE photo = pictures.photo AND part IN (box, box || 'surface', 'scene')"
    _delete(store, "pictures", f"NOT EXISTS ({used})")


def _delete(store: ExampleStore, table: str, condition: str, at_once: int = _AT_ONCE) -> None:
    rows = store.database.rows(f"SELECT rowid FROM {table} WHERE {condition}")
    for start in range(0, len(rows), at_once):
        store.database.execute(
            f"DELETE FROM {table} WHERE rowid = ?", rows[start : start + at_once], frees=True
        )
