"""Decision rules: each turns features into [images, classes] scores, the highest being the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from mote_edge.runtime.encoder.features import Features, dot, softmax, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.confidence import Calibrated, Confidence, Uncalibrated
from mote_edge.runtime.heads.label.entropy import predictions, surest_prediction
from mote_edge.runtime.heads.label.few_classes import MOST_FEW_CLASSES
from mote_edge.runtime.heads.label.fusion import Fusion
from mote_edge.runtime.heads.label.grey import NEARLY_GREY, are_grey, usual_colours, with_colours
from mote_edge.runtime.heads.label.open_set import Matched, OpenSet
from mote_edge.runtime.heads.label.routing import Routing
from mote_edge.runtime.heads.label.whitened import WhitenedPrototypes
from mote_edge.runtime.heads.label.whitening import Scatter, Whitening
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


@dataclass(frozen=True)
class Rule:
    """A decision rule's name and settings, as manifests store them. The papers' rules read few of these."""

    name: str = "open-set"
    shrinkage: float = 0.3
    """The share of the mean eigenvalue that whitening adds to the covariance's diagonal."""
    expert_weight: float = 0.5
    """Of the experts' cosines, beside the backbone's."""
    routed: bool = True
    """Ask an expert only where its task is in doubt. Otherwise all run, and MoTE's score is added."""
    balanced: bool = True
    """Allow for classes that have few photos, or many more than the others."""
    rejection: Literal["five measures", "class token"] | None = "five measures"
    """How untaught things are told apart. The five measures need a model that has colours."""
    cautious: bool = True
    """With the five measures: cap confidence by the number of photos, be stricter among few classes, and
    ignore a grey picture's colours."""
    eager: bool = False
    """Among many classes, let the small pass answer more often, for speed."""
    patient: bool = False
    """The backbone is wider than the default one, so the small pass must be surer. An export sets it."""
    fitted: bool = True
    """The backbone is the default one, on which confidence was fitted. An export sets it."""
    confidence_scale: float = 30.0
    """Of the softmax over the scores, where there is no rejection."""
    gamma: float | None = None
    """MoTE's fixed gamma. None is the adaptive one."""

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Rule:
        if entry["name"] not in _METHODS:
            raise MoteError(f'this mote-edge has no decision rule "{entry["name"]}". Upgrade mote-edge.')
        return cls(**entry)

    @classmethod
    def named(cls, name: str) -> Rule:
        """Give the rule that a user named."""
        if name not in _METHODS:
            raise MoteError(f'there is no rule "{name}". Give --rule one of {", ".join(_METHODS)}.')
        return cls(name)

    def changed(self, name: str | None, gamma: float | None = None) -> Rule:
        """Apply `--rule` and `--gamma`."""
        rule = self if name is None else Rule.named(name)
        if gamma is not None and not rule.method.has_gamma:
            raise MoteError(f"the rule {rule.name} has no gamma. Leave --gamma out, or give --rule mote.")
        return rule if gamma is None else replace(rule, gamma=gamma)

    @property
    def method(self) -> Method:
        return _METHODS[self.name] if self.routed else _METHODS[self.name]._replace(routed=False)

    @property
    def is_cautious(self) -> bool:
        return self.cautious and self.method.calibrated and self.rejection == "five measures"

    def has_few(self, stats: ClassStatistics) -> bool:
        """Say whether a catalogue is so small that a picture needs `FewClasses`."""
        return self.is_cautious and len(stats.owner) <= MOST_FEW_CLASSES

    def scorer(self, stats: ClassStatistics) -> Scorer:
        """Derive what the rule needs from the classes' statistics. It takes features with every expert's."""
        score = self.method.scorer(self, stats)
        if (route := self.routing(stats)) is None:
            return score

        def routed(features: Features) -> Scored:
            scores, _, taught_odds = score(features)
            return Scored(*route(scores, features.of_experts), taught_odds)

        return routed

    def routing(self, stats: ClassStatistics, confidence: Confidence | None = None) -> Routing | None:
        """Give what asks the experts after the scorer, or None if there are none to ask."""
        if not (self.method.routed and self.expert_weight and (stats.owner >= 0).any()):
            return None
        shares = (confidence or self.confidence(stats)).shares
        return Routing(stats, shares, self.shrinkage, self.expert_weight)

    def confidences(self, scores: Floats) -> Floats:
        """Spread a total of one over the classes, with no calibration."""
        return softmax(self.confidence_scale * scores)

    def confidence(self, stats: ClassStatistics) -> Confidence:
        """Derive what turns the rule's scores into chances."""
        if self.method.calibrated and self.rejection:
            total_weight = 1 if self.routed else 1 + self.expert_weight
            return Calibrated(stats, total_weight, with_odds=self.rejection == "five measures")
        return Uncalibrated(self.confidences, stats)


class Method(NamedTuple):
    """What a rule's name stands for."""

    scorer: Callable[[Rule, ClassStatistics], Scorer]
    calibrated: bool = False
    """Its confidence is a chance of being right. Otherwise it is a plain softmax."""
    whitens: bool = False
    """It reads the classes' covariances, and not only their prototypes."""
    reads_experts: bool = True
    universal: bool = False
    """It reads the universal adapter, which is then the last expert."""
    has_gamma: bool = False
    routed: bool = False
    """Its scorer reads no expert. Those of the tasks in doubt are asked afterwards."""


def own_scorer(rule: Callable[[Features, ClassStatistics], Any], stats: ClassStatistics) -> Scorer:
    """Call a user's function, and check what it gives."""

    def score(features: Features) -> Scored:
        scores, shape = np.asarray(rule(features, stats)), (len(features.experts), len(stats.owner))
        if scores.shape != shape or scores.dtype.kind not in "fiub" or not np.isfinite(scores).all():
            raise MoteError(
                f"the rule gave {scores.dtype} of shape {scores.shape}. "
                f"It must give finite scores of shape {shape}: images, classes."
            )
        return _without_experts(scores.astype(np.float64), stats)

    return score


def _without_experts(scores: Floats, stats: ClassStatistics) -> Scored:
    return Scored(scores, np.zeros((len(scores), stats.experts), bool))


def _class_means(rule: Rule, stats: ClassStatistics) -> Scorer:
    """SimpleCIL: the cosine of the frozen class token to each class's mean."""
    prototypes = unit(stats.frozen_prototypes)
    return lambda features: _without_experts(dot(unit(features.class_token), prototypes), stats)


def _mote(fusion: Fusion, rule: Rule, stats: ClassStatistics) -> Scorer:
    """MoTE as published, or one of its ablations."""
    fusion, prototypes = replace(fusion, gamma=rule.gamma), unit(stats.prototypes)

    def score(features: Features) -> Scored:
        fused, kept = fusion.fuse(features.experts[:, : stats.experts], prototypes, stats.owner)
        return Scored(dot(unit(fused), prototypes), kept)

    return score


def _tuna(rule: Rule, stats: ClassStatistics) -> Scorer:
    """TUNA as published, or its selection alone. With no trained head, the prototypes stand in."""
    head = unit(stats.prototypes if stats.head is None else stats.head)

    def score(features: Features) -> Scored:
        shares, kept = surest_prediction(features.experts[:, : stats.experts], head)
        if rule.method.universal:
            shares = (shares + predictions(features.experts[:, -1], head)) / 2
        return Scored(np.log(shares) / rule.confidence_scale, kept)  # which `confidences` undoes

    return score


class _OpenSetScorer:
    """The default: whitened cosines to the prototypes, and the odds that a picture shows one of them."""

    def __init__(self, rule: Rule, stats: ClassStatistics) -> None:
        self._rule, self._stats = rule, stats
        self._frozen = WhitenedPrototypes(stats, "descriptor", rule.shrinkage, balanced=rule.balanced)
        self._open_set = self._experts = self._colours = None
        if rule.rejection == "five measures":
            self._open_set = OpenSet(stats, self._frozen, few=rule.has_few(stats), fitted=rule.fitted)
            self._colours = usual_colours(stats.clusters) if rule.cautious else None
        if rule.expert_weight and not rule.routed:
            self._experts = WhitenedPrototypes(stats, "expert", rule.shrinkage, balanced=rule.balanced)

    def __call__(self, features: Features) -> Scored:
        descriptors, colours = features.descriptor, self._colours
        scored = self._scored(features, descriptors, self._frozen, self._open_set)
        if colours is not None and (grey := self._lost_colours(descriptors, scored)).any():
            in_grey = self._scored(features, with_colours(descriptors, colours), *self._for_grey)
            for part, other in zip(scored, in_grey, strict=True):
                np.asarray(part)[grey] = np.asarray(other)[grey]
        if features.handedness is None:
            return scored
        return scored._replace(scores=self._stats.twins(scored.scores, features.handedness.__getitem__))

    def _lost_colours(self, descriptors: Floats, scored: Scored) -> Mask:
        """Mark the grey pictures, except those that are known as they are for a class that is grey itself."""
        classes = self._stats.statistics
        width, best = (
            classes.class_token.means.shape[1],
            classes.descriptor.means[scored.scores.argmax(axis=1)],
        )
        by_nature = are_grey(best, width, NEARLY_GREY) & (np.asarray(scored.taught_odds) > 0)
        return are_grey(descriptors, width) & ~by_nature

    @cached_property
    def _for_grey(self) -> tuple[WhitenedPrototypes, OpenSet]:
        means = with_colours(self._stats.clusters.descriptor.means, np.asarray(self._colours))
        frozen = self._frozen.with_means(means)
        return frozen, OpenSet(self._stats, frozen, grey=True, fitted=self._rule.fitted)

    def _scored(
        self, features: Features, descriptors: Floats, frozen: WhitenedPrototypes, open_set: OpenSet | None
    ) -> Scored:
        stats, whitened = self._stats, frozen.whiten(descriptors)
        cosines = total = dot(unit(whitened), frozen.prototypes)
        kept = np.zeros((len(cosines), stats.experts), bool)
        if experts := self._experts:
            seen = experts.whiten(features.experts[:, : stats.experts])
            fused, kept = Fusion().fuse(seen, experts.prototypes, stats.owner[stats.class_of_cluster])
            total = cosines + self._rule.expert_weight * dot(unit(fused), experts.prototypes)
        scores = frozen.class_scores(total)
        matched = Matched(features.class_token, descriptors, whitened, cosines, scores)
        return Scored(scores, kept, open_set(matched) if open_set else None)


def _on_whitened_experts(
    paper: Callable[[Rule, ClassStatistics], Scorer], rule: Rule, stats: ClassStatistics
) -> Scorer:
    """A paper's rule with our whitening. TUNA's head is of plain features, so the prototypes stand in."""
    clusters, classes = stats.clusters, stats.statistics
    whiten = Whitening(Scatter(clusters.expert, clusters.counts), rule.shrinkage)
    whitened = replace(classes, expert=classes.expert._replace(means=whiten(stats.prototypes)))
    score = paper(rule, ClassStatistics(whitened, stats.owner))
    return lambda features: score(features._replace(experts=whiten(features.experts)))


_METHODS = {
    "open-set": Method(_OpenSetScorer, calibrated=True, whitens=True, routed=True),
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
