"""Linear layers as 8-bit integer products, on oneDNN's x86 kernels."""

import math
import weakref
from functools import reduce

import torch

# Mixing this many channels spreads an outlier, which would otherwise set the scale of its whole token.
MIXED_CHANNELS = 32
# Without VNNI, the kernels add pairs of products in 16 bits, which 8-bit weights could overflow.
_WEIGHT_LEVELS, _INPUT_LEVELS, _INPUT_ZERO = 63, 127, 128
_USUAL_TOKENS = 512
_TINY = torch.finfo(torch.float32).tiny
# No bias, no scaling of the output, and no activation after it.
_PLAIN_FLOAT_OUTPUT: tuple[object, ...] = None, 1.0, 0, torch.float32, "none", [], ""


class _Rounder:
    """Rounds each token on its own scale, so that a prompt's result does not depend on its batch."""

    def __init__(self) -> None:
        hadamard = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * int(math.log2(MIXED_CHANNELS)))
        self._rotation = (hadamard.double() / math.sqrt(MIXED_CHANNELS)).float()
        self._last: tuple[weakref.ref[torch.Tensor], torch.Tensor, torch.Tensor] | None = None

    def scaled(self, rows: torch.Tensor, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The rotation is orthogonal, so applying it to inputs and weights alike leaves their product as it is."""
        mixed = (rows.reshape(-1, MIXED_CHANNELS) @ self._rotation).view(-1, rows.shape[-1])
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
        scaled, scale = rounder.scaled(layer.weight.detach().float(), _WEIGHT_LEVELS)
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
    for stack in [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]:
        for parent in [module for module in stack.modules() if not isinstance(module, torch.nn.Linear)]:
            for name, layer in parent.named_children():
                if type(layer) is torch.nn.Linear and layer.in_features % MIXED_CHANNELS == 0:
                    setattr(parent, name, _Int8Linear(layer, rounder))
