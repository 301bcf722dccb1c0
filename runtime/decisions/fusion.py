"""MoTE's expert filtering and confidence-weighted fusion (section 4.2 of the paper)."""

from __future__ import annotations

import numpy as np

from mote_edge.runtime.arrays import Floats, Integers, Mask
from mote_edge.runtime.decisions.features import dot, unit

_LEAST_WEIGHT = 1e-6


def fused_scores(features: Floats, prototypes: Floats, owner: Integers) -> Floats:
    """Give the cosine of each image's fused feature to every class.

    `features` is [images, experts, width], `prototypes` is [classes, width] of unit length, and `owner`
    holds the expert of each class.
    """
    scores = dot(unit(features), prototypes)  # [images, experts, classes]
    weights = expert_weights(scores) * kept_experts(scores, owner)
    return dot(unit(np.einsum("ie,iew->iw", weights, features)), prototypes)


def kept_experts(scores: Floats, owner: Integers) -> Mask:
    """Keep each expert whose best class lies in its own task; with none such, the surest one."""
    experts = np.arange(scores.shape[1])
    reliable = owner[scores.argmax(axis=-1)] == experts
    surest = scores.max(axis=-1).argmax(axis=-1)[:, None] == experts
    kept: Mask = np.where(reliable.any(axis=-1, keepdims=True), reliable, surest)
    return kept


def expert_weights(scores: Floats) -> Floats:
    """Weigh each expert by z1 + gamma * (z1 - z2) / z1 for its two best scores, with gamma = z1."""
    best = scores.max(axis=-1)
    second = np.partition(scores, -2, axis=-1)[..., -2] if scores.shape[-1] > 1 else best
    weights: Floats = np.maximum(best + (best - second) * (best > 0), _LEAST_WEIGHT)
    return weights
