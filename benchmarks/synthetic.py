"""Models in the default backbone's and recipe's shapes, with random values.

Time, memory and sizes do not depend on the values, and these take seconds to make.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.models.recipe import recipe_for
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import KnownClass
from mote_edge.runtime.classes.statistics import Moments, Statistics
from mote_edge.runtime.package.staging import writing
from mote_edge.train.fit.adapter import untrained_adapter

SMALL_WIDTH = 1714


def make_model(folder: Path, task_sizes: Sequence[int], size: int = 224, kind: str = "routed") -> Model:
    """Every task has an expert, "routed" or "full", and the model has a shared adapter."""
    recipe, random = recipe_for("default", {"experts": kind}), np.random.default_rng(0)
    model = Model(folder, find_backbone(DEFAULT_BACKBONE)[0], size, recipe)
    backbone = model.load_backbone()

    def adapter() -> Adapters:
        blank = untrained_adapter(backbone, recipe.adapters.rank)
        return Adapters(*(0.02 * random.standard_normal(part.shape, np.float32) for part in blank))

    def moments(classes: int, directions: int, width: int) -> Moments:
        means, spread = (
            0.02 * random.standard_normal((classes, rows, width), np.float32) for rows in (1, directions)
        )
        return Moments(means[:, 0], spread.astype(np.float16), np.full(classes, width * 0.02, np.float32))

    backbone, width = backbone.sharing(adapter()), backbone.width
    shapes = ((0, width), (recipe.rows.directions, 5 * width), (recipe.rows.directions, width))
    with writing(folder):
        for task, classes in enumerate(task_sizes):
            ids = model.next_class_id + np.arange(classes)
            statistics = Statistics(ids, np.full(classes, 30), *(moments(classes, *each) for each in shapes))
            if backbone.for_small_pass():
                statistics = replace(
                    statistics, small=moments(classes, recipe.rows.directions // 2, SMALL_WIDTH)
                )
            known = [KnownClass(number, f"class {number}") for number in ids.tolist()]
            model = model.with_task(f"task {task}", known, adapter(), statistics, backbone)
    return model
