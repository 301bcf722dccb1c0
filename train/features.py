"""From checked photos to features."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.recipe import ExpertSettings
from mote_edge.runtime.data.resizing import scaled_down
from mote_edge.runtime.encoder.features import Features, some_images
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import Advance
from mote_edge.runtime.system.types import Floats
from mote_edge.train.data.cache import DiskCache
from mote_edge.train.data.checking import Photo
from mote_edge.train.data.loading import Loader, View

_CONTEXTS_AT_ONCE = 8


@dataclass
class _Remembered:
    frozen: Features
    experts: dict[bytes, Floats]
    """By the adapter's hash."""


class Extractor:
    """Runs plain photos through one backbone and any experts.

    A photo that will be asked for again can be remembered. It then meets the frozen backbone once and each
    expert once, since adapters never change. The tokens that token experts read wait on disk.
    """

    def __init__(self, network: Network, loader: Loader, settings: ExpertSettings) -> None:
        self.network, self.loader, self._settings = network, loader, settings
        self._remembered: dict[Photo, _Remembered] = {}
        self._contexts = DiskCache()

    @cached_property
    def small(self) -> tuple[Network, Loader]:
        """Those of the small pass or, with no cascade, of the full one."""
        backbone = self.network.backbone
        return self._of(backbone.small()) if backbone.has_small_pass else (self.network, self.loader)

    @cached_property
    def of_experts(self) -> tuple[Network, Loader]:
        routed = self._settings.routed
        return self._of(self.network.backbone.for_routed_experts()) if routed else (self.network, self.loader)

    def _of(self, backbone: Backbone) -> tuple[Network, Loader]:
        return Network(backbone).to(self.network.table.device), self.loader.like(backbone.preprocessing)

    def passes(self, experts: int) -> int:
        """Count the backbone's passes that a new photo costs. Small ones are too quick to count."""
        return 1 if self._settings.experts == "token" or self._settings.routed else 1 + experts

    @torch.no_grad()
    def under_expert(self, photos: Sequence[Photo], adapter: Adapters) -> Features:
        """Run one routed expert, and no other pass: its feature stands in for them all."""
        vectors = np.stack(list(self._with_more_experts(list(photos), self.experts(adapter), lambda _: None)))
        return Features(vectors, vectors[:, 0], vectors)

    def further_descriptors(self, photos: Sequence[Photo], views: int, advance: Advance) -> Floats:
        """Give [photos, views, width]."""
        asked, found = [View(photo.path, further=place) for photo in photos for place in range(views)], []
        for pixels in self.loader.batches(asked):
            found.append(self.network.frozen(pixels).features.descriptor)
            advance(len(pixels))
        return np.concatenate(found).reshape(len(photos), views, -1)

    def experts(self, adapters: Adapters) -> Experts:
        return Experts(adapters, self._settings.experts, self._settings.placement).to(
            self.network.table.device
        )

    @torch.no_grad()
    def features(
        self,
        photos: Sequence[Photo],
        adapters: Adapters | None,
        advance: Advance,
        remember: Collection[Photo] = (),
    ) -> Features:
        """With no adapters, the class token stands in for an expert."""
        hashes = [
            hashlib.sha256(b"".join(map(bytes, each))).digest() for each in zip(*adapters or (), strict=True)
        ]
        old = {photo: self._remembered[photo] for photo in photos if photo in self._remembered}
        lacking = [
            place for place, key in enumerate(hashes) if any(key not in each.experts for each in old.values())
        ]
        if adapters and lacking:
            vectors = self._with_more_experts(list(old), self.experts(adapters.part(lacking)), advance)
            for each, rows in zip(old.values(), vectors, strict=True):
                each.experts |= zip((hashes[place] for place in lacking), rows, strict=True)
                each.experts = {key: each.experts[key] for key in hashes}  # drops a past universal one
        found, new = dict(old), [photo for photo in photos if photo not in old]
        for photo, features in zip(new, self._first(new, adapters, advance, set(remember)), strict=True):
            own = dict(zip(hashes, features.experts[0], strict=True))
            found[photo] = _Remembered(features._replace(experts=features.experts[:, :0]), own)
        self._remembered |= {photo: found[photo] for photo in remember if photo in found}
        outputs = join_arrays([found[photo].frozen.arrays() for photo in photos])
        outputs["experts"] = np.array([[found[photo].experts[key] for key in hashes] for photo in photos])
        if not all(np.isfinite(part).all() for part in outputs.values()):
            raise MoteError(
                "training gave features that are not numbers. "
                "Check the backbone's weights, and any --learning-rate."
            )
        return Features.of({name: part for name, part in outputs.items() if part.size})

    def _first(
        self, photos: list[Photo], adapters: Adapters | None, advance: Advance, remember: set[Photo]
    ) -> Iterator[Features]:
        experts, waiting = adapters and self.experts(adapters), iter(photos)
        token = self._settings.experts == "token"
        routed = experts and self._settings.routed and self._with_more_experts(photos, experts, advance)
        for pixels in self.loader.batches([View(photo.path) for photo in photos]):
            features, context = self.network.frozen(pixels)
            if self.network.backbone.has_small_pass:
                small = self.small[0]
                halved = scaled_down(pixels.numpy(), small.backbone.preprocessing.size)
                features = features._replace(small=small.summary(halved))
            if routed:
                features = features._replace(experts=np.stack(list(islice(routed, len(pixels)))))
            elif experts:
                features = features._replace(
                    experts=self.network(context if token else pixels, experts).cpu().numpy()
                )
            advance(len(pixels) * self.passes(features.experts.shape[1]))
            for place, photo in enumerate(islice(waiting, len(pixels))):
                if token and photo in remember:
                    self._contexts.put(photo, context[place].half().cpu().numpy().tobytes())
                yield some_images(features, slice(place, place + 1))

    def _with_more_experts(self, photos: list[Photo], experts: Experts, advance: Advance) -> Iterator[Floats]:
        if experts.kind == "full":
            network, loader = self.of_experts
            for pixels in loader.batches([View(photo.path) for photo in photos]):
                advance(len(pixels) * (self.passes(len(experts.down)) - 1))
                yield from network(pixels, experts).cpu().numpy()
            return
        for start in range(0, len(photos), _CONTEXTS_AT_ONCE):
            contexts = torch.stack(list(map(self._context, photos[start : start + _CONTEXTS_AT_ONCE])))
            yield from self.network(contexts, experts).cpu().numpy()

    def _context(self, photo: Photo) -> Tensor:
        if kept := self._contexts.get(photo):
            return torch.frombuffer(bytearray(kept), dtype=torch.float16).reshape(
                -1, self.network.backbone.width
            )
        (pixels,) = self.loader.batches([View(photo.path)])
        return self.network.frozen(pixels).context[0].half().cpu()
