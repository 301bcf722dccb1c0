"""How a model learns each of its tasks."""

from __future__ import annotations

from dataclasses import dataclass, field

from mote_edge.models.experts import ExpertKind
from mote_edge.runtime.bundle.store import Json
from mote_edge.runtime.decisions.rules import Rule


@dataclass(frozen=True)
class Recipe:
    """A model stores its recipe whole, so that later releases' defaults do not change it."""

    name: str = "default"
    experts: ExpertKind = "token"
    rank: int = 16
    dropout: float = 0.1
    epochs: int = 12
    views: int = 2
    """Augmented views of each photo that a token expert trains on. A full expert gets one each epoch."""
    least_crop_area: float = 0.4
    batch_size: int = 32
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    cosine_scale: float = 16.0
    directions: int = 16
    """Directions of each class's covariance that are stored."""
    rule: Rule = field(default_factory=Rule)

    @classmethod
    def from_json(cls, entry: Json) -> Recipe:
        return cls(**{**entry, "rule": Rule.from_json(entry["rule"])})
