"""Decision rules: each turns features into [images, classes] scores, the highest being the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mote_edge.runtime.classes.features import Features, dot, softmax, unit
from mote_edge.runtime.decisions.confidence import Calibrated, Confidence, Uncalibrated
from mote_edge.runtime.decisions.entropy import predictions, surest_prediction
from mote_edge.runtime.decisions.fusion import Fusion
from mote_edge.runtime.decisions.knowledge import Knowledge
from mote_edge.runtime.decisions.whitened import BalancedSum, WhitenedSum
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Mask


class Verdict(NamedTuple):
    scores: Floats
    """[images, classes]"""
    kept: Mask
    """[images, experts]: the experts that had a say."""


Scorer = Callable[[Features], Verdict]
OwnRule = Callable[[Features, Knowledge], Any]
"""A user's rule, which gives an array of [images, classes] scores."""

FUSIONS = {
    "mote-average": Fusion(filtering=False, confidence=False, self_confidence=False),
    "mote-filter": Fusion(confidence=False, self_confidence=False),
    "mote-confidence": Fusion(self_confidence=False),
    "mote-scs": Fusion(confidence=False),
    "mote": Fusion(),
}
"""The rows of MoTE's Table 3, in its order."""


@dataclass(frozen=True)
class Rule:
    """A decision rule's name and settings, as manifests store them."""

    name: str = "whitened-sum"
    shrinkage: float = 0.3
    expert_weight: float = 0.25
    confidence_scale: float = 30.0
    """Of the softmax over the scores. The rule "calibrated" derives its own."""
    gamma: float | None = None
    """MoTE's fixed gamma. None is the adaptive one."""

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Rule:
        if entry["name"] not in _RULES:
            raise MoteError(f'this mote-edge has no decision rule "{entry["name"]}". Upgrade mote-edge.')
        return cls(**entry)

    def changed(self, name: str | None, gamma: float | None = None) -> Rule:
        """Apply `--rule` and `--gamma`."""
        if name not in (None, *_RULES):
            raise MoteError(f'there is no rule "{name}". Give --rule one of {", ".join(_RULES)}.')
        rule = self if name in (None, self.name) else Rule(str(name))
        if gamma is not None and rule.name != "mote":
            raise MoteError(f"the rule {rule.name} has no gamma. Leave --gamma out, or give --rule mote.")
        return rule if gamma is None else replace(rule, gamma=gamma)

    @property
    def universal(self) -> bool:
        """Whether the rule reads the universal adapter, which is then the last expert."""
        return self.name == "tuna"

    def scorer(self, knowledge: Knowledge) -> Scorer:
        """Derive what the rule needs from the classes' statistics."""
        return _RULES[self.name](self, knowledge)

    def confidences(self, scores: Floats) -> Floats:
        """Spread a total of one over the classes, with no calibration."""
        return softmax(self.confidence_scale * scores)

    def confidence(self, knowledge: Knowledge) -> Confidence:
        """Derive what turns the rule's scores into chances."""
        if self.name == "calibrated":
            return Calibrated(knowledge, 1 + self.expert_weight)
        return Uncalibrated(self.confidences, knowledge)


def own_scorer(rule: OwnRule, knowledge: Knowledge) -> Scorer:
    """Call a user's function, and check what it gives."""

    def score(features: Features) -> Verdict:
        scores, shape = np.asarray(rule(features, knowledge)), (len(features.experts), len(knowledge.owner))
        if scores.shape != shape or scores.dtype.kind not in "fiub" or not np.isfinite(scores).all():
            raise MoteError(
                f"the rule gave {scores.dtype} of shape {scores.shape}. "
                f"It must give finite scores of shape {shape}: images, classes."
            )
        return _without_experts(scores.astype(np.float64), knowledge)

    return score


def _without_experts(scores: Floats, knowledge: Knowledge) -> Verdict:
    return Verdict(scores, np.zeros((len(scores), knowledge.experts), bool))


def _class_means(rule: Rule, knowledge: Knowledge) -> Scorer:
    """SimpleCIL: the cosine of the frozen class token to each class's mean."""
    prototypes = unit(knowledge.frozen_prototypes)
    return lambda features: _without_experts(dot(unit(features.class_token), prototypes), knowledge)


def _mote(rule: Rule, knowledge: Knowledge) -> Scorer:
    """MoTE as published, or one of its ablations."""
    fusion, prototypes = replace(FUSIONS[rule.name], gamma=rule.gamma), unit(knowledge.prototypes)

    def score(features: Features) -> Verdict:
        fused, kept = fusion.fuse(features.experts[:, : knowledge.experts], prototypes, knowledge.owner)
        return Verdict(dot(unit(fused), prototypes), kept)

    return score


def _tuna(rule: Rule, knowledge: Knowledge) -> Scorer:
    """TUNA as published, or its selection alone. With no trained head, the prototypes stand in."""
    head = unit(knowledge.prototypes if knowledge.head is None else knowledge.head)

    def score(features: Features) -> Verdict:
        shares, kept = surest_prediction(features.experts[:, : knowledge.experts], head)
        if rule.universal:
            shares = (shares + predictions(features.experts[:, knowledge.experts], head)) / 2
        return Verdict(np.log(shares) / rule.confidence_scale, kept)  # which `confidences` undoes

    return score


def _whitened_sum(rule: Rule, knowledge: Knowledge) -> Scorer:
    """The whitened wide frozen feature's cosine, plus a share of MoTE's score on whitened experts."""
    kind = BalancedSum if rule.name == "calibrated" else WhitenedSum
    score = kind(knowledge, rule.shrinkage, rule.expert_weight)
    return lambda features: Verdict(*score(features))


_RULES = {
    **dict.fromkeys(("calibrated", "whitened-sum"), _whitened_sum),
    "class-means": _class_means,
    **dict.fromkeys(FUSIONS, _mote),
    **dict.fromkeys(("tuna-select", "tuna"), _tuna),
}
