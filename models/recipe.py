"""How a model learns each of its tasks."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mote_edge.models.backbone.experts import ExpertKind, Placement
from mote_edge.models.backbone.reading import Reading
from mote_edge.runtime.decisions.rules import Rule
from mote_edge.runtime.store.manifest import Json


@dataclass(frozen=True)
class Recipe:
    """A model stores its recipe whole, so that later releases' defaults do not change it.

    A field's default is what a model that was stored without that field did. Improve `RECIPES` instead.
    """

    name: str = "default"
    experts: ExpertKind = "token"
    placement: Placement = "parallel"
    rank: int = 16
    dropout: float = 0.1
    max_experts: int | None = None
    """Later tasks get prototypes alone."""
    warm_start: bool = False
    """Start each adapter from the one before."""
    least_photos: int = 0
    """A task gets an expert only if two of its classes have this many photos. 0 gives every task one."""
    most_photos: int | None = None
    """An expert sees each class equally often, and a class brings no more work than this many photos do.
    None draws every photo equally often."""
    held_out: bool = False
    """Keep some of each class's photos from the expert, to measure on. Prototypes use them all."""
    photos_at_once: int | None = None
    """Summarise a larger class in parts, so that memory does not grow with it."""

    shared_epochs: int = 0
    """Of the adapter that the first task trains for all tasks. 0 trains none."""

    # See `Reading`.
    smooth_positions: bool = False
    centre_means: bool = False
    thinning: bool = False
    expert_blocks: int | None = None

    epochs: int = 12
    views: int = 2
    """Augmented views of each photo that a token expert trains on. A full expert gets one each epoch."""
    least_crop_area: float = 0.4
    stretch: float = 1.0
    """A random crop's greatest ratio of sides."""
    crop_fraction: float | None = None
    """The centre crop of photos that are not augmented. None is the backbone's own."""

    optimiser: Literal["adamw", "sgd"] = "adamw"
    batch_size: int = 32
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    cosine_scale: float = 16.0
    learn_scale: bool = False
    margin: float = 0.0
    """Taken from the true class's cosine in the loss."""
    orthogonality: float = 0.0
    """The weight of TUNA's penalty, before it decays with the number of earlier experts."""
    alignment_epochs: int | None = None
    """Keep the cosine head, and align it for this long after each task. None throws each task's head away."""

    directions: int = 16
    """Directions of each class's covariance that are stored."""
    rule: Rule = field(default_factory=Rule)

    @property
    def reading(self) -> Reading:
        return Reading(self.smooth_positions, self.centre_means, self.thinning, self.expert_blocks)

    @classmethod
    def from_json(cls, entry: Json) -> Recipe:
        return cls(**{**entry, "rule": Rule.from_json(entry["rule"])})


_BOTH_PAPERS: Json = {
    "experts": "full",
    "least_crop_area": 0.05,
    "stretch": 4 / 3,
    "crop_fraction": 224 / 256,
    "optimiser": "sgd",
    "learning_rate": 0.01,
}
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            "default",
            least_photos=3,
            most_photos=200,
            held_out=True,
            photos_at_once=512,
            shared_epochs=3,
            smooth_positions=True,
            centre_means=True,
            thinning=True,
            expert_blocks=4,
            views=1,
            rule=Rule("calibrated", expert_weight=0.1),
        ),
        Recipe(
            "mote-paper",
            rank=64,
            epochs=20,
            batch_size=48,
            weight_decay=0.005,
            cosine_scale=1.0,
            learn_scale=True,
            rule=Rule("mote"),
            **_BOTH_PAPERS,
        ),
        Recipe(
            "tuna-paper",
            warm_start=True,
            epochs=15,
            batch_size=16,
            weight_decay=5e-4,
            cosine_scale=20.0,
            orthogonality=1e-3,
            alignment_epochs=30,
            rule=Rule("tuna"),
            **_BOTH_PAPERS,
        ),
    )
}
