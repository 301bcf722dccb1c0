"""Run a command with PyTorch in bf16: python -m benchmarks.bf16 experiment run ...

On a CPU that has bf16, such as AMD's Zen 4, the backbone is three times as fast. Elsewhere it is slower.
"""

import sys
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional

from mote_edge.cli import main
from mote_edge.train import features
from mote_edge.train.compute import Compute

FUSED = functional.scaled_dot_product_attention


def attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """On a CPU, the fused kernel takes three times as long to train through."""
    if not query.requires_grad or bias is not None:
        return FUSED(query, key, value, bias)
    return ((query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)).softmax(-1) @ value


if __name__ == "__main__":
    compute = Compute(torch.device("cpu"), 16, torch.bfloat16)
    with (
        patch.object(Compute, "choose", return_value=compute),
        patch.object(functional, "scaled_dot_product_attention", attention),
        patch.object(features, "small_pass", torch.autocast("cpu", enabled=False)(features.small_pass)),
        # The cache would keep each adapter's weights as they were before its first step.
        torch.autocast("cpu", cache_enabled=False),
    ):
        sys.exit(main())
