"""Linear layers as 8-bit integer products, on oneDNN's x86 kernels."""

import math
import weakref
from functools import cache, reduce

import torch

from farm.engines.cpu.tuning import block_layers

# Mixing this many channels spreads an outlier, which would otherwise set the scale of its whole token.
MIXED_CHANNELS = 32
_INPUT_LEVELS, _INPUT_ZERO = 127, 128
_USUAL_TOKENS = 512
_TINY = torch.finfo(torch.float32).tiny
# No bias, no scaling of the output, and no activation after it.
_PLAIN_FLOAT_OUTPUT: tuple[object, ...] = None, 1.0, 0, torch.float32, "none", [], ""


@cache
def _weight_levels() -> int:
    """Without VNNI, the kernels add pairs of products in 16 bits, which 8-bit weights overflow. This tries them."""
    size, scales, zeros = 64, torch.ones(64), torch.zeros(64, dtype=torch.long)
    packed = torch.ops.onednn.qlinear_prepack(torch.full((size, size), 127, dtype=torch.int8), [size, size])
    operands = torch.full((size, size), 255, dtype=torch.uint8), 1.0, 0, packed, scales, zeros
    exact = torch.ops.onednn.qlinear_pointwise(*operands, *_PLAIN_FLOAT_OUTPUT).eq(255 * 127 * size).all()
    return 127 if exact else 63


class _Rounder:
    """Rounds each token on its own scale, so that a prompt's result does not depend on its batch."""

    def __init__(self) -> None:
        hadamard = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * int(math.log2(MIXED_CHANNELS)))
        self._rotation = (hadamard.double() / math.sqrt(MIXED_CHANNELS)).float()
        self._last: tuple[weakref.ref[torch.Tensor], torch.Tensor, torch.Tensor] | None = None

    def scaled(self, rows: torch.Tensor, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The rotation is orthogonal, so applying it to inputs and weights alike leaves their product as it is."""
        groups = rows.reshape(-1, MIXED_CHANNELS)
        mixed = torch.ops.mkldnn._linear_pointwise(groups, self._rotation, None, "none", [], "").view(
            -1, rows.shape[-1]
        )
        scale = torch.maximum(mixed.amax(-1, keepdim=True), -mixed.amin(-1, keepdim=True)).div_(levels).add_(_TINY)
        return mixed.div_(scale), scale

    def inputs(self, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # Query, key and value layers are given the very same tensor.
        if self._last is None or self._last[0]() is not hidden:
            scaled, scale = self.scaled(hidden, _INPUT_LEVELS)
            self._last = weakref.ref(hidden), scaled.add_(_INPUT_ZERO + 0.5).to(torch.uint8), scale
        return self._last[1:]


class _Int8Linear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear, rounder: _Rounder) -> None:
        super().__init__()
        self._rounder = rounder
        scaled, scale = rounder.scaled(layer.weight.detach().float(), _weight_levels())
        self._packed = torch.ops.onednn.qlinear_prepack(
            scaled.round_().to(torch.int8), [_USUAL_TOKENS, layer.in_features]
        )
        self._scales, self._zeros = scale.flatten(), torch.zeros(len(scale), dtype=torch.long)
        self._bias = None if layer.bias is None else layer.bias.detach().float()
        # Some models look at a layer's weight to choose the type of its input.
        self.weight = torch.empty(0)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        rounded, scale = self._rounder.inputs(hidden)
        operands = rounded, 1.0, _INPUT_ZERO, self._packed, self._scales, self._zeros
        product: torch.Tensor = torch.ops.onednn.qlinear_pointwise(*operands, *_PLAIN_FLOAT_OUTPUT)
        product = product.mul_(scale) if self._bias is None else torch.addcmul(self._bias, product, scale, out=product)
        return product.view(*hidden.shape[:-1], -1)


def quantise(model: torch.nn.Module) -> None:
    """Replace the linear layers of the repeated blocks. Embeddings and heads stay in float32."""
    rounder = _Rounder()
    for parent, name, layer in block_layers(model):
        if layer.in_features % MIXED_CHANNELS == 0:
            setattr(parent, name, _Int8Linear(layer, rounder))
