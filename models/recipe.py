"""How a model learns each of its tasks."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from mote_edge.models.backbone.adapters import ExpertKind, Placement
from mote_edge.models.backbone.reading import Reading
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.system.types import Json


@dataclass(frozen=True)
class ExpertSettings:
    """What an expert is, and which tasks get one."""

    experts: ExpertKind = "token"
    placement: Placement = "parallel"
    rank: int = 16
    warm_start: bool = False
    """Start each adapter from the one before."""
    max_experts: int | None = None
    """Later tasks get prototypes alone."""
    least_photos: int = 0
    """A task gets an expert only if two of its classes have this many photos. 0 gives every task one."""
    shared_epochs: int = 0
    """Of the adapter that the first task trains for all tasks. 0 trains none."""
    routed: bool = False
    """Full experts that a task gets only if it gains, and that run only where a picture calls for them."""


@dataclass(frozen=True)
class Sampling:
    """Which views of which photos an expert trains on."""

    most_photos: int | None = None
    """An expert sees each class equally often, and a class brings no more work than this many photos do.
    None draws every photo equally often."""
    held_out: bool = False
    """Keep some of each class's photos from the expert, to measure on. Prototypes use them all."""
    views: int = 2
    """Augmented views of each photo that a token expert trains on. A full expert gets one each epoch."""
    least_crop_area: float = 0.4
    stretch: float = 1.0
    """A random crop's greatest ratio of sides."""
    turn: float = 0.0
    """The most degrees by which a view is turned."""
    mirror: Literal["auto", "yes", "no"] = "yes"
    """Whether half of the views are mirrored. With "auto", they are unless two classes mirror each other."""
    crop_fraction: float | None = None
    """The centre crop of photos that are not augmented. None is the backbone's own."""


@dataclass(frozen=True)
class LossSettings:
    cosine_scale: float = 16.0
    learn_scale: bool = False
    margin: float = 0.0
    """Taken from the true class's cosine."""
    orthogonality: float = 0.0
    """The weight of TUNA's penalty, before it decays with the number of earlier experts."""


@dataclass(frozen=True)
class Schedule:
    optimiser: Literal["adamw", "sgd"] = "adamw"
    epochs: int = 12
    batch_size: int = 32
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    dropout: float = 0.1


@dataclass(frozen=True)
class RowSettings:
    """What is stored of a class."""

    directions: int = 16
    """Of its covariance."""
    further_views: int = 0
    """Of each photo, which count toward the descriptor's mean and covariance."""
    photos_at_once: int | None = None
    """Summarise a larger class in parts, so that memory does not grow with it."""
    alignment_epochs: int | None = None
    """Keep the cosine head, and align it for this long after each task. None throws each task's head away."""


@dataclass(frozen=True)
class Recipe:
    """A model stores its recipe whole, so that later releases' defaults do not change it.

    A setting's default is what a model that was stored without it did. Improve `RECIPES` instead.
    Manifests and flags name a setting without its group.
    """

    name: str = "default"
    reading: Reading = field(default_factory=Reading)
    adapters: ExpertSettings = field(default_factory=ExpertSettings)
    sampling: Sampling = field(default_factory=Sampling)
    loss: LossSettings = field(default_factory=LossSettings)
    schedule: Schedule = field(default_factory=Schedule)
    rows: RowSettings = field(default_factory=RowSettings)
    rule: Rule = field(default_factory=Rule)

    def changed(self, **settings: Any) -> Recipe:
        groups = {}
        for name in _GROUPS:
            group = getattr(self, name)
            groups[name] = replace(
                group, **{key: settings.pop(key) for key in asdict(group) if key in settings}
            )
        return replace(self, **groups, **settings)

    def to_json(self) -> Json:
        nested = asdict(self)
        flat = {key: value for name in _GROUPS for key, value in nested[name].items()}
        return {"name": self.name, **flat, "rule": nested["rule"]}

    @classmethod
    def from_json(cls, entry: Json) -> Recipe:
        return cls().changed(**{**entry, "rule": Rule.from_json(entry["rule"])})


_GROUPS = ("reading", "adapters", "sampling", "loss", "schedule", "rows")
_BOTH_PAPERS: Json = {
    "experts": "full",
    "smooth_positions": True,
    "least_crop_area": 0.05,
    "stretch": 4 / 3,
    "crop_fraction": 224 / 256,
    "optimiser": "sgd",
    "learning_rate": 0.01,
}
_TOKEN_EXPERTS = Recipe("token-experts").changed(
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
    mirror="auto",
    rule=Rule.named("calibrated"),
)
RECIPES = {
    recipe.name: recipe
    for recipe in (
        _TOKEN_EXPERTS.changed(
            name="default",
            experts="full",
            routed=True,
            cascade=True,
            colours=True,
            rule=Rule.named("open-set"),
        ),
        _TOKEN_EXPERTS,
        Recipe("mote-paper").changed(
            rank=64,
            epochs=20,
            batch_size=48,
            weight_decay=0.005,
            cosine_scale=1.0,
            learn_scale=True,
            rule=Rule("mote"),
            **_BOTH_PAPERS,
        ),
        Recipe("tuna-paper").changed(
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


def recipe_for(name: str, changes: Json) -> Recipe:
    """Give a new model's recipe. To name a kind of expert is to ask for one in every task."""
    unrouted = name == "default" and "experts" in changes
    return (replace(_TOKEN_EXPERTS, name=name) if unrouted else RECIPES[name]).changed(**changes)
