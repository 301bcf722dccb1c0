"""Version 1 of `.taught/`, a manifest with a file of statistics for each batch, to the store of examples.

A batch becomes a lesson whose summary is its old statistics, so that answers stay as they were. Its photos
become examples, with the pictures and the features that were kept of them. The history is then replayed.
"""

import json
import logging
import re
import shutil
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from mote_edge.runtime.classes.catalogue import KnownClass, classes_of, columns_by_name
from mote_edge.runtime.classes.changes import Draft, NewExample, changing, keep_pictures
from mote_edge.runtime.classes.clusters import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.classes.database import FILE, MARKER, write_marker
from mote_edge.runtime.classes.device_catalogue import free_id
from mote_edge.runtime.classes.examples import FIND, LABEL, OTHER, OTHER_ID, Example, Lesson, in_words
from mote_edge.runtime.classes.spaces import Space
from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.encoder.features import some_images
from mote_edge.runtime.heads.find.summaries import ObjectArrays, find_space
from mote_edge.runtime.heads.label.summaries import SAMPLE, example_features, sample_features
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.manifest import Format, file_fault, read_manifest_alone
from mote_edge.runtime.package.migrations.object_statistics import present_object_statistics
from mote_edge.runtime.system.arrays import read_arrays
from mote_edge.runtime.system.files import sync
from mote_edge.runtime.system.types import Arrays, Json
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)

_LAYER = Format(
    "layer", 2, "Put it back from a copy: nothing else there was touched.", "Put it back from a copy."
)
_OLD_FILE = re.compile(r"(rows|objects|picture|space)-[0-9a-f]{16}\.(npz|jpg)")


class _State(NamedTuple):
    text: str
    """The change that led to it."""
    batches: dict[str, Json]
    hidden: list[str]
    renamed: dict[str, str]


def is_old_layer(folder: Path) -> bool:
    """A layer that has lost its manifest is one too, so that it is never taken for an empty store."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return bool(json.loads((folder / MARKER).read_bytes())["version"] == 1)
    return folder.is_dir() and not (folder / FILE).exists() and bool(_old_files(folder))


def migrate_layer(folder: Path, target: Path, bundle: Bundle) -> None:
    """The old files are the truth until the manifest is replaced, and are deleted only after that."""
    manifest, work = read_manifest_alone(folder, _LAYER), target / ".migrating"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    try:
        with closing((store := ExampleStore(work)).database), _LAYER.parsing(folder):
            migration = _Migration(folder, manifest, bundle, store)
            migration.run()
        sync(work / FILE)
        (work / FILE).replace(target / FILE)
        write_marker(target)
    finally:
        shutil.rmtree(work, ignore_errors=True)
    if migration.damaged:
        log.warning("files of %s in %s were damaged: check them", some(sorted(migration.damaged)), folder)
    for path in _old_files(target):
        path.unlink()


class _Migration:
    def __init__(self, folder: Path, manifest: Json, bundle: Bundle, store: ExampleStore) -> None:
        self._folder, self._manifest, self._store = folder, manifest, store
        self._shipped = [known for known, _ in classes_of(bundle.tasks)]
        self._columns = columns_by_name(self._shipped)
        self._states = _states(manifest)
        self._last = {e["class_id"]: (e, state) for state in self._states for e in state.batches.values()}
        self._lessons: dict[str, int] = {}
        self._edits: dict[int, dict[str, str | bool | None]] = {}
        """By class id: its name, and whether it is background and hidden."""
        self._rows: dict[str, int] = {}
        """The ids of the bundle's classes that were renamed or hidden, by the layer's name for them."""
        self.damaged: set[str] = set()

    def run(self) -> None:
        before = _State("", {}, [], {})
        with changing(self._store):
            keep_pictures(self._store, self._manifest["keeps_pictures"])
        self._store.database.unsynced()
        for state in self._states:
            with changing(self._store) as draft:
                self._edit(draft, state)
                draft.remove_lessons(self._lessons[key] for key in before.batches if key not in state.batches)
                for key in (key for key in state.batches if key not in before.batches):
                    self._lessons[key] = self._add(draft, state.batches[key])
                draft.commit(state.text)
            before = state
        self._store.database.execute("UPDATE changes SET state = 'settled' WHERE text = ''", [()])

    def _edit(self, draft: Draft, state: _State) -> None:
        wanted = {key: {**now, "background": None, "hidden": False} for key, now in self._edits.items()}
        for name in dict.fromkeys((*self._rows, *state.hidden, *state.renamed)):
            if name not in self._rows:
                self._rows[name] = free_id(name, {*self._last, *self._edits})
                self._add_class(
                    draft, self._rows[name], name, self._in_bundle(name) or KnownClass(self._rows[name], name)
                )
            here = state.renamed.get(name, name)
            wanted[self._rows[name]] = {"name": here, "background": None, "hidden": name in state.hidden}
        for batch in (each for each in state.batches.values() if each["name"] != OTHER):
            if (key := batch["class_id"]) not in self._edits:
                last, then = self._last[key]
                own = next((old for old, new in then.renamed.items() if new == last["name"]), last["name"])
                freed = own == last["name"] and (own in then.hidden or own in then.renamed)
                self._add_class(draft, key, batch["name"], None if freed else self._in_bundle(own))
            background = batch["background"] or wanted.get(key, {}).get("background")
            wanted[key] = {"name": batch["name"], "background": background, "hidden": False}
        for key, fields in wanted.items():
            for field in (field for field, value in fields.items() if value != self._edits[key][field]):
                draft.edit(key, field, fields[field])
        self._edits |= wanted

    def _in_bundle(self, name: str) -> KnownClass | None:
        return self._shipped[self._columns[name]] if name in self._columns else None

    def _add_class(self, draft: Draft, key: int, name: str, known: KnownClass | None) -> None:
        draft.add_class(key, name, known)
        self._edits[key] = {"name": name, "background": None, "hidden": False}

    def _add(self, draft: Draft, batch: Json) -> int:
        key, class_id = batch["id"], OTHER_ID if batch["name"] == OTHER else batch["class_id"]
        if batch["objects"]:
            summaries = []
            if arrays := self._arrays(batch["objects"], batch):
                found = ObjectArrays.from_arrays(arrays := present_object_statistics(arrays))
                summaries.append((Space(FIND, find_space(found.backbone, found.recipe)), arrays))
            return draft.add_pooled(class_id, key, batch["photos"], summaries)
        rows = [
            (Space(LABEL, {"settings": old["preprocessing"], "probes": old["probes"]}), arrays)
            for file, files in self._manifest["rows"].items()
            if key in files
            and (old := self._arrays(file, batch))
            and (arrays := self._arrays(files[key], batch))
        ]
        files = self._manifest["pictures"].get(key, [])
        hashes = rows[0][1]["hashes"].tolist() if rows else [int(file[8:24], 16) for file in files]
        photos = [each.to_bytes(8, "little").hex()[:12] for each in hashes]
        paths = ((photo, self._path(file, batch)) for photo, file in zip(photos, files, strict=False))
        pictures = {(photo, ""): path.read_bytes() for photo, path in paths if path}
        draft.add_pictures(pictures)
        added = draft.add_lesson(class_id, "", [NewExample(photo, None, [LABEL]) for photo in photos], key)
        examples = self._store.database.rows("SELECT * FROM examples WHERE lesson = ? ORDER BY id", added)
        lesson = Lesson(
            added, key, class_id, LABEL, 0, sorted(map(Example._make, examples), key=lambda e: e.key)
        )
        for space, arrays in rows:
            kept = sample_features(arrays)
            each = (some_images(kept, slice(at, at + 1)) for at in range(len(kept.experts)))
            features = {
                row[0]: example_features(e, e.class_token[0]) for row, e in zip(examples, each, strict=False)
            }
            self._store.keep_features(lesson, space, features)
            # Rows that were redone from fewer pictures are learned again, so that their true number shows.
            if arrays["counts"][0] == len(photos) or len(pictures) < arrays["counts"][0]:
                sampled = class_id == OTHER_ID or len(photos) < FEWEST_FOR_A_CLUSTER
                summary = {k: v for k, v in arrays.items() if k != "hashes" and (sampled or SAMPLE not in k)}
                self._store.keep_summary(lesson, space, lesson.digest(LABEL), summary)
        return added

    def _path(self, file: str, batch: Json) -> Path | None:
        if file_fault(self._folder, file, self._manifest["files"][file]):
            self.damaged.add(in_words(batch["name"]))
            return None
        return self._folder / file

    def _arrays(self, file: str, batch: Json) -> Arrays | None:
        return read_arrays(path) if (path := self._path(file, batch)) else None


def _states(manifest: Json) -> list[_State]:
    """Undo the whole history, and give the states oldest first."""
    batches = {each["id"]: each for each in manifest["batches"]}
    hidden, renamed, states = manifest["hidden"], manifest["renamed"], []
    for change in reversed(manifest["history"]):
        names = list(map(in_words, change["names"]))
        text = f"{change['action']} {' to '.join(names) if change['action'] == 'rename' else some(names)}"
        states.append(_State(text, batches, hidden, renamed))
        added = {each["id"] for each in change["added"]}
        batches = {key: each for key, each in batches.items() if key not in added}
        batches |= {each["id"]: each for each in change["removed"]}
        hidden, renamed = change["hidden"], change["renamed"]
    return [_State("", batches, hidden, renamed), *reversed(states)]


def _old_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _OLD_FILE.fullmatch(path.name)]
