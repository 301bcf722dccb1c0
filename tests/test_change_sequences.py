"""Random changes, against a plain list of what the model should know."""

import shutil
import tempfile
from copy import deepcopy
from itertools import count
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mote_edge import ModelFolder, MoteError
from tests.miniatures import COLOURS
from tests.shelves import assert_tidy, shelf, state

ACTIONS = ("add", "extend", "remove", "remove_task", "rename", "undo", "purge")
NAMES = "abcdef"


class Shop:
    """`known` maps a class's id to its task, name and photos."""

    def __init__(self, folder, backbone, recipe):
        self.folder, self.photos = folder / "model", folder / "photos"
        self.model = ModelFolder(self.folder, backbone=backbone, recipe=recipe, epochs=0)
        self.known, self.past, self.ids, self.tasks = {}, [], count(), count(1)

    def take(self, action, number):
        before = deepcopy(self.known), state(self.folder) if self.folder.exists() else ([], {})
        if action in ("undo", "purge"):
            getattr(self, action)()
        elif (self.known or action == "add") and getattr(self, action)(number) is not False:
            self.past.append(before)
        found = [
            (each.id, [task.name, each.name, each.photos])
            for task in self.model.info().tasks
            for each in task.classes
        ]
        assert found == sorted(self.known.items())
        assert_tidy(self.folder)

    def pick(self, number):
        return sorted(self.known)[number % len(self.known)]

    def free_names(self):
        return sorted(set(NAMES) - {name for _, name, _ in self.known.values()})

    def shoot(self, names, number):
        shutil.rmtree(self.photos, ignore_errors=True)
        return shelf(self.photos, 2, number, **dict.fromkeys(names, list(COLOURS)[number % 6]))

    def add(self, number):
        if not (names := self.free_names()[: 1 + number % 3]):
            return False
        self.model.add(self.shoot(names, number))
        task = f"task-{next(self.tasks)}"
        self.known.update({next(self.ids): [task, name, 2] for name in names})
        return True

    def extend(self, number):
        chosen = [self.known[each] for each in {self.pick(number), self.pick(number // 7)}]
        self.model.extend(self.shoot([name for _, name, _ in chosen], number))
        for entry in chosen:
            entry[2] += 2

    def remove(self, number):
        self.model.remove(*[self.known.pop(each)[1] for each in {self.pick(number), self.pick(number // 7)}])

    def remove_task(self, number):
        task = self.known[self.pick(number)][0]
        self.model.remove(task=task)
        self.known = {key: entry for key, entry in self.known.items() if entry[0] != task}

    def rename(self, number):
        if not (free := self.free_names()):
            return False
        entry = self.known[self.pick(number)]
        self.model.rename(entry[1], free[number % len(free)])
        entry[1] = free[number % len(free)]
        return True

    def undo(self):
        if not self.past:
            with pytest.raises(MoteError, match="no change to undo"):
                self.model.undo()
            return
        self.model.undo()
        self.known, expected = self.past.pop()
        assert expected is None or state(self.folder) == expected

    def purge(self):
        """The past becomes one in which the removed classes never were."""
        before = state(self.folder)
        self.model.purge()
        assert state(self.folder) == before
        cut = [{key: known[key] for key in known if key in self.known} for known, _ in self.past]
        self.past = [(old, None) for old, new in zip(cut, [*cut[1:], self.known], strict=False) if old != new]


@pytest.mark.parametrize("recipe", ["default", "tuna-paper"])
def test_random_changes_and_then_undoing_them_all(backbone, recipe):
    @settings(max_examples=12 if recipe == "default" else 2)
    @given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 99)), min_size=6, max_size=12))
    @example(
        [("add", 1), ("extend", 8), ("remove", 0), ("rename", 0), ("add", 0), ("purge", 0), ("extend", 1)]
    )
    def run(steps):
        with tempfile.TemporaryDirectory() as folder:
            shop = Shop(Path(folder), backbone, recipe)
            for step in [("add", 2), *steps]:
                shop.take(*step)
            while shop.past:
                shop.take("undo", 0)
            assert (shop.known, shop.model.info().history) == ({}, ())

    run()
