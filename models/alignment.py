"""TUNA's classifier alignment: retraining the shared head on features drawn from each class's Gaussian."""

import numpy as np
import torch
from torch.nn import functional

from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.heads.label.entropy import SCALE
from mote_edge.runtime.system.types import Arrays, Floats

_SAMPLES = 256
"""Of each class in an epoch, and the size of a batch."""
_LEARNING_RATE = 0.005
_RIDGE = 1e-4


def alignment_rows(features: Floats, head_row: Floats) -> Arrays:
    """Give what alignment keeps of a class, from its [photos, width] features and its row as trained."""
    deviations = features - features.mean(axis=0)
    covariance = deviations.T @ deviations / max(1, len(features) - 1)
    return {"covariances": covariance[None].astype(np.float32), "head": head_row[None].astype(np.float32)}


def extend_head(earlier: Floats | None, statistics: Statistics, epochs: int) -> Floats:
    """Give the head after one more task. `statistics` holds the `earlier` head's classes, then the task's."""
    trained = statistics.training["head"]
    if earlier is None:
        return trained
    head = torch.tensor(np.concatenate([earlier, trained[len(earlier) :]]), requires_grad=True)
    classes, width = head.shape
    means = torch.tensor(statistics.expert.means)[:, None]
    factors = torch.stack([_factor(covariance) for covariance in statistics.training["covariances"]])
    labels = torch.arange(classes).repeat_interleave(_SAMPLES)
    optimiser = torch.optim.SGD([head], _LEARNING_RATE, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    random = torch.Generator().manual_seed(classes)  # so that the head can be derived again
    for _ in range(epochs):
        noise = torch.randn(classes, _SAMPLES, width, generator=random)
        samples = functional.normalize(torch.baddbmm(means, noise, factors).flatten(0, 1))
        for batch in torch.randperm(len(labels), generator=random).split(_SAMPLES):
            logits = SCALE * samples[batch] @ functional.normalize(head).T
            optimiser.zero_grad()
            functional.cross_entropy(logits, labels[batch]).backward()
            optimiser.step()
        schedule.step()
    return head.detach().numpy()


def _factor(covariance: Floats) -> torch.Tensor:
    """Find F with F'F = covariance + ridge. Not by Cholesky: rounding leaves some eigenvalues negative."""
    values, vectors = torch.linalg.eigh(torch.tensor(covariance))
    factor: torch.Tensor = (vectors * (values.clamp(min=0) + _RIDGE).sqrt()).T
    return factor
