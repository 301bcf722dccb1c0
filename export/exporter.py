"""Choosing a bundle's precision and rule, for every command that exports."""

import logging
from dataclasses import dataclass
from pathlib import Path

from mote_edge.export.writer import Exported, export_bundle
from mote_edge.models.store.model import Model
from mote_edge.runtime.package.bundle import Bundle, refuse_other_folder
from mote_edge.runtime.package.precisions import PRECISIONS
from mote_edge.runtime.package.signing import Signer
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)


@dataclass
class Exporter:
    """Exports a model into one folder. Make it before training, so that a wrong folder or key fails early.

    A setting that is None comes from the bundle that is replaced (with `keep`), or else from the model.
    """

    folder: Path
    precision: str | None = None
    key: Path | None = None
    backbone: str | None = None
    rule: str | None = None
    gamma: float | None = None
    keep: bool = True

    def __post_init__(self) -> None:
        if self.precision not in (None, *PRECISIONS):
            raise MoteError(f'there is no precision "{self.precision}". Give one of {", ".join(PRECISIONS)}.')
        if self.folder.is_file():
            raise MoteError(f"{self.folder} is a file. Give the name of a folder.")
        refuse_other_folder(self.folder)
        self._signer = Signer(self.key) if self.key else None

    def export(self, model: Model, tasks: int | None = None) -> Exported:
        precision, rule, earlier = model.precision, model.recipe.rule, Bundle.peek(self.folder)
        if earlier and self.keep:
            precision, rule = earlier.exported_as, earlier.rule
        precision, rule = self.precision or precision, rule.changed(self.rule, self.gamma)
        exported = export_bundle(
            model,
            self.folder,
            tasks=tasks,
            precision=precision,
            backbone=self.backbone,
            rule=rule,
            signer=self._signer,
        )
        if earlier:
            self._warn_of_settings_lost(earlier, exported.bundle)
        return exported

    def _warn_of_settings_lost(self, earlier: Bundle, new: Bundle) -> None:
        gamma = earlier.rule.gamma if earlier.rule.name == new.rule.name else None
        for flag, was, now in (
            ("precision", earlier.exported_as, new.exported_as),
            ("rule", earlier.rule.name, new.rule.name),
            ("gamma", gamma, new.rule.gamma),
        ):
            if getattr(self, flag) is None and was not in (None, now):
                log.warning(
                    "the bundle that this replaced had another %s: give --%s %s to keep it", flag, flag, was
                )
