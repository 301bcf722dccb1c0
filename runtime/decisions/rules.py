"""Decision rules: each turns features into [images, classes] scores, the highest being the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mote_edge.runtime.arrays import Floats, Integers
from mote_edge.runtime.decisions.features import Features, dot, unit
from mote_edge.runtime.decisions.fusion import fused_scores
from mote_edge.runtime.decisions.statistics import Statistics
from mote_edge.runtime.decisions.whitening import Whitening
from mote_edge.runtime.errors import MoteError

Scorer = Callable[[Features], Floats]


@dataclass(frozen=True)
class Rule:
    """A decision rule's name and settings, as manifests store them."""

    name: str = "whitened-sum"
    shrinkage: float = 0.3
    expert_weight: float = 0.25
    confidence_scale: float = 30.0

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Rule:
        if entry["name"] not in _RULES:
            raise MoteError(f'this mote-edge has no decision rule "{entry["name"]}". Upgrade mote-edge.')
        return cls(**entry)

    def scorer(self, statistics: Statistics, owner: Integers) -> Scorer:
        """Derive what the rule needs from the classes' statistics. `owner` holds each class's expert."""
        return _RULES[self.name](self, statistics, owner)

    def confidences(self, scores: Floats) -> Floats:
        """Spread a total of one over the classes."""
        odds = np.exp(self.confidence_scale * (scores - scores.max(axis=-1, keepdims=True)))
        shares: Floats = odds / odds.sum(axis=-1, keepdims=True)
        return shares


def _class_means(rule: Rule, statistics: Statistics, owner: Integers) -> Scorer:
    """SimpleCIL: the cosine of the frozen class token to each class's mean."""
    prototypes = unit(statistics.class_token.means)
    return lambda features: dot(unit(features.class_token), prototypes)


def _mote(rule: Rule, statistics: Statistics, owner: Integers) -> Scorer:
    """MoTE as published."""
    prototypes = unit(statistics.expert.means)
    return lambda features: fused_scores(features.experts, prototypes, owner)


def _whitened_sum(rule: Rule, statistics: Statistics, owner: Integers) -> Scorer:
    """The whitened wide frozen feature's cosine, plus a share of MoTE's score on whitened experts."""
    whiten_wide = Whitening(statistics.wide, statistics.counts, rule.shrinkage)
    whiten_experts = Whitening(statistics.expert, statistics.counts, rule.shrinkage)
    wide_prototypes = unit(whiten_wide(statistics.wide.means))
    expert_prototypes = unit(whiten_experts(statistics.expert.means))

    def score(features: Features) -> Floats:
        frozen = dot(unit(whiten_wide(features.wide)), wide_prototypes)
        fused = fused_scores(whiten_experts(features.experts), expert_prototypes, owner)
        return frozen + rule.expert_weight * fused

    return score


_RULES = {"whitened-sum": _whitened_sum, "mote": _mote, "class-means": _class_means}
