"""What the processor can multiply quickly, which decides the precision that suits it."""

import os
from dataclasses import dataclass

# The limits that oneDNN's users may set which take bfloat16 away.
_WITHOUT_BFLOAT16 = ("SSE41", "AVX", "AVX2", "AVX512_CORE", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE_VNNI")


@dataclass(frozen=True, slots=True)
class CpuFeatures:
    int8: bool = False
    """oneDNN's x86 kernels, on which the `int8` precision runs."""
    bfloat16: bool = False
    """bfloat16 products in one instruction. Without it they are slower than float32's."""


def cpu_features() -> CpuFeatures:
    """Only those that oneDNN may use, so `ONEDNN_MAX_CPU_ISA` can imitate a lesser processor."""
    import torch

    has = torch.cpu.get_capabilities()
    if has["architecture"] != "x86_64" or not torch.backends.mkldnn.is_available():
        return CpuFeatures()
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()
    return CpuFeatures(int8=True, bfloat16=bool(has.get("avx512_bf16")) and limit not in _WITHOUT_BFLOAT16)
