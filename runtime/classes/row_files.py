"""Writing and reading the rows of statistics. Models and bundles keep them in the same way."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mote_edge.runtime.classes.catalogue import CLASSES_A_FILE, Task, class_files, ids_of
from mote_edge.runtime.classes.clusters import clusters_of
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.system.types import Arrays


def write_rows(
    task: Task, rows: Statistics, save: Callable[[str, Arrays], str], a_file: int = CLASSES_A_FILE
) -> Task:
    """Give a task whose classes have these rows. `save` stores arrays in a role, and names their file."""
    rows = clusters_of(rows, ids_of([task]))
    groups = rows.class_ids // a_file
    files = {group: save("statistics", rows.rows(groups == group).to_arrays()) for group in np.unique(groups)}
    return replace(task, statistics=tuple(files[known.id // a_file] for known in task.classes))


def read_rows(tasks: Sequence[Task], load: Callable[[str], Arrays]) -> Statistics:
    """Give a row for each cluster, class by class. A file may hold others, since removed or replaced."""
    parts = [
        clusters_of(Statistics.from_arrays(load(file)), ids) for file, ids in classes_by_file(tasks).items()
    ]
    return clusters_of(Statistics.join(parts), ids_of(tasks))


def classes_by_file(tasks: Sequence[Task]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for task in tasks:
        for known, file in class_files(task):
            found.setdefault(file, []).append(known.id)
    return found
