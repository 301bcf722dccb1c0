"""What got better and worse between two bundles, so that a release can be held back."""

from dataclasses import dataclass

from mote_edge.evaluation.measuring import FolderAnswers, counterparts, tally
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Change:
    """Accuracy on one class's photos, by the old bundle and by the new."""

    label: str
    images: int
    before: float
    after: float


@dataclass(frozen=True)
class Comparison:
    """On the photos of the classes that both bundles know. The greatest changes come first."""

    bundle: str
    """The old one's id."""
    images: int
    before: float
    after: float
    drop: float
    better: list[Change]
    worse: list[Change]
    added: list[str]
    removed: list[str]

    def check(self, max_drop: float | None, max_class_drop: float | None) -> None:
        """Fail if accuracy fell by more than is allowed."""
        faults = []
        if max_drop is not None and self.drop > max_drop + _ROUNDING:
            faults.append(
                f"accuracy fell from {self.before:.2%} to {self.after:.2%}, past --max-drop {max_drop:.2%}"
            )
        if max_class_drop is not None:
            limit = max_class_drop + _ROUNDING
            if fallen := [each.label for each in self.worse if each.before - each.after > limit]:
                faults.append(f"{some(fallen, 5)} fell past --max-class-drop {max_class_drop:.2%}")
        if faults:
            raise MoteError(
                f"{'; '.join(faults)}. Give the worse classes more photos with `mote-edge train extend`, "
                "or take the change back with `mote-edge train undo`."
            )


def compare(pipeline: Pipeline, earlier: Pipeline, answered: FolderAnswers) -> Comparison:
    """Compare the answers of `classify_folder`, which must have been given both bundles."""
    old, new = tally(answered.earlier), tally(answered.answers)
    if not old.images:
        raise MoteError("there is no readable photo of a class that both bundles know. Add some to compare.")
    changes = [
        Change(name, images, old.among([name]), new.among([name])) for name, images in old.images.items()
    ]
    changes.sort(key=lambda change: -abs(change.after - change.before))
    before, after = old.accuracy, new.among(old.images)
    shared = counterparts([known for known, _ in pipeline.classes], earlier)
    kept = set(shared.values())
    return Comparison(
        bundle=earlier.bundle.id,
        images=len(answered.earlier),
        before=before,
        after=after,
        drop=before - after,
        better=[change for change in changes if change.after > change.before],
        worse=[change for change in changes if change.after < change.before],
        added=[known.name for known, _ in pipeline.classes if known.name not in shared],
        removed=[known.name for known, _ in earlier.classes if known.name not in kept],
    )
