"""MoTE's expert filtering and weighted fusion (sections 4.2 to 4.4 of the paper)."""

from dataclasses import dataclass

import numpy as np

from mote_edge.runtime.encoder.features import dot, softmax, unit
from mote_edge.runtime.system.types import Floats, Integers, Mask

_LEAST_WEIGHT = 1e-6


@dataclass(frozen=True)
class Fusion:
    """The three marks of the paper's Table 3, and its gamma."""

    filtering: bool = True
    confidence: bool = True
    self_confidence: bool = True
    gamma: float | None = None
    """None is the adaptive gamma: the expert's own best score."""

    def fuse(self, features: Floats, prototypes: Floats, owner: Integers) -> tuple[Floats, Mask]:
        """Give each image's fused feature, and the experts that went into it.

        `features` is [images, experts, width], `prototypes` is [classes, width] of unit length, and `owner`
        holds the expert of each class, or -1.
        """
        scores = dot(unit(features), prototypes)  # [images, experts, classes]
        weights, kept = self.weights(scores), np.ones(scores.shape[:2], bool)
        if self.filtering:
            best, reliable = scores.max(axis=-1), reliable_experts(scores, owner)
            some = reliable.any(axis=-1, keepdims=True)
            if (owner < 0).any():  # the image may be of a class that no expert knows: ask them all
                weights, kept = np.where(some, weights, np.maximum(best, _LEAST_WEIGHT)), reliable | ~some
            else:
                kept = np.where(some, reliable, best.argmax(axis=-1)[:, None] == np.arange(best.shape[1]))
        return np.einsum("ie,iew->iw", weights * kept, features), kept

    def weights(self, scores: Floats) -> Floats:
        """Weigh each expert by z1 + gamma * s, where s = (z1 - z2) / z1 for its two best scores."""
        best = scores.max(axis=-1)
        second = np.partition(scores, -2, axis=-1)[..., -2] if scores.shape[-1] > 1 else best
        lead = np.divide(best - second, best, out=np.zeros_like(best), where=best > 0)
        if self.confidence and self.self_confidence:
            weights = best + (best if self.gamma is None else self.gamma) * lead
        else:
            weights = best if self.confidence else lead if self.self_confidence else np.ones_like(best)
        floored: Floats = np.maximum(weights, _LEAST_WEIGHT)
        return floored


def reliable_experts(scores: Floats, owner: Integers) -> Mask:
    """Mark each expert whose best class lies in its own task."""
    reliable: Mask = owner[scores.argmax(axis=-1)] == np.arange(scores.shape[1])
    return reliable


def merging_weights(means: Floats, prototypes: Floats, owner: Integers) -> Floats:
    """Weigh the [experts, width] means of a class that has no expert, by how near each is to its own task."""
    own = owner == np.arange(len(means))[:, None]
    return softmax(np.where(own, dot(unit(means), unit(prototypes)), -1).max(axis=-1, initial=-1))
