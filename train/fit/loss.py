"""The loss that an adapter is trained on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.recipe import LossSettings
from mote_edge.runtime.system.types import Floats

_DISTILLATION = 10.0
"""The weight of a cosine distance, beside the cross-entropy."""


class CosineLoss(nn.Module):
    """Cross-entropy of a cosine head over the task's classes. It holds all that is trained."""

    def __init__(self, network: Network, expert: Experts, classes: int, settings: LossSettings) -> None:
        super().__init__()
        self._run = network.forward  # not a child, so that no process copies it
        self._margin = settings.margin
        self.expert = expert
        self.head = nn.Parameter(0.02 * torch.randn(classes, network.backbone.width))
        self.scale = nn.Parameter(torch.tensor(settings.cosine_scale), requires_grad=settings.learn_scale)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Give each image's loss."""
        features = self._run(inputs, self.expert)[:, 0].float()
        with torch.autocast(features.device.type, enabled=False):
            return self._of(functional.normalize(features), labels)

    def _of(self, features: Tensor, labels: Tensor) -> Tensor:
        cosines = features @ functional.normalize(self.head).T
        logits = self.scale * (cosines - self._margin * functional.one_hot(labels, len(self.head)))
        return functional.cross_entropy(logits, labels, reduction="none")


class DistillingLoss(CosineLoss):
    """Also draws each photo's feature toward a target. In place of labels, it takes the photos' numbers."""

    def __init__(
        self, network: Network, expert: Experts, sizes: Sequence[int], settings: LossSettings, targets: Floats
    ) -> None:
        """`targets` are [photos, width], class by class, and `sizes` count each class's photos."""
        super().__init__(network, expert, len(sizes), settings)
        device = network.table.device
        self._labels = torch.repeat_interleave(torch.tensor(sizes)).to(device)
        self._targets = functional.normalize(torch.tensor(targets)).to(device)

    def _of(self, features: Tensor, labels: Tensor) -> Tensor:
        distances = 1 - (features * self._targets[labels]).sum(dim=1)
        return super()._of(features, self._labels[labels]) + _DISTILLATION * distances


def overlap(up: Tensor, earlier: Tensor) -> Tensor:
    """TUNA's orthogonality penalty: the L1 norm of each block's up-projection times each earlier one."""
    return (up @ earlier.transpose(-1, -2)).abs().sum()
