"""Photos of products that differ as real ones do, and a model's whole state for comparing."""

import numpy as np

from mote_edge.models.store.model import Model
from tests.miniatures import COLOURS, write_photo
from tests.scenes import scene


def product(colour, seed):
    """Mostly one colour, yet no near-duplicate of any other seed's."""
    return scene(seed, 48, 64) // 3 + (np.array(COLOURS[colour]) * 2 // 3).astype(np.uint8)


def shelf(folder, photos=4, seed=0, **colours):
    """Write class folders: `shelf(folder, milk="blue")`."""
    for name, colour in colours.items():
        start = seed + 10_000 * list(COLOURS).index(colour)
        for index in range(photos):
            write_photo(folder / name / f"{seed + index}.png", product(colour, start + index))
    return folder


def state(folder):
    """All that a model's answers come from, byte for byte."""
    model = Model.open(folder)
    if not model.tasks:
        return [], {}
    arrays = {**model.statistics(model.tasks).to_arrays(), "head": model.class_statistics(model.tasks).head}
    tasks = [(task.name, task.classes, task.adapter) for task in model.tasks]
    return tasks, {key: array.tobytes() for key, array in arrays.items() if array is not None}


def assert_tidy(folder):
    assert {path.name for path in folder.iterdir()} == {"manifest.json", *Model.open(folder).files}
