"""Reading the store of examples, and keeping what the heads derive from them."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Callable, Collection, Mapping
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from mote_edge.runtime.classes.database import Database
from mote_edge.runtime.classes.examples import OTHER_ID, Change, Example, Lesson, StoredClass, Taught
from mote_edge.runtime.classes.spaces import Space
from mote_edge.runtime.system.arrays import packed, unpacked
from mote_edge.runtime.system.types import Arrays

log = logging.getLogger(__name__)

SCENE = "scene"
"""In place of a box, for a photo's larger copy."""
SURFACE = "surface"
"""After an example's box, for the copy that inspection learns from."""
_KEPT_SPACES = 2
"""A lesson keeps its features for the present bundle, and for the one that a rollback would bring back."""
_Key = TypeVar("_Key")


class ExampleStore:
    """For any thread. Changes are made through `changes.changing`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.database = folder, Database(folder)
        self.unkept: dict[tuple[str, str], bytes] = {}
        """The pictures of the change under way, where none may be written to the disk."""
        self.pending: int | None = None
        """The id of that change."""
        self.fault: str | None = None
        """Set while all that was taught is lost."""
        self.refusal: OSError | None = None
        """Why nothing can be changed, if this is only a temporary copy."""
        self._last: Taught | None = None
        self._warned = False

    def setting(self, name: str) -> str | int | None:
        value: str | int | None = self.database.value("SELECT value FROM settings WHERE name = ?", name)
        return value

    @property
    def version(self) -> str:
        return str(self.setting("version") or "")

    def read(self, pending: int | None = None) -> Taught:
        """Give the present state or, with a change that is `pending`, the state that it would lead to."""
        with self.database.reading() as connection:
            if pending is not None:
                return read_taught(connection, pending)
            if self._last is None or not self._last.version or self._last.version != self.version:
                self._last = read_taught(connection)
            return self._last

    def jpeg(self, photo: str, part: str) -> bytes | None:
        query = "SELECT jpeg FROM pictures WHERE photo = ? AND part = ?"
        return self.unkept.get((photo, part)) or self.database.value(query, photo, part)

    def jpeg_of(self, example: int | str) -> bytes | None:
        query = """SELECT jpeg FROM pictures JOIN examples USING (photo)
            WHERE part IN (box, box || ?) AND id = ? ORDER BY part"""
        jpeg: bytes | None = self.database.value(query, SURFACE, str(example))
        return jpeg

    def pictured(self, lesson: Lesson, part: str | None = None, suffix: str = "") -> set[int]:
        """Give the ids of a lesson's examples that have their own picture, or another `part`."""
        query = """SELECT id FROM examples JOIN pictures ON pictures.photo = examples.photo
            AND part = coalesce(?, box || ?) WHERE lesson = ?"""
        unkept = {
            each.id for each in lesson.examples if (each.photo, part or each.box + suffix) in self.unkept
        }
        return unkept | {row[0] for row in self.database.rows(query, part, suffix, lesson.id)}

    def spaces(self, head: str) -> dict[str, Arrays]:
        return _unpacked(self.database.rows("SELECT key, arrays FROM spaces WHERE head = ?", head))

    def with_features(self, lesson: Lesson, space: str) -> set[int]:
        query = "SELECT example FROM features WHERE lesson = ? AND space = ?"
        return {row[0] for row in self.database.rows(query, lesson.id, space)}

    def features(self, lesson: Lesson, space: str, examples: Collection[Example]) -> dict[int, Arrays]:
        """Give, by id, those of some examples that are stored and sound."""
        query = "SELECT example, arrays FROM features WHERE lesson = ? AND space = ? AND example = ?"
        with self.database.reading() as connection:
            found = (connection.execute(query, (lesson.id, space, each.id)).fetchone() for each in examples)
            return _unpacked([row for row in found if row])

    def summary(self, lesson: Lesson, space: str, digest: str) -> Arrays | None:
        query = "SELECT digest, arrays FROM summaries WHERE lesson = ? AND space = ? AND digest = ?"
        return _unpacked(self.database.rows(query, lesson.id, space, digest)).get(digest)

    def keep_features(self, lesson: Lesson, space: Space, features: Mapping[int, Arrays]) -> None:
        def work(connection: sqlite3.Connection) -> None:
            _note_space(connection, lesson.id, space)
            rows = ((lesson.id, space.key, example, packed(arrays)) for example, arrays in features.items())
            connection.executemany("REPLACE INTO features VALUES (?, ?, ?, ?)", rows)

        self._keep(lesson, work)

    def keep_summary(self, lesson: Lesson, space: Space, digest: str, arrays: Arrays) -> None:
        self._keep(lesson, lambda connection: write_summary(connection, lesson.id, space, digest, arrays))

    def _keep(self, lesson: Lesson, work: Callable[[sqlite3.Connection], None]) -> None:
        """A full or read-only disk stops a lesson that is being taught, but not a device that starts."""

        def unless_gone(connection: sqlite3.Connection) -> None:
            query = "SELECT 1 FROM lessons WHERE id = ? AND key = ?"
            if connection.execute(query, (lesson.id, lesson.key)).fetchone():
                work(connection)

        try:
            self.database.write(unless_gone)
        except OSError as error:
            query = "SELECT state FROM changes JOIN lessons ON change = changes.id WHERE lessons.id = ?"
            if self.database.value(query, lesson.id) == "pending":
                raise
            if not self._warned:
                log.warning("cannot save in %s (%s), so each start learns again", self.folder, error.strerror)
            self._warned = True


def read_taught(connection: sqlite3.Connection, pending: int | None = None) -> Taught:
    query = connection.execute
    void = {row[0] for row in query("SELECT id FROM changes WHERE state IN ('pending', 'undone')")} - {
        pending
    }
    removed = {row[1:] for row in query("SELECT change, lesson, example FROM removals") if row[0] not in void}
    lessons = {
        row[0]: Lesson(row[0], row[1], row[2], row[3], row[4], feedback=bool(row[5]))
        for row in query(
            "SELECT id, key, class, heads, pooled, feedback, change FROM lessons ORDER BY key, id"
        )
        if row[-1] not in void and (row[0], None) not in removed
    }
    for example in map(Example._make, query("SELECT * FROM examples")):
        if (
            example.lesson in lessons
            and (example.lesson, example.id) not in removed
            and example.change not in void
        ):
            lessons[example.lesson].examples.append(example)
    rows = query("SELECT id, name, bundle_name, bundle_id, change FROM classes ORDER BY id").fetchall()
    classes = {row[0]: StoredClass(row[0], [row[1]], *row[2:4]) for row in rows}
    used = {row[0] for row in rows if row[-1] not in void}
    for change, class_id, field, value in query("SELECT * FROM edits ORDER BY rowid"):
        if change not in void and (stored := classes.get(class_id)):
            used.add(class_id)
            if field == "name":
                stored.names.append(value)
            elif field == "background":
                stored.background = None if value is None else bool(value)
            else:
                stored.hidden = bool(value)
    others: list[Lesson] = []
    for lesson in lessons.values():
        lesson.examples.sort(key=attrgetter("photo", "box"))
        if (lesson.pooled or lesson.examples) and (lesson.class_id == OTHER_ID or lesson.class_id in classes):
            used.add(lesson.class_id)
            (others if lesson.class_id == OTHER_ID else classes[lesson.class_id].lessons).append(lesson)
    settings = dict(query("SELECT name, value FROM settings"))
    return Taught(
        settings.get("version", ""),
        [stored for stored in classes.values() if stored.id in used],
        others,
        list(map(Change._make, query("SELECT id, text, time FROM changes WHERE state = 'done' ORDER BY id"))),
        bool(settings.get("keeps_pictures", True)),
    )


def write_summary(
    connection: sqlite3.Connection, lesson: int, space: Space, digest: str, arrays: Arrays
) -> None:
    """The lesson's first summary stays too: an undo may need it, and there may be no pictures to redo it."""
    _note_space(connection, lesson, space)
    same = "lesson = :lesson AND space = :space"
    values = {"lesson": lesson, "space": space.key, "digest": digest, "arrays": packed(arrays)}
    first = f"SELECT min(rowid) FROM summaries WHERE {same}"
    connection.execute(f"DELETE FROM summaries WHERE {same} AND rowid > ({first})", values)
    connection.execute("REPLACE INTO summaries VALUES (:lesson, :space, :digest, :arrays)", values)


def _note_space(connection: sqlite3.Connection, lesson: int, space: Space) -> None:
    """Register a space, and drop what the lesson has of older ones."""
    connection.execute(
        "INSERT OR IGNORE INTO spaces VALUES (?, ?, ?)", (space.key, space.head, packed(space.arrays))
    )
    query = """SELECT space FROM summaries WHERE lesson = ? AND space != ? AND space LIKE ? || ' %'
        GROUP BY space ORDER BY max(rowid) DESC"""
    for (older,) in connection.execute(query, (lesson, space.key, space.head)).fetchall()[_KEPT_SPACES - 1 :]:
        for table in ("features", "summaries"):
            connection.execute(f"DELETE FROM {table} WHERE lesson = ? AND space = ?", (lesson, older))


def _unpacked(rows: list[tuple[_Key, bytes]]) -> dict[_Key, Arrays]:
    return {key: arrays for key, blob in rows if (arrays := unpacked(blob)) is not None}
