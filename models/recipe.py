"""How a model learns each of its tasks."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from mote_edge.models.backbone.adapters import Placement
from mote_edge.models.backbone.reading import PLAIN, Reading
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE, DEFAULT_WIDTH, NAMED, PAPERS_SHA256, BackboneSpec
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.system.types import Json


@dataclass(frozen=True)
class ExpertSettings:
    """What an expert is, and which tasks get one."""

    experts: Literal["routed", "full"] = "routed"
    """A task gets a routed expert only if it gains, and that runs only on pictures that are in doubt.
    As in the papers, every task gets a full expert, and all run on every picture."""
    placement: Placement = "parallel"
    rank: int = 16
    warm_start: bool = False
    """Start each adapter from the one before."""
    max_experts: int | None = None
    """Later tasks get prototypes alone."""
    least_photos: int = 3
    """A task gets an expert only if two of its classes have this many photos. 0 gives every task one."""
    shared_epochs: int = 3
    """The usual epochs of the adapter that the first task trains for all tasks. 0 trains none."""

    @property
    def routed(self) -> bool:
        return self.experts == "routed"


@dataclass(frozen=True)
class Sampling:
    """Which views of which photos an expert trains on."""

    most_photos: int | None = 200
    """An expert sees each class equally often, and a class brings no more work than this many photos do.
    None draws every photo equally often."""
    held_out: bool = True
    """Keep some of each class's photos from the expert, to measure on. Prototypes use them all."""
    least_crop_area: float = 0.4
    stretch: float = 1.0
    """A random crop's greatest ratio of sides."""
    turn: float = 0.0
    """The most degrees by which a view is turned."""
    mirror: Literal["auto", "yes", "no"] = "auto"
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
    """How many main directions of its covariance are kept."""
    further_views: int = 0
    """How many closer views of each photo also count toward the descriptor's mean and covariance."""
    photos_at_once: int | None = 512
    """Summarise a larger class in parts, so that memory does not grow with it."""
    alignment_epochs: int | None = None
    """Keep the cosine head, and align it for this long after each task. None throws each task's head away."""


@dataclass(frozen=True)
class Recipe:
    """A model stores its recipe whole, so that later releases' defaults do not change it.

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

    def with_rule(self, rule: Rule) -> Recipe:
        """Take another decision rule, less any setting that needs what this recipe's models lack."""
        if self.adapters.routed and not rule.routed:
            rule = replace(rule, routed=True, expert_weight=Rule.expert_weight)
        if rule.method.calibrated and rule.rejection == "five measures" and not self.reading.colours:
            rule = replace(rule, rejection="class token")
        return replace(self, rule=rule)

    @property
    def is_published(self) -> bool:
        return self.name.endswith("-paper")

    def applied_to(self, backbone: BackboneSpec) -> BackboneSpec:
        """Give a new model's backbone the crop and the pixels that this recipe feeds it."""
        if self.is_published and backbone.sha256 == PAPERS_SHA256:
            # The papers' code leaves out its normalisation, which raises class means by 3.5 points on CIFAR.
            backbone = replace(backbone, mean=(0.0, 0.0, 0.0), std=(1.0, 1.0, 1.0))
        return replace(backbone, crop_fraction=self.sampling.crop_fraction or backbone.crop_fraction)

    def rule_on(self, backbone: BackboneSpec, width: int) -> Rule:
        """Give the rule as it suits a backbone, whose tokens have that width."""
        fitted = backbone.sha256 == NAMED[DEFAULT_BACKBONE].sha256
        return replace(self.rule, fitted=fitted, patient=width > DEFAULT_WIDTH)

    def to_json(self) -> Json:
        nested = asdict(self)
        flat = {key: value for name in _GROUPS for key, value in nested[name].items()}
        return {"name": self.name, **flat, "rule": nested["rule"]}

    @classmethod
    def from_json(cls, entry: Json) -> Recipe:
        return cls().changed(**{**entry, "rule": Rule.from_json(entry["rule"])})


_GROUPS = ("reading", "adapters", "sampling", "loss", "schedule", "rows")
_BOTH_PAPERS = Recipe(reading=PLAIN).changed(
    experts="full",
    least_photos=0,
    shared_epochs=0,
    most_photos=None,
    held_out=False,
    least_crop_area=0.05,
    stretch=4 / 3,
    mirror="yes",
    crop_fraction=224 / 256,
    optimiser="sgd",
    learning_rate=0.01,
    photos_at_once=None,
)
RECIPES = {
    "default": Recipe(),
    "mote-paper": _BOTH_PAPERS.changed(
        name="mote-paper",
        rank=64,
        epochs=20,
        batch_size=48,
        weight_decay=0.005,
        cosine_scale=1.0,
        learn_scale=True,
        rule=Rule("mote"),
    ),
    "tuna-paper": _BOTH_PAPERS.changed(
        name="tuna-paper",
        warm_start=True,
        epochs=15,
        batch_size=16,
        weight_decay=5e-4,
        cosine_scale=20.0,
        orthogonality=1e-3,
        alignment_epochs=30,
        rule=Rule("tuna"),
    ),
}


def recipe_for(name: str, changes: Json) -> Recipe:
    """Give a new model's recipe. Where every expert runs on every picture, there is no cascade."""
    recipe = RECIPES[name].changed(**changes)
    if name == "default" and not recipe.adapters.routed:
        return recipe.changed(cascade=False, rule=Rule(routed=False, expert_weight=0.1))
    return recipe
