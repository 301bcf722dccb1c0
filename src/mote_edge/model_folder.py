"""The public class that teaches, changes and exports a model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from mote_edge.export.exporter import Exporter
from mote_edge.models.presets import preset_named
from mote_edge.models.recipe import RECIPES
from mote_edge.models.store import editing
from mote_edge.models.store.description import ModelInfo, describe
from mote_edge.models.store.model import Model
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.system.errors import MoteError
from mote_edge.train.changes import add_task, extend_classes
from mote_edge.train.trainer import TrainOptions


class ModelFolder:
    """A model on disk. Each method does what the `train` command of its name does, and commits at once.

    >>> model = ModelFolder("mote-model")
    >>> print(model.add("fruit"))
    >>> model.export("mote-bundle")

    Each setting is the `train add` flag of its name; other flags have no counterpart here. None leaves a
    setting to the model or, for a new one, to the default.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = "mote-model",
        *,
        backbone: str | os.PathLike[str] | None = None,
        size: int | None = None,
        recipe: str | None = None,
        max_experts: int | None = None,
        epochs: int | None = None,
        seed: int = 1993,
        device: str = "auto",
        micro_batch: int | None = None,
        preset: Literal["fast", "balanced", "accurate", "large"] | None = None,
        framing: Literal["centre", "square", "whole"] | None = None,
        mirror: Literal["auto", "yes", "no"] | None = None,
    ) -> None:
        if preset is not None:
            preset_named(preset)
        if recipe is not None and recipe not in RECIPES:
            raise MoteError(f'there is no recipe "{recipe}". Give one of {", ".join(RECIPES)}.')
        for name, word, words in (
            ("framing", framing, ("centre", "square", "whole")),
            ("mirror", mirror, ("auto", "yes", "no")),
        ):
            if word not in (None, *words):
                raise MoteError(f"{name} is {word!r}. Give one of {', '.join(words)}.")
        for name, value, least, most in (
            ("size", size, 1, 1024),
            ("max_experts", max_experts, 0, 10_000),
            ("epochs", epochs, 0, 1000),
            ("seed", seed, 0, 2**32 - 1),
            ("micro_batch", micro_batch, 1, 32),
        ):
            if value is not None and not (isinstance(value, int) and least <= value <= most):
                raise MoteError(f"{name} is {value!r}. Give a whole number from {least} to {most:,}.")
        self._folder = Path(folder)
        self._options = TrainOptions(
            backbone=None if backbone is None else os.fspath(backbone),
            size=size,
            recipe=recipe,
            preset=preset,
            epochs=epochs,
            seed=seed,
            device=device,
            micro_batch=micro_batch,
            changes={"max_experts": max_experts, "framing": framing, "mirror": mirror},
        )

    def add(
        self,
        images: str | os.PathLike[str],
        *,
        task: str | None = None,
        background: str | Sequence[str] = (),
        find: bool | None = None,
        tiles: int = 1,
    ) -> Report:
        """Learn one task from class folders or an export. `background` names classes that show nothing."""
        names = [background] if isinstance(background, str) else background
        return add_task(
            self._folder, Path(images), replace(self._options, find=find, tiles=tiles), task, names
        )[1]

    def extend(self, images: str | os.PathLike[str], *, find: bool | None = None, tiles: int = 1) -> Report:
        """Give known classes more photos, from class folders or an export."""
        return extend_classes(self._folder, Path(images), replace(self._options, find=find, tiles=tiles))[1]

    def remove(self, *classes: str, task: str | None = None) -> None:
        """Take away some classes, or one whole task."""
        with editing.editing(self._folder) as model:
            editing.remove(model, classes, task)

    def rename(self, old: str, new: str) -> None:
        """Rename a class, which keeps its id."""
        with editing.editing(self._folder) as model:
            editing.rename(model, old, new)

    def undo(self) -> None:
        """Take back the last change that is not yet taken back."""
        with editing.editing(self._folder) as model:
            editing.undo(model)

    def purge(self) -> None:
        """Erase the removed classes for good."""
        with editing.editing(self._folder) as model:
            editing.purge(model)

    def info(self) -> ModelInfo:
        return describe(Model.open(self._folder))

    def export(
        self,
        bundle: str | os.PathLike[str] = "mote-bundle",
        *,
        precision: Literal["auto", "fp32", "fp16", "int8"] | None = None,
        sign: str | os.PathLike[str] | None = None,
    ) -> str:
        """Write a bundle, as `--export` does, and give its id. `sign` is a private key's file."""
        key = None if sign is None else Path(sign)
        exporter = Exporter(Path(bundle), precision, key, self._options.backbone)
        return exporter.export(Model.open(self._folder)).bundle.id
