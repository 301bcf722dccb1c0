"""What the backbone and its experts say about a batch of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Integers, Mask


class Features(NamedTuple):
    """The graph's outputs, by name. Every vector has been through the backbone's final norm."""

    class_tokens: Floats
    """[images, blocks, width]: the frozen class token after each of the last blocks."""
    patch_mean: Floats
    """[images, width]: the mean of the frozen image tokens that enter the last block."""
    experts: Floats
    """[images, experts, width]"""
    centre_means: Floats | None = None
    """[images, depths, width]: means that favour the centre, if the recipe has any.

    They are of the image tokens. In the default recipe, the first is a histogram of the colours.
    """
    small: Floats | None = None
    """[images, vectors, width]: what the small pass gives, where that was run."""
    handedness: Floats | None = None
    """[images, 124]: of photos that are learned. It comes from their pixels, and not from the graph."""

    @classmethod
    def of(cls, outputs: Arrays, blank_experts: int = 1) -> Features:
        """Read a graph's outputs. Where it has no experts, the class token stands in for them."""
        named = {name: outputs[name] for name in cls._fields if name in outputs}
        return cls(**{"experts": named["class_tokens"][:, -1:].repeat(blank_experts, axis=1), **named})

    @classmethod
    def of_small_pass(cls, small: Floats) -> Features:
        """Give enough for a descriptor. The small pass has no experts."""
        return cls(small[:, :1], small[:, 0], small[:, :1, :0], small[:, 1:])

    @property
    def class_token(self) -> Floats:
        """[images, width]: the frozen backbone's usual feature."""
        return self.class_tokens[:, -1]

    @property
    def wide(self) -> Floats:
        """[images, (blocks + 1) * width]: all frozen vectors, each of unit length, end to end."""
        return end_to_end(self.class_tokens, self.patch_mean[:, None])

    @property
    def descriptor(self) -> Floats:
        """What is whitened: the class token and the centre means or, without those, the wide feature."""
        if self.centre_means is None:
            return self.wide
        return end_to_end(self.class_tokens[:, -1:], self.centre_means)

    def of_experts(self, images: Integers, experts: Integers) -> Floats:
        """Give [pairs, width]: each image under the expert that comes with it."""
        return np.asarray(self.experts[images, experts])

    def arrays(self) -> Arrays:
        return {name: part for name, part in self._asdict().items() if part is not None}


def end_to_end(*parts: Floats) -> Floats:
    """Join [images, vectors, width] arrays into one row for each image, with every vector of unit length."""
    return unit(np.concatenate(parts, axis=1)).reshape(len(parts[0]), -1)


def join_features(batches: Sequence[Features]) -> Features:
    return Features(**join_arrays([batch.arrays() for batch in batches]))


def some_images(features: Features, index: slice | Mask) -> Features:
    return Features(**{name: part[index] for name, part in features.arrays().items()})


def unit(vectors: Floats) -> Floats:
    """Scale each vector on the last axis to length one; zero stays zero."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def dot(vectors: Floats, rows: Floats) -> Floats:
    """Multiply [..., width] vectors by [count, width] rows, giving [..., count]."""
    product: Floats = vectors @ rows.T
    return product


def squared_distances(vectors: Floats, rows: Floats) -> Floats:
    """Give [vectors, rows]."""
    lengths = np.add.outer(np.einsum("iw,iw->i", vectors, vectors), np.einsum("iw,iw->i", rows, rows))
    squared: Floats = np.maximum(lengths - 2 * dot(vectors, rows), 0)
    return squared


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return shares
