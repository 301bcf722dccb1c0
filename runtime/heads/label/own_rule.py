"""The public interface for a decision rule that a user writes."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.system.types import Floats, Integers, Mask


@runtime_checkable
class Knowledge(Protocol):
    """The part of `ClassStatistics` that a user's rule may rely on. The manual describes each attribute."""

    @property
    def labels(self) -> list[str]: ...
    @property
    def background(self) -> Mask: ...
    @property
    def frozen_prototypes(self) -> Floats: ...
    @property
    def prototypes(self) -> Floats: ...
    @property
    def owner(self) -> Integers: ...
    @property
    def experts(self) -> int: ...
    @property
    def head(self) -> Floats | None: ...


OwnRule = Callable[[Features, Knowledge], Any]
"""It gives an array of [images, classes] scores."""
