"""Exporting a changed model over its earlier bundle."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from mote_edge.export.writer import Exported, export_bundle
from mote_edge.models.folder import Model
from mote_edge.runtime.bundle.format import BUNDLE, refuse_other_folder
from mote_edge.runtime.bundle.signing import Signer
from mote_edge.runtime.bundle.store import DamagedError, read_manifest_alone
from mote_edge.runtime.errors import MoteError

PRECISIONS = ("fp32", "fp16", "int8")


class Reexport:
    """Make one before a long change, so that a wrong folder or key is refused at once."""

    def __init__(self, folder: Path, precision: str | None, key: Path | None, backbone: str | None) -> None:
        if precision not in (None, *PRECISIONS):
            raise MoteError(f'there is no precision "{precision}". Give one of {", ".join(PRECISIONS)}.')
        if folder.is_file():
            raise MoteError(f"{folder} is a file. Give the name of a folder.")
        refuse_other_folder(folder)
        self._folder, self._precision, self._backbone = folder, precision, backbone
        self._signer = Signer(key) if key else None

    def of(self, model: Model) -> Exported:
        """Keep the decision rule of the bundle that is there and, unless one was given, its precision."""
        precision, rule = self._precision, model.recipe.rule
        with suppress(DamagedError):
            earlier = read_manifest_alone(self._folder, BUNDLE)
            precision = precision or earlier["precision"]
            rule = rule.changed(earlier["rule"]["name"], earlier["rule"].get("gamma"))
        return export_bundle(
            model,
            self._folder,
            precision=precision or "fp32",
            backbone=self._backbone,
            rule=rule,
            signer=self._signer,
        )
