"""Decision rules: each turns features into [images, classes] scores, the highest being the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mote_edge.runtime.classes.features import Features, dot, softmax, unit
from mote_edge.runtime.decisions.confidence import Calibrated, Confidence, OfOpenSet, Uncalibrated
from mote_edge.runtime.decisions.entropy import predictions, surest_prediction
from mote_edge.runtime.decisions.fusion import Fusion
from mote_edge.runtime.decisions.knowledge import Knowledge
from mote_edge.runtime.decisions.open_set import OpenSet
from mote_edge.runtime.decisions.routing import Routing
from mote_edge.runtime.decisions.whitened import BalancedSum, WhitenedSum
from mote_edge.runtime.decisions.whitening import Scatter, Whitening
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Mask


class Scored(NamedTuple):
    scores: Floats
    """[images, classes]"""
    kept: Mask
    """[images, experts]: the experts that had a say."""
    taught_odds: Floats | None = None
    """[images]: the log odds that each shows something taught, if the rule gives them."""


Scorer = Callable[[Features], Scored]
OwnRule = Callable[[Features, Knowledge], Any]
"""A user's rule, which gives an array of [images, classes] scores."""


@dataclass(frozen=True)
class Rule:
    """A decision rule's name and settings, as manifests store them."""

    name: str = "whitened-sum"
    shrinkage: float = 0.3
    expert_weight: float = 0.25
    confidence_scale: float = 30.0
    """Of the softmax over the scores. A calibrated rule derives its own."""
    gamma: float | None = None
    """MoTE's fixed gamma. None is the adaptive one."""

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Rule:
        if entry["name"] not in _METHODS:
            raise MoteError(f'this mote-edge has no decision rule "{entry["name"]}". Upgrade mote-edge.')
        return cls(**entry)

    @classmethod
    def named(cls, name: str) -> Rule:
        """Give a rule with today's settings."""
        if name not in _METHODS:
            raise MoteError(f'there is no rule "{name}". Give --rule one of {", ".join(_METHODS)}.')
        return cls(name, expert_weight=_METHODS[name].expert_weight)

    def changed(self, name: str | None, gamma: float | None = None) -> Rule:
        """Apply `--rule` and `--gamma`."""
        rule = self if name is None else Rule.named(name)
        if gamma is not None and not rule.method.has_gamma:
            raise MoteError(f"the rule {rule.name} has no gamma. Leave --gamma out, or give --rule mote.")
        return rule if gamma is None else replace(rule, gamma=gamma)

    @property
    def method(self) -> Method:
        return _METHODS[self.name]

    def scorer(self, knowledge: Knowledge) -> Scorer:
        """Derive what the rule needs from the classes' statistics. It takes features with every expert's."""
        score = self.method.scorer(self, knowledge)
        if (route := self.routing(knowledge)) is None:
            return score

        def routed(features: Features) -> Scored:
            scores, _, taught_odds = score(features)
            return Scored(*route(scores, features.of_experts), taught_odds)

        return routed

    def routing(self, knowledge: Knowledge, confidence: Confidence | None = None) -> Routing | None:
        if not (self.method.routed and self.expert_weight and (knowledge.owner >= 0).any()):
            return None
        shares = (confidence or self.confidence(knowledge)).shares
        return Routing(knowledge, shares, self.shrinkage, self.expert_weight)

    def confidences(self, scores: Floats) -> Floats:
        """Spread a total of one over the classes, with no calibration."""
        return softmax(self.confidence_scale * scores)

    def confidence(self, knowledge: Knowledge) -> Confidence:
        """Derive what turns the rule's scores into chances."""
        if self.method.confidence:
            return self.method.confidence(self, knowledge)
        return Uncalibrated(self.confidences, knowledge)


class Method(NamedTuple):
    """What a rule's name stands for."""

    scorer: Callable[[Rule, Knowledge], Scorer]
    expert_weight: float = Rule.expert_weight
    confidence: Callable[[Rule, Knowledge], Confidence] | None = None
    """None is a plain softmax."""
    whitens: bool = False
    """It reads the classes' covariances, and not only their prototypes."""
    reads_experts: bool = True
    universal: bool = False
    """It reads the universal adapter, which is then the last expert."""
    has_gamma: bool = False
    routed: bool = False
    """Its scorer reads no expert, and those that the scores call for are asked afterwards."""


def own_scorer(rule: OwnRule, knowledge: Knowledge) -> Scorer:
    """Call a user's function, and check what it gives."""

    def score(features: Features) -> Scored:
        scores, shape = np.asarray(rule(features, knowledge)), (len(features.experts), len(knowledge.owner))
        if scores.shape != shape or scores.dtype.kind not in "fiub" or not np.isfinite(scores).all():
            raise MoteError(
                f"the rule gave {scores.dtype} of shape {scores.shape}. "
                f"It must give finite scores of shape {shape}: images, classes."
            )
        return _without_experts(scores.astype(np.float64), knowledge)

    return score


def _without_experts(scores: Floats, knowledge: Knowledge) -> Scored:
    return Scored(scores, np.zeros((len(scores), knowledge.experts), bool))


def _class_means(rule: Rule, knowledge: Knowledge) -> Scorer:
    """SimpleCIL: the cosine of the frozen class token to each class's mean."""
    prototypes = unit(knowledge.frozen_prototypes)
    return lambda features: _without_experts(dot(unit(features.class_token), prototypes), knowledge)


def _mote(fusion: Fusion, rule: Rule, knowledge: Knowledge) -> Scorer:
    """MoTE as published, or one of its ablations."""
    fusion, prototypes = replace(fusion, gamma=rule.gamma), unit(knowledge.prototypes)

    def score(features: Features) -> Scored:
        fused, kept = fusion.fuse(features.experts[:, : knowledge.experts], prototypes, knowledge.owner)
        return Scored(dot(unit(fused), prototypes), kept)

    return score


def _tuna(rule: Rule, knowledge: Knowledge) -> Scorer:
    """TUNA as published, or its selection alone. With no trained head, the prototypes stand in."""
    head = unit(knowledge.prototypes if knowledge.head is None else knowledge.head)

    def score(features: Features) -> Scored:
        shares, kept = surest_prediction(features.experts[:, : knowledge.experts], head)
        if rule.method.universal:
            shares = (shares + predictions(features.experts[:, -1], head)) / 2
        return Scored(np.log(shares) / rule.confidence_scale, kept)  # which `confidences` undoes

    return score


def _whitened(kind: type[WhitenedSum], rule: Rule, knowledge: Knowledge) -> Scorer:
    score = kind(knowledge, rule.shrinkage, 0 if rule.method.routed else rule.expert_weight)
    return lambda features: Scored(*score(features))


def _open_set(rule: Rule, knowledge: Knowledge) -> Scorer:
    whitened = BalancedSum(knowledge, rule.shrinkage, 0)
    open_set = OpenSet(knowledge, whitened)

    def score(features: Features) -> Scored:
        matched = whitened.matched(features)
        return _without_experts(matched.scores, knowledge)._replace(taught_odds=open_set(features, matched))

    return score


def _calibrated(rule: Rule, knowledge: Knowledge) -> Confidence:
    return Calibrated(knowledge, 1 if rule.method.routed else 1 + rule.expert_weight)


def _of_open_set(rule: Rule, knowledge: Knowledge) -> Confidence:
    return OfOpenSet(knowledge)


def _on_whitened_experts(
    paper: Callable[[Rule, Knowledge], Scorer], rule: Rule, knowledge: Knowledge
) -> Scorer:
    """A paper's rule with our whitening. TUNA's head is of plain features, so the prototypes stand in."""
    looks, classes = knowledge.looks, knowledge.statistics
    whiten = Whitening(Scatter(looks.expert, looks.counts), rule.shrinkage)
    whitened = replace(classes, expert=classes.expert._replace(means=whiten(knowledge.prototypes)))
    score = paper(rule, Knowledge(whitened, knowledge.owner))
    return lambda features: score(features._replace(experts=whiten(features.experts)))


_METHODS = {
    "open-set": Method(_open_set, expert_weight=0.5, confidence=_of_open_set, whitens=True, routed=True),
    "routed": Method(
        partial(_whitened, BalancedSum), expert_weight=0.5, confidence=_calibrated, whitens=True, routed=True
    ),
    "calibrated": Method(
        partial(_whitened, BalancedSum), expert_weight=0.1, confidence=_calibrated, whitens=True
    ),
    "whitened-sum": Method(partial(_whitened, WhitenedSum), whitens=True),
    "class-means": Method(_class_means, reads_experts=False),
    # The rows of MoTE's Table 3, in its order.
    "mote-average": Method(partial(_mote, Fusion(filtering=False, confidence=False, self_confidence=False))),
    "mote-filter": Method(partial(_mote, Fusion(confidence=False, self_confidence=False))),
    "mote-confidence": Method(partial(_mote, Fusion(self_confidence=False))),
    "mote-scs": Method(partial(_mote, Fusion(confidence=False))),
    "mote": Method(partial(_mote, Fusion()), has_gamma=True),
    "tuna-select": Method(_tuna),
    "tuna": Method(_tuna, universal=True),
    "mote-whitened": Method(partial(_on_whitened_experts, partial(_mote, Fusion())), whitens=True),
    "tuna-whitened": Method(partial(_on_whitened_experts, _tuna), whitens=True, universal=True),
}
