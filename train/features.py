"""From checked photos to features."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.cnn_network import small_pass
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.recipe import ExpertSettings
from mote_edge.runtime.encoder.features import Features, end_to_end
from mote_edge.runtime.encoder.handedness import handedness
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import Advance
from mote_edge.runtime.system.types import Arrays, Floats
from mote_edge.train.data.checking import Photo
from mote_edge.train.data.loading import Loader, View


class Extractor:
    """Runs plain photos through one backbone and any experts.

    A photo that will be asked for again can be remembered. It then meets the frozen backbone once and each
    expert once, since adapters never change.
    """

    def __init__(self, network: Network, loader: Loader, settings: ExpertSettings) -> None:
        self.network, self.loader, self._settings = network, loader, settings
        self._frozen: dict[Photo, Arrays] = {}
        self._adapted: dict[Photo, dict[bytes, Floats]] = {}
        """Each remembered photo's feature under each adapter, by the adapter's hash."""

    @cached_property
    def of_experts(self) -> tuple[Network, Loader]:
        """The network that the experts adapt, and its loader."""
        routed = self._settings.routed
        return self.of(self.network.backbone.for_routed_experts()) if routed else (self.network, self.loader)

    def of(self, backbone: Backbone) -> tuple[Network, Loader]:
        return Network(backbone).to(self.network.table.device), self.loader.like(backbone.preprocessing)

    def passes(self, experts: int) -> int:
        """Count the backbone's passes that a new photo costs. Small ones are too quick to count."""
        return 1 if self._settings.routed else 1 + experts

    def under_expert(
        self, photos: Sequence[Photo], adapter: Adapters, remember: Collection[Photo] = ()
    ) -> Features:
        """Run one routed expert and no other pass. Its feature fills the other fields too."""
        vectors = self._expert_features(photos, adapter, lambda _: None, remember)
        return Features(vectors, vectors[:, 0], vectors)

    def further_descriptors(self, photos: Sequence[Photo], views: int, advance: Advance) -> list[Floats]:
        """Give [photos, views, width] for the full pass, and for any small one.

        Photos that are all enlarged give none, as their views would be the photos themselves.
        """
        asked = [View(photo.path, further=place) for photo in photos for place in range(views)]
        if max(photo.side for photo in photos) <= self.loader.preprocessing.size:
            advance(len(asked))
            return []
        features = Features.of(join_arrays(list(self._run_frozen(asked, advance))))
        both = [features.descriptor, *(() if features.small is None else [end_to_end(features.small)])]
        return [each.reshape(len(photos), views, -1) for each in both]

    def of_views(self, views: Sequence[View]) -> Features:
        """Run the frozen passes on views, which are not remembered."""
        return Features.of(join_arrays(list(self._run_frozen(views, lambda _: None))))

    def views_under_expert(self, views: Sequence[View], adapter: Adapters) -> Floats:
        """Give [views, 1, width]."""
        return np.stack(list(self._run_experts(views, self.experts(adapter), lambda _: None)))

    def experts(self, adapters: Adapters) -> Experts:
        return Experts(adapters, self._settings.placement).to(self.network.table.device)

    def features(
        self,
        photos: Sequence[Photo],
        adapters: Adapters | None,
        advance: Advance,
        remember: Collection[Photo] = (),
    ) -> Features:
        """Run every pass. With no adapters, the class token stands in for an expert."""
        found = {photo: self._frozen[photo] for photo in photos if photo in self._frozen}
        new = [photo for photo in photos if photo not in found]
        found.update(zip(new, self._run_frozen([View(photo.path) for photo in new], advance), strict=True))
        self._frozen |= {photo: found[photo] for photo in remember if photo in found}
        outputs = join_arrays([found[photo] for photo in photos])
        if adapters:
            outputs["experts"] = self._expert_features(photos, adapters, advance, remember)
        if not all(np.isfinite(part).all() for part in outputs.values()):
            raise MoteError(
                "training gave features that are not numbers. "
                "Check the backbone's weights, and any --learning-rate."
            )
        return Features.of(outputs)

    def _run_frozen(self, views: Sequence[View], advance: Advance) -> Iterator[Arrays]:
        """Give each view's outputs of the full pass, and of any small one."""
        small = self.network.backbone.for_small_pass()
        small_pixels = self.loader.like(small.preprocessing, quick=True).batches(views) if small else iter(())
        for pixels in self.loader.batches(views):
            outputs = {
                name: part for name, part in self.network.features(pixels).arrays().items() if part.size
            }
            if small:
                outputs["small"] = small_pass(small, next(small_pixels), self.network.table.device)
            if "centre_means" in outputs:  # the papers' recipes have no use for it
                outputs["handedness"] = handedness(pixels.numpy())
            advance(len(pixels))
            yield from ({name: part[[at]] for name, part in outputs.items()} for at in range(len(pixels)))

    def _expert_features(
        self, photos: Sequence[Photo], adapters: Adapters, advance: Advance, remember: Collection[Photo]
    ) -> Floats:
        """Give [photos, experts, width]. A photo meets only the experts that it has not met."""
        keys = [hashlib.sha256(b"".join(map(bytes, each))).digest() for each in zip(*adapters, strict=True)]
        found = {photo: dict(self._adapted.get(photo, {})) for photo in photos}
        lacking: dict[tuple[int, ...], list[Photo]] = {}
        for photo, met in found.items():
            if places := tuple(place for place, key in enumerate(keys) if key not in met):
                lacking.setdefault(places, []).append(photo)
        for places, group in lacking.items():
            vectors = self._run_experts(
                [View(photo.path) for photo in group], self.experts(adapters.part(list(places))), advance
            )
            for photo, rows in zip(group, vectors, strict=True):
                found[photo].update(zip((keys[place] for place in places), rows, strict=True))
        for photo in found.keys() & remember:  # TUNA's earlier universal adapters are dropped here
            self._adapted[photo] = {key: found[photo][key] for key in keys}
        return np.array([[found[photo][key] for key in keys] for photo in photos])

    @torch.no_grad()
    def _run_experts(self, views: Sequence[View], experts: Experts, advance: Advance) -> Iterator[Floats]:
        network, loader = self.of_experts
        for pixels in loader.batches(views):
            advance(len(pixels) * (self.passes(len(experts.down)) - 1))
            yield from network(pixels, experts).cpu().numpy()
