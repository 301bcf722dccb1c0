"""The forward pass in PyTorch, for the frozen backbone and its experts."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mote_edge.models.backbone.adapters import SCALE, Adapters, Placement
from mote_edge.models.backbone.backbone import WIDE_BLOCKS, Backbone
from mote_edge.models.backbone.reading import centre_blocks, dense_blocks, part_blocks
from mote_edge.models.backbone.weights import Activation, Affine, Block, Weights
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.system.types import Arrays, Floats, Pixels

_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
    "quick-gelu": lambda x: x * torch.sigmoid(1.702 * x),
}


class Experts(nn.Module):
    """`Adapters` that PyTorch can run and train."""

    def __init__(self, adapters: Adapters, placement: Placement = "parallel", dropout: float = 0) -> None:
        super().__init__()
        self.placement, self.dropout = placement, dropout
        self.down, self.down_bias, self.up, self.up_bias = (
            nn.Parameter(torch.tensor(part)) for part in adapters
        )

    def adapters(self) -> Adapters:
        return Adapters(*(part.detach().cpu().numpy() for part in self.parameters()))

    def forward(self, h: Tensor, block: int, expert: int = 0) -> Tensor:
        """Give what one expert's adapter in one block adds to the [B, N, D] tokens."""
        down, down_bias, up, up_bias = (part[expert, block] for part in self.parameters())
        hidden = functional.dropout(torch.relu(h @ down + down_bias), self.dropout, self.dropout > 0)
        return SCALE * (hidden @ up + up_bias)


class _Step(NamedTuple):
    block: int
    entering: Tensor
    normed: Tensor
    leaving: Tensor


class Network(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, weights = backbone, backbone.weights
        norm = partial(_Layer, partial(_layer_norm, eps=weights.norm_eps))
        self.patches = _Layer(partial(functional.conv2d, stride=backbone.spec.patch), weights.patches)
        self.patch_norm, self.first_norm, self.last_norm = (
            norm(each) if each else nn.Identity()
            for each in (weights.patch_norm, weights.first_norm, weights.last_norm)
        )
        self.table = nn.Parameter(torch.tensor(weights.table), requires_grad=False)
        self.blocks = nn.ModuleList(_Block(block, norm, weights) for block in weights.blocks)
        self.shared = backbone.shared and Experts(backbone.shared).requires_grad_(False)

    def forward(self, pixels: Pixels | Tensor, experts: Experts) -> Tensor:
        """Give [B, E, D]: the class token after a pass with each expert."""
        embedded = self._embed(pixels)
        passes = (self._steps(embedded, experts, each) for each in range(len(experts.down)))
        features: Tensor = self.last_norm(torch.cat([deque(each, 1)[0].leaving for each in passes], dim=1))
        return features

    @torch.no_grad()
    def features(self, pixels: Pixels | Tensor, experts: Experts | None = None) -> Features:
        """Compute what the exported graph computes. With no experts, their axis is empty."""
        backbone, class_tokens, centres = self.backbone, [], []
        if backbone.colours:
            centres.append(self.table.new_tensor(backbone.colours(torch.as_tensor(pixels).cpu().numpy())))
        for block, entering, _, leaving in self._steps(self._embed(pixels)):
            if block in backbone.centre_blocks:
                centres.append(self._mean(block, entering, centred=True))
            class_tokens.append(leaving[:, 0].clone())
        last = self.last_norm(torch.stack(class_tokens[-WIDE_BLOCKS:], dim=1))
        adapted = self(pixels, experts) if experts else last[:, :0]
        parts = [last, self._mean(block, entering, centred=False), adapted]
        parts += [torch.stack(centres, dim=1)] if centres else []
        return Features(*(part.float().cpu().numpy() for part in parts))

    @torch.no_grad()
    def dense(self, pixels: Pixels) -> Arrays:
        """Compute what the dense graph computes."""
        blocks = dense_blocks(self.backbone.depth)
        steps = islice(self._steps(self._embed(pixels)), blocks[-1] + 1)
        return {"tokens": self._summed([step.entering for step in steps if step.block in blocks])}

    @torch.no_grad()
    def close(self, pixels: Pixels) -> Arrays:
        """Compute what the close graph computes."""
        backbone, steps = self.backbone, list(self._steps(self._embed(pixels)))
        means = [
            self._mean(at, steps[at].entering, centred=True) for at in centre_blocks(backbone.depth)[-3:]
        ]
        last: Any = self.blocks[-1]
        return {
            "summary": torch.stack(means, dim=1).cpu().numpy(),
            "tokens": self._summed([steps[at].entering for at in part_blocks(backbone.depth)]),
            "attention": last.class_attention(steps[-1].normed)[:, backbone.prefix_tokens :].cpu().numpy(),
        }

    def _summed(self, depths: Sequence[Tensor]) -> Floats:
        tokens = self.last_norm(torch.stack(list(depths))[:, :, self.backbone.prefix_tokens :])
        return functional.layer_norm(tokens, tokens.shape[-1:]).sum(dim=0).cpu().numpy()

    def _embed(self, pixels: Pixels | Tensor) -> Tensor:
        """Turn [B, size, size, 3] uint8 into the [B, N, D] tokens that enter the first block."""
        spec, images = (
            self.backbone.spec,
            torch.as_tensor(pixels).to(self.table.device, non_blocking=True) / 255,
        )
        images = (images - images.new_tensor(spec.mean)) / images.new_tensor(spec.std)
        patches = self.patch_norm(self.patches(images.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2))
        tokens: Tensor = self.first_norm(
            functional.pad(patches, (0, 0, self.backbone.prefix_tokens, 0)) + self.table
        )
        return tokens[:, self.backbone.kept_from(0) or slice(None)]

    def _steps(self, x: Tensor, experts: Experts | None = None, expert: int = 0) -> Iterator[_Step]:
        """Take tokens through the blocks, with the shared adapter and perhaps one of the `experts`."""
        block: Any
        for index, block in enumerate(self.blocks):
            thinning, normed = self.backbone.thinning_in(index), block.attention_norm(x)
            key_bias = None if thinning is None else self.table.new_tensor(thinning.key_bias)
            kept = self.backbone.kept_after(index) or slice(None)
            h = x[:, kept] + block.attend(normed[:, kept], normed, key_bias)
            out = h + block.mlp(h)
            if self.shared:
                out = out + self.shared(h, index)
            if experts:
                out = out + experts(h if experts.placement == "parallel" else out, index, expert)
            yield _Step(index, x, normed, out)
            x = out

    def _mean(self, index: int, x: Tensor, *, centred: bool) -> Tensor:
        patches: Tensor = self.last_norm(x[:, self.backbone.prefix_tokens :])
        return patches.new_tensor(self.backbone.patch_weights(index, centred=centred)) @ patches


class _Layer(nn.Module):
    def __init__(self, function: Callable[..., Tensor], weights: Affine) -> None:
        super().__init__()
        self._function = function
        self.weight, self.bias = (
            nn.Parameter(torch.from_numpy(part), requires_grad=False) for part in weights
        )

    def forward(self, x: Tensor) -> Tensor:
        return self._function(x, self.weight, self.bias)


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


class _Block(nn.Module):
    def __init__(self, block: Block, norm: Callable[[Affine], _Layer], weights: Weights) -> None:
        super().__init__()
        self._heads, self._activation = weights.heads, _ACTIVATIONS[weights.activation]
        self.attention_norm, self.mlp_norm = norm(block.attention_norm), norm(block.mlp_norm)
        linear = block.query, block.key, block.value, block.projection, block.expand, block.contract
        self.query, self.key, self.value, self.projection, self.expand, self.contract = (
            _Layer(functional.linear, each) for each in linear
        )

    def mlp(self, h: Tensor) -> Any:
        return self.contract(self._activation(self.expand(self.mlp_norm(h))))

    def attend(self, rows: Tensor, tokens: Tensor, key_bias: Tensor | None) -> Any:
        parts = self.query(rows), self.key(tokens), self.value(tokens)
        query, key, value = (part.unflatten(2, (self._heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value, key_bias)
        return self.projection(mixed.transpose(1, 2).flatten(2))

    def class_attention(self, tokens: Tensor) -> Tensor:
        """Give the [B, N] shares of the class token's attention, averaged over the heads."""
        query, key = (
            part.unflatten(2, (self._heads, -1)) for part in (self.query(tokens[:, :1]), self.key(tokens))
        )
        shares: Tensor = ((query * key).sum(dim=-1) * key.shape[-1] ** -0.5).softmax(dim=1).mean(dim=-1)
        return shares
