"""Linear layers as bfloat16 products, on oneDNN's x86 kernels."""

from collections.abc import Callable

import torch

from farm.engines.cpu.tuning import block_layers

_USUAL_TOKENS = 512


def _in_tiles(multiply: Callable[[torch.Tensor], torch.Tensor], rows: torch.Tensor, tile: int) -> torch.Tensor:
    """oneDNN orders its sums by the number of rows, and rounding to 16 bits makes hundredths of that last bit.

    So it is always given `tile` rows, and a row's result does not depend on how many others there are.
    """
    *whole, last = rows.split(tile)
    filled = last if len(last) == tile else torch.cat([last, last.new_zeros(tile - len(last), *last.shape[1:])])
    products = [*map(multiply, whole), multiply(filled)[: len(last)]]
    return torch.cat(products) if whole else products[0]


class _PrepackedLinear(torch.nn.Module):
    """Holds its weights in the kernel's own layout, into which torch would copy them on every call."""

    def __init__(self, layer: torch.nn.Linear, tile: int | None) -> None:
        super().__init__()
        self._tile = tile
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().bfloat16(), _USUAL_TOKENS)
        self._bias = None if layer.bias is None else layer.bias.detach().bfloat16()
        # Some models look at a layer's weight to choose the type of its input.
        self.weight = torch.empty(0, dtype=torch.bfloat16)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        if self._tile is None:
            return self._multiply(hidden)
        return _in_tiles(self._multiply, hidden.flatten(0, -2), self._tile).view(*hidden.shape[:-1], -1)

    def _multiply(self, rows: torch.Tensor) -> torch.Tensor:
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        return product


def prepack(model: torch.nn.Module, tile: int | None) -> None:
    for parent, name, layer in block_layers(model):
        setattr(parent, name, _PrepackedLinear(layer, tile))
