"""Settings that speed up inference on a CPU and leave its results as they are."""

import ctypes
import platform
from collections.abc import Iterator
from functools import partial

import torch
from transformers.activations import NewGELUActivation

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_KEPT_BYTES = 512 * 2**20


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and the next layer pays a fault for every page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def release_freed_memory() -> None:
    """Kernels that oneDNN keeps come to lie between the freed tensors, and so the heap grows with each long prompt."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def fuse_activations(model: torch.nn.Module) -> None:
    """transformers spells this activation out in eight passes over the tensor, and torch has it as one."""
    for layer in model.modules():
        if type(layer) is NewGELUActivation:
            layer.forward = partial(torch.nn.functional.gelu, approximate="tanh")  # type: ignore[method-assign]


def block_layers(model: torch.nn.Module) -> Iterator[tuple[torch.nn.Module, str, torch.nn.Linear]]:
    """The linear layers of the repeated blocks, each with its parent and its name there, so that it can be replaced."""
    for stack in [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]:
        # The layers themselves are not listed, so that each is freed as it is replaced.
        for parent in [module for module in stack.modules() if not isinstance(module, torch.nn.Linear)]:
            for name, layer in parent.named_children():
                if type(layer) is torch.nn.Linear:
                    yield parent, name, layer


def _onednn_linear(weight: torch.Tensor, bias: torch.Tensor | None, hidden: torch.Tensor) -> torch.Tensor:
    product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(hidden, weight, bias, "none", [], "")
    return product


def multiply_with_onednn(model: torch.nn.Module) -> None:
    """torch's default for float32 is MKL, which is the slower on AMD processors."""
    if platform.machine() == "x86_64" and torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                # Given the layer itself, this would make a cycle that keeps the whole model alive.
                layer.forward = partial(_onednn_linear, layer.weight, layer.bias)  # type: ignore[method-assign]
