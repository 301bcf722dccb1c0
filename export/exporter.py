"""Exporting a changed model over its earlier bundle."""

from __future__ import annotations

from pathlib import Path

from mote_edge.export.writer import Exported, export_bundle
from mote_edge.models.store.model import Model
from mote_edge.runtime.store.bundle import BUNDLE, refuse_other_folder
from mote_edge.runtime.store.manifest import Json, read_manifest_alone
from mote_edge.runtime.store.signing import Signer
from mote_edge.runtime.system.errors import MoteError

PRECISIONS = ("fp32", "fp16", "int8")


def settings_of(folder: Path) -> Json:
    """Give the precision, rule and gamma that a folder's bundle was exported with, if it can be read."""
    try:
        manifest = read_manifest_alone(folder, BUNDLE)
    except MoteError:
        return {}
    rule = manifest["rule"]
    return {"precision": manifest["precision"], "rule": rule["name"], "gamma": rule.get("gamma")}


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
        earlier = settings_of(self._folder)
        return export_bundle(
            model,
            self._folder,
            precision=self._precision or earlier.get("precision", model.precision),
            backbone=self._backbone,
            rule=model.recipe.rule.changed(earlier.get("rule"), earlier.get("gamma")),
            signer=self._signer,
        )
